"""How a model is scored."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .sums import share

Interval = tuple[float, float]


def figures(value: float, count: int = 3) -> str:
    """To so many significant figures, with an exponent only if it is very large or small."""
    if value and not 1e-5 <= abs(value) < 1e12:
        return f"{value:.{count}g}"
    return np.format_float_positional(value, count, fractional=False, trim="-")


@dataclass(frozen=True)
class Metric:
    """How a metric is computed, which way is better, and how it is written."""

    name: str
    label: str
    compute: Callable[[Any], np.ndarray]  # From its task's statistics.
    higher_is_better: bool = True
    bounds: Interval = (0.0, 1.0)
    needs: str = ""  # What its task must have for it to mean something, such as costs.
    steady: bool = True  # Whether it can choose an epoch. If not, the loss does.
    # For one in the labels' own unit, which may be of any size: the best constant answer.
    yardstick: str = ""

    @property
    def is_share(self) -> bool:
        """A share lies between 0 and 1, and is written as a percentage."""
        return self.bounds == (0, 1)

    def signed(self, value: float) -> float:
        """The value with the sign that makes more better."""
        return value if self.higher_is_better else -value

    def format(self, value: float) -> str:
        if self.yardstick:
            return figures(value)
        return f"{value:.1%}" if self.is_share else f"{value:.4f}"

    def with_interval(self, value: float, interval: Interval) -> str:
        return f"{self.format(value)} ({self.format(interval[0])} to {self.format(interval[1])})"

    def format_difference(self, value: float, sign: str = "+") -> str:
        if self.yardstick:
            return (sign if value >= 0 else "") + figures(value)
        return f"{100 * value:{sign}.1f}" if self.is_share else f"{value:{sign}.3f}"

    @property
    def difference_unit(self) -> str:
        return f"points of {self.label}" if self.is_share else f"in {self.label}"


# Those that several kinds have.
LOSS = Metric(
    "loss",
    "loss",
    lambda t: share(t.loss.sum(-1), t.images),
    higher_is_better=False,
    bounds=(0.0, np.inf),
)
MACRO_F1 = Metric(
    "macro_f1", "macro F1", lambda t: share(t.f1.sum(-1), (t.actual + t.chosen > 0).sum(-1))
)
MAE = Metric(
    "mae",
    "mean absolute error",
    lambda t: share(t.absolute_error.sum(-1), t.images),
    higher_is_better=False,
    bounds=(0.0, np.inf),
    yardstick="the median",
)
