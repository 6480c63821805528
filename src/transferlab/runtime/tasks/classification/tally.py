"""The counts from which every metric of classes and grades follows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..sums import FIXED, TINY, Counts, share

_NUMBER = re.compile(r"(?:^-)?\d+(?:\.\d+)?")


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
class Tally(Counts):
    at_stake: np.ndarray  # What it would cost to miss every image of the class.
    paid: np.ndarray  # What the misses did cost.
    absolute_error: np.ndarray  # How many grades the answers were off.
    squared_steps: np.ndarray
    far: np.ndarray  # The answers that were two or more grades off.
    # Pairs of an image of the class and one that is not, which its probability puts in order.
    ordered: np.ndarray  # Counted in the group of the first image.
    ordered_across: np.ndarray  # Counted in that of the second, where the groups differ.
    grades: np.ndarray = field(metadata=FIXED)  # Each class's place in order.
    reach: float = field(default=np.inf, metadata=FIXED)  # How far off a bad answer can be.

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

        steps = np.abs(grades[chosen] - grades[labels])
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
            absolute_error=add(labels, steps),
            squared_steps=add(labels, steps**2),
            far=add(labels, steps > 1),
            ordered=ordered,
            ordered_across=across,
            grades=grades,
        )

    def without_each(self) -> "Tally":
        others = super().without_each()
        return replace(others, ordered=others.ordered - self.ordered_across)

    @property
    def images(self) -> np.ndarray:
        return self.actual.sum(-1)

    @property
    def pairs(self) -> np.ndarray:
        return self.actual * (self.actual.sum(-1, keepdims=True) - self.actual)

    def flawless(self) -> "Tally":
        """The counts if every answer were right."""
        nothing = self.map(np.zeros_like)
        right = replace(nothing, actual=self.actual, chosen=self.actual, hits=self.actual)
        return replace(right, at_stake=self.at_stake, ordered=self.pairs)

    def with_mistakes(self, mistakes: np.ndarray) -> "Tally":
        """The counts if more images were answered badly. Each row says how many of each class.

        Such an image gets the farthest grade within reach, and a probability of one over the root
        of the number of images. It is ranked behind the other mistakes, and a quarter of the rest.
        """
        images, steps = self.actual.sum(), np.abs(self.grades - self.grades[:, None])
        steps = np.where(steps <= self.reach, steps, 0)
        farthest, wrong = steps.argmax(1), np.zeros(mistakes.shape)
        for answer in np.unique(farthest):
            wrong[:, answer] = mistakes[:, farthest == answer].sum(1)
        of_others = mistakes.sum(1, keepdims=True) - mistakes
        pairs = mistakes * (images - self.actual) + of_others * self.actual
        return replace(
            self.map(lambda counts: np.broadcast_to(counts, mistakes.shape)),
            chosen=self.chosen - mistakes + wrong,
            hits=self.hits - mistakes,
            loss=self.loss + mistakes * np.log(images + 1) / 2,
            paid=self.paid + mistakes * share(self.at_stake, self.actual),
            absolute_error=self.absolute_error + mistakes * steps.max(1),
            squared_steps=self.squared_steps + mistakes * steps.max(1) ** 2,
            far=self.far + mistakes,
            ordered=self.ordered - pairs * min(1, 1.25 - self.hits.sum() / images),
        )

    def constant_answers(self) -> "Tally":
        """For each class, the counts if it were always the answer, at the classes' frequencies."""
        sizes, each = self.actual, np.eye(len(self.actual))
        steps = np.abs(self.grades - self.grades[:, None])
        return replace(
            self.map(lambda counts: counts + 0 * each),
            chosen=sizes.sum() * each,
            hits=sizes * each,
            loss=-sizes * np.log(np.maximum(sizes / sizes.sum(), TINY)) + 0 * each,
            paid=self.at_stake * (1 - each),
            absolute_error=sizes * steps,
            squared_steps=sizes * steps**2,
            far=sizes * (steps > 1),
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
