"""The kinds of target. task.py says what each provides."""

from typing import TYPE_CHECKING, Literal

from .classification import Classification
from .metric import LOSS, Interval, Metric
from .multilabel import Multilabel
from .ordinal import Ordinal
from .regression import Regression
from .task import Task

__all__ = [
    "KINDS",
    "LOSS",
    "METRICS",
    "Classification",
    "Interval",
    "Metric",
    "MetricName",
    "Multilabel",
    "Ordinal",
    "Regression",
    "Task",
]

_KINDS: list[type[Task]] = [Classification, Ordinal, Regression, Multilabel]
KINDS = {kind.name: kind for kind in _KINDS}
METRICS = {metric.name: metric for kind in _KINDS for metric in kind.metrics}
if TYPE_CHECKING:
    MetricName = str
else:
    MetricName = Literal[*METRICS]
