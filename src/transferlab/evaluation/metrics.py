"""The metrics. An entry in METRICS is all that it takes to log, monitor and compare a new one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

TINY = np.finfo(np.float64).tiny
Interval = tuple[float, float]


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

    def constant_answers(self) -> "Tally":
        """For each class, the counts if it were always the answer, at the classes' frequencies."""
        sizes, each = self.actual, np.eye(len(self.actual))
        loss = -sizes * np.log(np.maximum(sizes / sizes.sum(), TINY))
        return Tally(sizes + 0 * each, sizes.sum() * each, sizes * each, loss + 0 * each)


@dataclass(frozen=True)
class Metric:
    """How a metric is computed, which way is better, and how it is written."""

    name: str
    label: str
    compute: Callable[[Tally], np.ndarray]
    higher_is_better: bool = True
    bounds: Interval = (0.0, 1.0)
    binomial: bool = False  # Whether it is a plain count of right answers, over the images.

    @property
    def is_share(self) -> bool:
        """A share lies between 0 and 1, and is written as a percentage."""
        return self.bounds == (0, 1)

    def signed(self, value: float) -> float:
        """The value with the sign that makes more better."""
        return value if self.higher_is_better else -value

    def format(self, value: float) -> str:
        return f"{value:.1%}" if self.is_share else f"{value:.4f}"

    def with_interval(self, value: float, interval: Interval) -> str:
        return f"{self.format(value)} ({self.format(interval[0])} to {self.format(interval[1])})"

    def format_difference(self, value: float, sign: str = "+") -> str:
        return f"{100 * value:{sign}.1f}" if self.is_share else f"{value:{sign}.3f}"

    @property
    def difference_unit(self) -> str:
        return f"points of {self.label}" if self.is_share else f"in {self.label}"


ACCURACY = Metric(
    "accuracy", "accuracy", lambda t: _share(t.hits.sum(-1), t.actual.sum(-1)), binomial=True
)
BALANCED_ACCURACY = Metric(
    "balanced_accuracy",
    "balanced accuracy",
    lambda t: _share(t.recall.sum(-1), (t.actual > 0).sum(-1)),
)
MACRO_F1 = Metric(
    "macro_f1", "macro F1", lambda t: _share(t.f1.sum(-1), (t.actual + t.chosen > 0).sum(-1))
)
LOSS = Metric(
    "loss",
    "loss",
    lambda t: _share(t.loss.sum(-1), t.actual.sum(-1)),
    higher_is_better=False,
    bounds=(0.0, np.inf),
)
METRICS = {metric.name: metric for metric in (ACCURACY, BALANCED_ACCURACY, MACRO_F1, LOSS)}

if TYPE_CHECKING:
    MetricName = str
else:
    MetricName = Literal[*METRICS]


def all_metrics(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    tally = Tally.of(labels, probabilities, np.zeros_like(labels)).total()
    return {name: float(metric.compute(tally)) for name, metric in METRICS.items()}
