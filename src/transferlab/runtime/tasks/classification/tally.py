"""The counts from which every metric follows, kept by group so that any group can be left out."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

TINY = np.finfo(np.float64).tiny
_NUMBER = re.compile(r"(?:^-)?\d+(?:\.\d+)?")


def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.maximum(whole, 1)


def are_graded(classes: Sequence[str]) -> bool:
    """Whether each name holds a number, as grades do."""
    return all(map(_NUMBER.search, classes))


def grades_of(classes: Sequence[str]) -> np.ndarray:
    """Each class's place in order: by the numbers in the names if all have one, else as given."""
    if not are_graded(classes):
        return np.arange(len(classes))
    numbers = [[float(each) for each in _NUMBER.findall(name)] for name in classes]
    return np.argsort(sorted(range(len(classes)), key=numbers.__getitem__))


@dataclass(frozen=True)
class Tally:
    """Counts from which every metric follows. The last axis is the class; others broadcast."""

    actual: np.ndarray
    chosen: np.ndarray
    hits: np.ndarray
    loss: np.ndarray
    at_stake: np.ndarray  # What it would cost to miss every image of the class.
    paid: np.ndarray  # What the misses did cost.
    squared_steps: np.ndarray  # How many grades the answers were off, squared.
    # Pairs of an image of the class and one that is not, which its probability puts in order.
    ordered: np.ndarray  # Counted in the group of the first image.
    ordered_across: np.ndarray  # Counted in that of the second, where the groups differ.
    grades: np.ndarray  # Not a count: each class's place in order.

    @classmethod
    def of(
        cls,
        labels: np.ndarray,
        probabilities: np.ndarray,
        chosen: np.ndarray,
        stakes: np.ndarray,
        grades: np.ndarray,
        groups: np.ndarray,
        ranked: bool,
    ) -> "Tally":
        """One row of counts for each group, which are numbered from 0.

        Pairs take a sort for each class, so they are counted only if `ranked`.
        """
        shape = (int(groups.max()) + 1, probabilities.shape[1])
        losses = -np.log(np.maximum(probabilities[np.arange(len(labels)), labels], TINY))

        def add(classes: np.ndarray, amounts: np.ndarray | None = None) -> np.ndarray:
            cells = groups * shape[1] + classes
            return np.bincount(cells, amounts, shape[0] * shape[1]).reshape(shape)

        ordered, across = np.zeros(shape), np.zeros(shape)
        for number in np.unique(labels) if ranked else ():
            pairs = _ordered_pairs(probabilities[:, number], labels == number, groups)
            ordered[:, number], across[:, number] = pairs
        return cls(
            actual=add(labels),
            chosen=add(chosen),
            hits=add(labels, chosen == labels),
            loss=add(labels, losses),
            at_stake=add(labels, stakes),
            paid=add(labels, stakes * (chosen != labels)),
            squared_steps=add(labels, (grades[chosen] - grades[labels]) ** 2),
            ordered=ordered,
            ordered_across=across,
            grades=grades,
        )

    def _map(self, change: Callable[[np.ndarray], np.ndarray]) -> "Tally":
        counts = {name: change(each) for name, each in vars(self).items() if name != "grades"}
        return replace(self, **counts)

    def total(self) -> "Tally":
        return self._map(lambda counts: counts.sum(0))

    def without_each(self) -> "Tally":
        """For each group, the total of all the others."""
        others = self._map(lambda counts: counts.sum(0) - counts)
        return replace(others, ordered=others.ordered - self.ordered_across)

    @property
    def precision(self) -> np.ndarray:
        return share(self.hits, self.chosen)

    @property
    def recall(self) -> np.ndarray:
        return share(self.hits, self.actual)

    @property
    def f1(self) -> np.ndarray:
        return share(2 * self.hits, self.actual + self.chosen)

    @property
    def pairs(self) -> np.ndarray:
        return self.actual * (self.actual.sum(-1, keepdims=True) - self.actual)

    def flawless(self) -> "Tally":
        """The counts if every answer were right."""
        nothing = self._map(np.zeros_like)
        right = {"actual": self.actual, "chosen": self.actual, "hits": self.actual}
        return replace(nothing, **right, at_stake=self.at_stake, ordered=self.pairs)

    def with_mistakes(self, mistakes: np.ndarray) -> "Tally":
        """The counts if more images were answered badly. Each row says how many of each class.

        Such an image gets the farthest grade, and a probability of one over the root of the number
        of images. It is ranked behind a quarter of the others, and behind the other mistakes.
        """
        images, steps = self.actual.sum(), (self.grades - self.grades[:, None]) ** 2
        farthest, wrong = steps.argmax(1), np.zeros(mistakes.shape)
        for answer in np.unique(farthest):
            wrong[:, answer] = mistakes[:, farthest == answer].sum(1)
        of_others = mistakes.sum(1, keepdims=True) - mistakes
        pairs = mistakes * (images - self.actual) + of_others * self.actual
        return replace(
            self._map(lambda counts: np.broadcast_to(counts, mistakes.shape)),
            chosen=self.chosen - mistakes + wrong,
            hits=self.hits - mistakes,
            loss=self.loss + mistakes * np.log(images + 1) / 2,
            paid=self.paid + mistakes * share(self.at_stake, self.actual),
            squared_steps=self.squared_steps + mistakes * steps.max(1),
            ordered=self.ordered - pairs * min(1, 1.25 - self.hits.sum() / images),
        )

    def constant_answers(self) -> "Tally":
        """For each class, the counts if it were always the answer, at the classes' frequencies."""
        sizes, each = self.actual, np.eye(len(self.actual))
        return replace(
            self._map(lambda counts: counts + 0 * each),
            chosen=sizes.sum() * each,
            hits=sizes * each,
            loss=-sizes * np.log(np.maximum(sizes / sizes.sum(), TINY)) + 0 * each,
            paid=self.at_stake * (1 - each),
            squared_steps=sizes * (self.grades - self.grades[:, None]) ** 2,
            ordered=self.pairs / 2 + 0 * each,
        )


def _below(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """How many of `among` lie below each value, with a tie as a half."""
    among = np.sort(among)
    return (np.searchsorted(among, values, "left") + np.searchsorted(among, values, "right")) / 2


def _ordered_pairs(
    scores: np.ndarray, member: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    size = int(groups.max()) + 1
    ordered = np.bincount(groups[member], _below(scores[member], scores[~member]), size)
    if size == 1:
        return ordered, np.zeros(1)
    beaten = np.bincount(groups[~member], _below(-scores[~member], -scores[member]), size)
    # Each group gets a stretch of the line to itself, so that one search counts within all.
    starts = groups * (len(scores) + 1)
    places = starts + 1 + np.unique(scores, return_inverse=True)[1]
    within = _below(places[member], places[~member]) - _below(starts[member], places[~member])
    return ordered, beaten - np.bincount(groups[member], within, size)
