"""Any number of labels for each image, each with a probability and a threshold of its own."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import ClassVar, Self

import numpy as np

from .metric import LOSS, MACRO_F1, Metric
from .sums import Counts, by_group, share
from .task import Array, Columns, Task, like

_SUREST = 1 - 1e-15
# How much of its precision an image is taken to lose, when its label is missed.
_LOST = 1.0


def as_label(names: Iterable[str]) -> str:
    """An image's labels as one text, which is a JSON list, so that a name may hold anything."""
    return json.dumps(sorted(set(names)), ensure_ascii=False)


def names_in(label: str) -> list[str]:
    return list(json.loads(label))


@dataclass(frozen=True)
class LabelTally(Counts):
    """Counts for each label."""

    count: np.ndarray  # Of images. Its last axis has one place.
    # Each image's part in the sum of the precisions at the images that have the label.
    precisions: np.ndarray

    @property
    def images(self) -> np.ndarray:
        return self.count.sum(-1)

    @property
    def average_precision(self) -> np.ndarray:
        return share(self.precisions.clip(0, self.actual), self.actual)

    def flawless(self) -> Self:
        right = self.actual
        return replace(self, chosen=right, hits=right, precisions=right, loss=0 * self.loss)

    def with_mistakes(self, mistakes: np.ndarray) -> Self:
        """The counts if each label went to the wrong image so many more times."""
        return replace(
            self.map(lambda counts: counts + 0 * mistakes[:, :1]),
            hits=self.hits - mistakes,
            loss=self.loss + mistakes * np.log(self.images + 1),
            precisions=self.precisions - _LOST * mistakes,
        )

    def constant_answers(self) -> Self:
        """The counts if every label were always given, with its frequency as its probability."""
        from scipy.special import entr

        frequency = share(self.actual, self.count)
        always = replace(
            self,
            chosen=self.count * (self.actual > 0),
            hits=self.actual,
            loss=self.count * (entr(frequency) + entr(1 - frequency)),
            precisions=self.actual * frequency,
        )
        return always.map(lambda counts: counts[None])


MEAN_AP = Metric(
    "mean_ap",
    "mean average precision",
    lambda t: share(t.average_precision.sum(-1), (t.actual > 0).sum(-1)),
    needs="ranks",
)
MICRO_F1 = Metric(
    "micro_f1", "micro F1", lambda t: share(2 * t.hits.sum(-1), (t.actual + t.chosen).sum(-1))
)


def ranking(scores: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each image's place among the distinct scores, from the highest.

    Then, for each place, how many images score at least that, and how many of those are right.
    """
    places = np.unique(-scores, return_inverse=True)[1]
    return places, np.bincount(places).cumsum(), np.bincount(places, present).cumsum()


def _precision_parts(scores: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Each image's own precision, and what it does to that of the images below it.

    These derivatives add up to the whole sum, and let a jackknife leave images out without a sort.
    """
    places, above, right = ranking(scores, present)
    found = np.diff(right, prepend=0)
    raised, lowered = (
        np.cumsum(each[::-1])[::-1] for each in (found / above, found * right / above**2)
    )
    return present * (right / above + raised)[places] - lowered[places]


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))


def _logit(probabilities: np.ndarray) -> np.ndarray:
    probabilities = probabilities.clip(1 - _SUREST, _SUREST)
    return np.log(probabilities) - np.log1p(-probabilities)


@dataclass(frozen=True)
class LabelsPrediction:
    labels: list[str]  # Those whose probability reaches their threshold, the likeliest first.
    confidence: float  # That just these labels are right, taking them as independent.
    probabilities: dict[str, float]  # Every label, the likeliest first.
    review: bool
    reason: str | None


