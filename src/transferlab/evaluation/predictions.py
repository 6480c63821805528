"""A model's answers on labelled images."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from transferlab.evaluation.metrics import TINY, Tally, all_metrics


def softmax(logits: np.ndarray) -> np.ndarray:
    shares = np.exp(logits.astype(np.float64) - logits.max(1, keepdims=True))
    return shares / shares.sum(1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Predictions:
    """One row for each image: where it is, its label, and each class's probability."""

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
        return all_metrics(self.labels, self.probabilities)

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
        if temperature == 1:
            return self
        logits = np.log(np.maximum(self.probabilities, TINY))
        return replace(self, probabilities=softmax(logits / temperature))
