"""A model's answers on labelled images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from transferlab.runtime.tasks import Metric, Task


@dataclass(frozen=True, eq=False)
class Predictions:
    """One row for each image: where it is, its target, and what the model made of it."""

    task: Task
    paths: list[str]
    hashes: list[str]
    groups: list[str]  # Empty where an image belongs with no other.
    targets: np.ndarray
    values: np.ndarray
    answers: np.ndarray | None = None  # With none, the task decides them from the values.
    reasons: np.ndarray | None = None  # Places in REASONS, if the model can ask for a person.
    cross_validated: bool = False  # Whether each is from a model that was fitted on other folds.

    def __len__(self) -> int:
        return len(self.targets)

    @cached_property
    def labels(self) -> list[str]:
        return self.task.decode(self.targets)

    @cached_property
    def predicted(self) -> np.ndarray:
        return self.task.decide(self.values) if self.answers is None else self.answers

    @cached_property
    def confidence(self) -> np.ndarray:
        return self.task.confidence(self.values, self.predicted)

    @cached_property
    def errors(self) -> np.ndarray:
        return self.task.errors(self.predicted, self.targets)

    @property
    def correct(self) -> np.ndarray:
        return self.errors == 0

    @cached_property
    def metrics(self) -> dict[str, float]:
        total = self.statistics(np.zeros(len(self), int), ranked=True).total()
        return {metric.name: float(metric.compute(total)) for metric in self.task.metrics}

    def telling_metrics(self, monitor: Metric) -> list[Metric]:
        """The metrics that mean something here. Kappa, for one, needs classes in an order."""
        return [m for m in self.task.metrics if m == monitor or self.task.shows(m, self.targets)]

    @cached_property
    def group_numbers(self) -> np.ndarray:
        names = [group or file for group, file in zip(self.groups, self.hashes, strict=True)]
        return np.unique(names, return_inverse=True)[1]

    def statistics(self, groups: np.ndarray, ranked: bool = False) -> Any:
        return self.task.statistics(self.targets, self.values, self.predicted, groups, ranked)

    def tally(self) -> Any:
        """The task's statistics, over all the images."""
        return self.statistics(np.zeros(len(self), int)).total()

    def subset(self, rows: np.ndarray) -> "Predictions":
        columns: dict[str, Any] = {}
        for name in self.__dataclass_fields__:
            column = getattr(self, name)
            if isinstance(column, list):
                columns[name] = [column[row] for row in rows]
            elif isinstance(column, np.ndarray):
                columns[name] = column[rows]
        return replace(self, **columns)

    def tempered(self, temperature: float) -> "Predictions":
        """With other values, and the same answers."""
        if temperature == 1:
            return self
        values = self.task.tempered(self.values, temperature)
        return replace(self, values=values, answers=self.predicted)

    def priced(self, costs: Sequence[float]) -> "Predictions":
        """The same answers, judged by these costs."""
        if not costs:
            return self
        return replace(self, task=self.task.with_costs(costs), answers=self.predicted)

    def decided(self, costs: Sequence[float], temperature: float = 1) -> "Predictions":
        """With the answers that a model with these costs gives at this temperature."""
        task = self.task.with_costs(costs)
        return replace(self, task=task, answers=task.decide(self.tempered(temperature).values))
