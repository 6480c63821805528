"""What the statistics of every kind share: sums by group, so that any group can be left out."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

TINY = np.finfo(np.float64).tiny
FIXED = {"fixed": True}  # The metadata of a field that is not a sum.


def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.maximum(whole, 1)


def by_group(groups: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """From a row for each image to a row for each group, which are numbered from 0."""
    return np.stack([np.bincount(groups, column) for column in amounts.T], axis=1)


def effective_count(sizes: np.ndarray) -> float:
    """Kish's number of equal groups that are as much evidence as these unequal ones."""
    return float(sizes.sum() ** 2 / np.square(sizes).sum())


@dataclass(frozen=True)
class Sums:
    """The last axis of each field is the class or the label. Those before it broadcast."""

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> Self:
        names = [each.name for each in fields(self) if each.metadata != FIXED]
        return replace(self, **{name: change(getattr(self, name)) for name in names})

    def total(self) -> Self:
        return self.map(lambda sums: sums.sum(0))

    def without_each(self) -> Self:
        """For each group, the total of all the others."""
        return self.map(lambda sums: sums.sum(0) - sums)


@dataclass(frozen=True)
class Counts(Sums):
    """For each class or label: the images that have it, that were given it, and both."""

    actual: np.ndarray
    chosen: np.ndarray
    hits: np.ndarray
    loss: np.ndarray

    @property
    def precision(self) -> np.ndarray:
        return share(self.hits, self.chosen)

    @property
    def recall(self) -> np.ndarray:
        return share(self.hits, self.actual)

    @property
    def f1(self) -> np.ndarray:
        return share(2 * self.hits, self.actual + self.chosen)
