"""A model's answers on labelled images."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from transferlab.evaluation.metrics import METRICS, Metric
from transferlab.evaluation.tally import TINY, Tally, are_graded, grades_of
from transferlab.runtime import review_reasons

# More numbered classes than this are a catalogue, and not a scale.
_MOST_GRADES = 20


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
    answers: np.ndarray | None = None  # With none, the answer is the likeliest class.
    miss_costs: np.ndarray | None = None  # What a wrong answer costs on each image.
    reasons: np.ndarray | None = (
        None  # Places in review_reasons.REASONS, if the model has such rules.
    )
    cross_validated: bool = False  # Whether each is from a model that was fitted on other folds.

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        """One model's answers on several sets of images, without their costs."""
        reasons = [np.zeros(len(p), int) if p.reasons is None else p.reasons for p in parts]
        return cls(
            parts[0].classes,
            paths=[path for each in parts for path in each.paths],
            hashes=[content for each in parts for content in each.hashes],
            groups=[group for each in parts for group in each.groups],
            labels=np.concatenate([each.labels for each in parts]),
            probabilities=np.concatenate([each.probabilities for each in parts]),
            answers=np.concatenate([each.predicted for each in parts]),
            reasons=np.concatenate(reasons),
            cross_validated=any(each.cross_validated for each in parts),
        )

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def predicted(self) -> np.ndarray:
        return self.probabilities.argmax(1) if self.answers is None else self.answers

    @cached_property
    def confidence(self) -> np.ndarray:
        """The probability of each answer."""
        return self.probabilities[np.arange(len(self)), self.predicted]

    @property
    def correct(self) -> np.ndarray:
        return self.predicted == self.labels

    @property
    def stakes(self) -> np.ndarray:
        return np.ones(len(self)) if self.miss_costs is None else self.miss_costs

    @cached_property
    def metrics(self) -> dict[str, float]:
        tally = self.tallies(np.zeros_like(self.labels), ranked=True).total()
        return {name: float(metric.compute(tally)) for name, metric in METRICS.items()}

    def telling_metrics(self, monitor: Metric) -> list[Metric]:
        """The metrics that mean something here. Kappa, for one, needs classes in an order."""
        present = {
            "": True,
            "costs": self.miss_costs is not None,
            "grades": len(self.classes) == 2
            or (len(self.classes) <= _MOST_GRADES and are_graded(self.classes)),
            "ranks": len(np.unique(self.labels)) > 1,
        }
        return [each for each in METRICS.values() if each == monitor or present[each.needs]]

    @cached_property
    def group_numbers(self) -> np.ndarray:
        names = [group or file for group, file in zip(self.groups, self.hashes, strict=True)]
        return np.unique(names, return_inverse=True)[1]

    def tallies(self, groups: np.ndarray, ranked: bool = False) -> Tally:
        columns = (self.labels, self.probabilities, self.predicted, self.stakes)
        return Tally.of(*columns, grades_of(self.classes), groups, ranked)

    def tally(self) -> Tally:
        return self.tallies(np.zeros_like(self.labels)).total()

    def confusion(self) -> np.ndarray:
        """Rows are true classes, columns predicted ones."""
        size = len(self.classes)
        return np.bincount(self.labels * size + self.predicted, minlength=size**2).reshape(size, -1)

    def subset(self, rows: np.ndarray) -> "Predictions":
        columns: dict[str, Any] = {}
        for name in (each.name for each in fields(self)):
            column = getattr(self, name)
            if isinstance(column, list):
                columns[name] = [column[row] for row in rows]
            elif isinstance(column, np.ndarray):
                columns[name] = column[rows]
        return replace(self, **columns)

    def among(self, classes: tuple[str, ...], labels: np.ndarray) -> "Predictions":
        """The same answers on a longer list of classes, against labels from that list."""
        places = np.array([classes.index(name) for name in self.classes])
        probabilities = np.zeros((len(self), len(classes)))
        probabilities[:, places] = self.probabilities
        answers = places[self.predicted]
        return replace(
            self,
            classes=classes,
            labels=labels,
            probabilities=probabilities,
            answers=answers,
            miss_costs=None,
        )

    def tempered(self, temperature: float) -> "Predictions":
        """With other probabilities, and the same answers."""
        if temperature == 1:
            return self
        logits = np.log(np.maximum(self.probabilities, TINY))
        return replace(self, probabilities=softmax(logits / temperature))

    def priced(self, costs: Sequence[float]) -> "Predictions":
        """The same answers, with these costs of missing each class."""
        return replace(self, miss_costs=np.array(costs)[self.labels]) if costs else self

    def decided(self, costs: Sequence[float], temperature: float = 1) -> "Predictions":
        """With the answers of least expected cost, as the model gives them at this temperature."""
        if not costs:
            return self
        answers = review_reasons.cheapest(self.tempered(temperature).probabilities, np.array(costs))
        return replace(self.priced(costs), answers=answers)


def all_metrics(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    """Of the likeliest answers, on classes that are in order and cost alike."""
    classes = tuple(map(str, range(probabilities.shape[1])))
    return Predictions(classes, [], [], [], labels, probabilities).metrics
