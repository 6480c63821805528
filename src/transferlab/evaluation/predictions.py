"""A model's answers on labelled images, and the metrics that follow from them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

TINY = np.finfo(np.float64).tiny


def softmax(logits: np.ndarray) -> np.ndarray:
    shares = np.exp(logits.astype(np.float64) - logits.max(1, keepdims=True))
    return shares / shares.sum(1, keepdims=True)


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.maximum(whole, 1)


@dataclass(frozen=True)
class Tally:
    """Counts from which every metric follows. The last axis is the class; others broadcast."""

    actual: np.ndarray
    chosen: np.ndarray
    hits: np.ndarray
    loss: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, probabilities: np.ndarray, groups: np.ndarray) -> "Tally":
        """One row of counts for each group, which are numbered from 0."""
        shape = (int(groups.max()) + 1, probabilities.shape[1])
        chosen = probabilities.argmax(1)
        losses = -np.log(np.maximum(probabilities[np.arange(len(labels)), labels], TINY))

        def add(classes: np.ndarray, amounts: np.ndarray | None = None) -> np.ndarray:
            cells = groups * shape[1] + classes
            return np.bincount(cells, amounts, shape[0] * shape[1]).reshape(shape)

        return cls(add(labels), add(chosen), add(labels, chosen == labels), add(labels, losses))

    def total(self) -> "Tally":
        return Tally(*(counts.sum(0) for counts in vars(self).values()))

    def without_each(self) -> "Tally":
        """For each group, the total of all the others."""
        return Tally(*(counts.sum(0) - counts for counts in vars(self).values()))

    @property
    def precision(self) -> np.ndarray:
        return _share(self.hits, self.chosen)

    @property
    def recall(self) -> np.ndarray:
        return _share(self.hits, self.actual)

    @property
    def f1(self) -> np.ndarray:
        return _share(2 * self.hits, self.actual + self.chosen)

    def metric(self, name: str) -> np.ndarray:
        if name == "balanced_accuracy":
            return _share(self.recall.sum(-1), (self.actual > 0).sum(-1))
        if name == "macro_f1":
            return _share(self.f1.sum(-1), (self.actual + self.chosen > 0).sum(-1))
        summed = {"accuracy": self.hits, "loss": self.loss}[name]
        return _share(summed.sum(-1), self.actual.sum(-1))


def metrics(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    tally = Tally.of(labels, probabilities, np.zeros_like(labels)).total()
    names = ("accuracy", "loss", "balanced_accuracy", "macro_f1")
    return {name: float(tally.metric(name)) for name in names}


def merit(monitor: str, value: float) -> float:
    """A metric's value, signed so that more is better."""
    return -value if monitor == "loss" else value


@dataclass(frozen=True, eq=False)
class Predictions:
    classes: tuple[str, ...]
    paths: list[str]
    hashes: list[str]
    groups: list[str]  # Empty where an image belongs with no other.
    labels: np.ndarray
    probabilities: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def predicted(self) -> np.ndarray:
        return self.probabilities.argmax(1)

    @property
    def confidence(self) -> np.ndarray:
        return self.probabilities.max(1)

    @property
    def correct(self) -> np.ndarray:
        return self.predicted == self.labels

    @cached_property
    def metrics(self) -> dict[str, float]:
        return metrics(self.labels, self.probabilities)

    @property
    def group_numbers(self) -> np.ndarray:
        names = [group or file for group, file in zip(self.groups, self.hashes, strict=True)]
        return np.unique(names, return_inverse=True)[1]

    def tally(self) -> Tally:
        return Tally.of(self.labels, self.probabilities, np.zeros_like(self.labels)).total()

    def confusion(self) -> np.ndarray:
        """Rows are true classes, columns predicted ones."""
        size = len(self.classes)
        return np.bincount(self.labels * size + self.predicted, minlength=size**2).reshape(size, -1)

    def tempered(self, temperature: float) -> "Predictions":
        logits = np.log(np.maximum(self.probabilities, TINY))
        return replace(self, probabilities=softmax(logits / temperature))