@dataclass(frozen=True)
class Multilabel(Task):
    """Outputs are logits, and values are probabilities. Targets and answers are true or false."""

    labels: tuple[str, ...]
    thresholds: tuple[float, ...] = ()  # Each is a half until they are fitted.

    name: ClassVar[str] = "multilabel"
    noun: ClassVar[str] = "label"
    metrics: ClassVar[tuple[Metric, ...]] = (MEAN_AP, MACRO_F1, MICRO_F1, LOSS)
    report: ClassVar[str] = "multilabel"
    served: ClassVar[dict[str, str]] = {"labels": "strings", "confidence": "double"}
    # Each label's threshold does the work of weights, and smoothing would swamp a rare label.
    meaningless: ClassVar[tuple[str, ...]] = ("costs", "class_weight", "label_smoothing")

    @classmethod
    def for_labels(cls, labels: Collection[str]) -> Self:
        return cls(tuple(sorted(set(chain.from_iterable(map(names_in, set(labels)))))))

    @staticmethod
    def strata(labels: Sequence[str]) -> list[str]:
        """Each image's rarest label."""
        names = [*map(names_in, labels)]
        sizes = Counter(chain.from_iterable(names))
        return [min(each, key=sizes.__getitem__, default="no label") for each in names]

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.labels

    def encode(self, labels: Iterable[str]) -> np.ndarray:
        places, listed = {name: place for place, name in enumerate(self.labels)}, list(labels)
        targets = np.zeros((len(listed), len(places)), bool)
        for row, label in enumerate(listed):
            targets[row, [places[name] for name in names_in(label)]] = True
        return targets

    def decode(self, targets: np.ndarray) -> list[str]:
        return [as_label(self.labels[place] for place in np.flatnonzero(row)) for row in targets]

    def shown(self, label: str) -> str:
        return " + ".join(names_in(label)) or "no label"

    def loss(self, outputs: Array, targets: Array, smoothing: float = 0) -> Array:
        from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

        return cross_entropy(outputs, targets.to(outputs.dtype), reduction="none").sum(1)

    def curvature(self, outputs: Array) -> Array:
        return outputs.sigmoid() * (1 - outputs.sigmoid())

    def evidence(self, outputs: Array) -> Array:
        """For the labels that it gives, or else for the likeliest."""
        chosen = self.decide(outputs.sigmoid()) | (outputs == outputs.amax(1, keepdim=True))
        return chosen.to(outputs.dtype)

    def link(self, outputs: Array) -> Array:
        return _sigmoid(outputs) if isinstance(outputs, np.ndarray) else outputs.sigmoid()

    def decide(self, values: Array) -> Array:
        return values >= like(values, self.thresholds or [0.5])

    def confidence(self, values: Array, answers: Array) -> Array:
        return (answers * values + ~answers * (1 - values)).prod(1)

    def errors(self, answers: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return (answers != targets).sum(1)

    def exact_values(self, targets: np.ndarray) -> np.ndarray:
        return targets.astype(np.float64)

    def calibrate(self, values: np.ndarray, targets: np.ndarray) -> float:
        """The temperature with the least cross-entropy against Platt's cautious targets."""
        from scipy import optimize

        logits, found = _logit(values), targets.sum(0)
        cautious = np.where(targets, (found + 1) / (found + 2), 1 / (len(targets) - found + 2))

        def loss(log_temperature: float) -> float:
            scaled = logits / np.exp(log_temperature)
            return float((np.logaddexp(0, scaled) - cautious * scaled).sum())

        return float(np.exp(optimize.minimize_scalar(loss, bounds=(-3, 5), method="bounded").x))

    def tempered(self, values: np.ndarray, temperature: float) -> np.ndarray:
        return _sigmoid(_logit(values) / temperature)

    def forecasts(self, values: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return values.ravel(), targets.ravel()

    def fitted(self, values: np.ndarray, targets: np.ndarray, groups: np.ndarray) -> Self:
        """For a calibrated probability, the threshold with the best F1 is half of that F1.

        That is steadier than the very threshold that did best, which a few images decide.
        """
        halves = []
        for scores, present in zip(values.T, targets.T, strict=True):
            _, above, right = ranking(scores, present)
            halves.append((right / (above + right[-1])).max() or 0.5)
        thresholds = self.tempered(np.array(halves), 1 / self.calibrate(values, targets))
        return replace(self, thresholds=tuple(thresholds.tolist()))

    def statistics(
        self,
        targets: np.ndarray,
        values: np.ndarray,
        answers: np.ndarray,
        groups: np.ndarray,
        ranked: bool,
    ) -> LabelTally:
        precisions = np.zeros(values.shape)
        for place in range(len(self.labels)) if ranked else ():
            precisions[:, place] = _precision_parts(values[:, place], targets[:, place])
        amounts = {
            "actual": targets,
            "chosen": answers,
            "hits": targets & answers,
            "loss": -np.log(np.where(targets, values, 1 - values).clip(min=1 - _SUREST)),
            "count": np.ones((len(targets), 1)),
            "precisions": precisions,
        }
        return LabelTally(**{name: by_group(groups, each) for name, each in amounts.items()})

    def answer(self, values: np.ndarray, reason: str | None) -> LabelsPrediction:
        given, order = self.decide(values[None]), np.argsort(-values, kind="stable")
        return LabelsPrediction(
            labels=[self.labels[place] for place in order if given[0, place]],
            confidence=float(self.confidence(values[None], given)[0]),
            probabilities={self.labels[place]: float(values[place]) for place in order},
            review=bool(reason),
            reason=reason,
        )

    def to_table(self, targets: np.ndarray, values: np.ndarray, answers: np.ndarray) -> Columns:
        return {
            "label": self.decode(targets),
            "predicted": self.decode(answers),
            "confidence": self.confidence(values, answers).tolist(),
            **{
                f"p({name})": each
                for name, each in zip(self.labels, values.T.tolist(), strict=True)
            },
        }

    @classmethod
    def from_table(cls, columns: Columns) -> tuple[Self, np.ndarray, np.ndarray, np.ndarray]:
        task = cls(tuple(name[2:-1] for name in columns if name.startswith("p(")))
        values = np.array([columns[f"p({name})"] for name in task.labels], dtype=np.float64).T
        return task, task.encode(columns["label"]), values, task.encode(columns["predicted"])
