"""The metrics. An entry in METRICS is all that it takes to log, monitor and compare a new one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from transferlab.evaluation.tally import Tally, share

Interval = tuple[float, float]


@dataclass(frozen=True)
class Metric:
    """How a metric is computed, which way is better, and how it is written."""

    name: str
    label: str
    compute: Callable[[Tally], np.ndarray]
    higher_is_better: bool = True
    bounds: Interval = (0.0, 1.0)
    needs: Literal["", "costs", "grades", "ranks"] = ""  # Without which reports leave it out.

    @property
    def for_epochs(self) -> "Metric":
        """What chooses the epoch. A cost would reward one that gives the same answer to all."""
        return LOSS if self.needs == "costs" else self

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


ACCURACY = Metric("accuracy", "accuracy", lambda t: share(t.hits.sum(-1), t.actual.sum(-1)))
BALANCED_ACCURACY = Metric(
    "balanced_accuracy",
    "balanced accuracy",
    lambda t: share(t.recall.sum(-1), (t.actual > 0).sum(-1)),
)
MACRO_F1 = Metric(
    "macro_f1", "macro F1", lambda t: share(t.f1.sum(-1), (t.actual + t.chosen > 0).sum(-1))
)
LOSS = Metric(
    "loss",
    "loss",
    lambda t: share(t.loss.sum(-1), t.actual.sum(-1)),
    higher_is_better=False,
    bounds=(0.0, np.inf),
)


def _roc_auc(t: Tally) -> np.ndarray:
    """The mean over the classes of each against the rest. With one class there is no ranking."""
    ranked = (t.pairs > 0).sum(-1)
    return np.where(ranked > 0, share(share(t.ordered, t.pairs).sum(-1), ranked), 0.5)


def _kappa(t: Tally) -> np.ndarray:
    """Cohen's, with quadratic weights. It is 0 where labels and answers are all one class."""
    squares = (t.actual + t.chosen) @ t.grades**2
    by_chance = squares - 2 * share((t.actual @ t.grades) * (t.chosen @ t.grades), t.actual.sum(-1))
    return (by_chance - t.squared_steps.sum(-1)) / np.where(by_chance > 0, by_chance, 1)


ROC_AUC = Metric("roc_auc", "ROC AUC", _roc_auc, needs="ranks")
KAPPA = Metric("kappa", "quadratic kappa", _kappa, bounds=(-1.0, 1.0), needs="grades")
COST = Metric(
    "cost",
    "cost per image",
    lambda t: share(t.paid.sum(-1), t.actual.sum(-1)),
    higher_is_better=False,
    bounds=(0.0, np.inf),
    needs="costs",
)
METRICS = {
    metric.name: metric
    for metric in (ACCURACY, BALANCED_ACCURACY, MACRO_F1, LOSS, ROC_AUC, KAPPA, COST)
}

if TYPE_CHECKING:
    MetricName = str
else:
    MetricName = Literal[*METRICS]
