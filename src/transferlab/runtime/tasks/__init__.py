"""The kinds of target. task.py says what each provides."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Literal

from .classification import Classification
from .metric import LOSS, Interval, Metric
from .task import Task

__all__ = [
    "KINDS",
    "LOSS",
    "METRICS",
    "Classification",
    "Interval",
    "Metric",
    "MetricName",
    "Task",
    "for_labels",
]

# A data set is of the first kind that takes its labels. Classification takes any.
KINDS: dict[str, type[Task]] = {kind.name: kind for kind in [Classification]}
METRICS = {metric.name: metric for kind in KINDS.values() for metric in kind.metrics}
if TYPE_CHECKING:
    MetricName = str
else:
    MetricName = Literal[*METRICS]


def for_labels(labels: Collection[str]) -> Task:
    return next(task for kind in KINDS.values() if (task := kind.for_labels(labels)))
