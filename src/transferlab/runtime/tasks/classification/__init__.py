"""One class for each image."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from ..metric import Metric
from ..sums import TINY
from ..task import Array, Columns, Task, like, places_in
from .metrics import METRICS
from .tally import Tally, are_graded, grades_of

# More numbered classes than this are a catalogue, and not a scale.
_MOST_GRADES = 20


@dataclass(frozen=True)
class Prediction:
    """`label` is the class of least expected cost, which without costs is the likeliest."""

    label: str
    confidence: float
    probabilities: dict[str, float]  # Every class, the likeliest first.
    review: bool  # Whether a person should look.
    reason: str | None  # uncertain or unfamiliar.


def softmax(logits: np.ndarray) -> np.ndarray:
    shares = np.exp(logits.astype(np.float64) - logits.max(1, keepdims=True))
    return shares / shares.sum(1, keepdims=True)


@dataclass(frozen=True)
class Classification(Task):
    """Outputs are logits, values are probabilities, and targets are places in `classes`."""

    classes: tuple[str, ...]
    costs: tuple[float, ...] = ()  # Of missing each class.

    name: ClassVar[str] = "classification"
    noun: ClassVar[str] = "class"
    metrics: ClassVar[tuple[Metric, ...]] = METRICS
    report: ClassVar[str] = "classification"
    served: ClassVar[dict[str, str]] = {"label": "string", "confidence": "double"}

    @classmethod
    def for_labels(cls, labels: Collection[str]) -> Self:
        return cls(tuple(sorted(set(labels))))

    @staticmethod
    def strata(labels: Sequence[str]) -> list[str]:
        return list(labels)

    @property
    def grades(self) -> np.ndarray:
        """Each class's place in order."""
        return grades_of(self.classes)

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.classes

    def with_costs(self, costs: Sequence[float]) -> Self:
        return replace(self, costs=tuple(costs))

    def encode(self, labels: Iterable[str]) -> np.ndarray:
        places = {name: place for place, name in enumerate(self.classes)}
        return np.array([places[label] for label in labels], dtype=np.int64)

    def decode(self, targets: np.ndarray) -> list[str]:
        return [self.classes[place] for place in targets]

    def loss(self, outputs: Array, targets: Array, smoothing: float = 0) -> Array:
        from torch.nn.functional import cross_entropy

        return cross_entropy(outputs, targets, reduction="none", label_smoothing=smoothing)

    def curvature(self, outputs: Array) -> Array:
        probabilities = outputs.softmax(1)
        return probabilities * (1 - probabilities)

    def running_scores(self, outputs: Array, targets: Array) -> dict[str, Array]:
        return {"accuracy": (outputs.argmax(1) == targets).sum()}

    def evidence(self, outputs: Array) -> Array:
        # Against the other classes, as evidence for all of them alike explains nothing.
        chosen = places_in(outputs) == self.decide(outputs.softmax(1))[:, None]
        return chosen.to(outputs.dtype) - 1 / len(self.classes)

    def link(self, outputs: Array) -> Array:
        return softmax(outputs) if isinstance(outputs, np.ndarray) else outputs.softmax(1)

    def decide(self, values: Array) -> Array:
        """The class of least expected cost: an answer saves its own class's, and risks the rest."""
        if self.costs:
            values = values * like(values, self.costs)
        return values.argmax(1)

    def confidence(self, values: Array, answers: Array) -> Array:
        if isinstance(values, np.ndarray):
            return values[np.arange(len(values)), answers]
        return values.gather(1, answers[:, None])[:, 0]

    def errors(self, answers: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return (answers != targets).astype(int)

    def exact_values(self, targets: np.ndarray) -> np.ndarray:
        return np.eye(len(self.classes))[targets]

    @property
    def weighs_probabilities(self) -> bool:
        return bool(self.costs)

    def forecasts(self, values: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return values.max(1), values.argmax(1) == targets

    def calibrate(self, values: np.ndarray, targets: np.ndarray) -> float:
        """The temperature with the least cross-entropy against cautious targets.

        As in Platt's method, n images support a confidence of (n + 1) / (n + 2) at most, so a set
        that is tiny or has no mistake cannot drive the temperature to zero.
        """
        from scipy import optimize, special

        logits, doubt = np.log(np.maximum(values, TINY)), 1 / (len(targets) + 2)
        cautious = np.full(values.shape, doubt / (len(self.classes) - 1))
        cautious[np.arange(len(targets)), targets] = 1 - doubt

        def loss(log_temperature: float) -> float:
            scaled = special.log_softmax(logits / np.exp(log_temperature), axis=1)
            return float(-(cautious * scaled).sum())

        return float(np.exp(optimize.minimize_scalar(loss, bounds=(-3, 5), method="bounded").x))

    def tempered(self, values: np.ndarray, temperature: float) -> np.ndarray:
        return softmax(np.log(np.maximum(values, TINY)) / temperature)

    def statistics(
        self,
        targets: np.ndarray,
        values: np.ndarray,
        answers: np.ndarray,
        groups: np.ndarray,
        ranked: bool,
    ) -> Tally:
        stakes = np.array(self.costs)[targets] if self.costs else np.ones(len(targets))
        return Tally.of(targets, values, answers, stakes, self.grades, groups, ranked)

    def shows(self, metric: Metric, targets: np.ndarray) -> bool:
        if metric.needs == "grades":
            scale = len(self.classes) <= _MOST_GRADES and are_graded(self.classes)
            return scale or len(self.classes) == 2
        if metric.needs == "ranks":
            return len(np.unique(targets)) > 1
        return metric.needs != "costs" or bool(self.costs)

    def answer(self, values: np.ndarray, reason: str | None) -> Prediction:
        (place,) = self.decide(values[None])
        ranked = sorted(zip(self.classes, values.tolist(), strict=True), key=lambda pair: -pair[1])
        confidence = float(values[place])
        return Prediction(self.classes[place], confidence, dict(ranked), bool(reason), reason)

    def to_table(self, targets: np.ndarray, values: np.ndarray, answers: np.ndarray) -> Columns:
        columns: dict[str, list] = {
            "label": self.decode(targets),
            "predicted": self.decode(answers),
            "confidence": self.confidence(values, answers).tolist(),
        }
        for name, column in zip(self.classes, values.T, strict=True):
            columns[f"p({name})"] = column.tolist()
        if self.costs:
            columns["miss_cost"] = [self.costs[place] for place in targets]
        return columns

    @classmethod
    def from_table(cls, columns: Columns) -> tuple[Self, np.ndarray, np.ndarray, np.ndarray]:
        task = cls(tuple(name[2:-1] for name in columns if name.startswith("p(")))
        if "miss_cost" in columns:
            costs = dict(zip(columns["label"], columns["miss_cost"], strict=True))
            task = task.with_costs([float(costs.get(name, 1)) for name in task.classes])
        values = np.array([columns[f"p({name})"] for name in task.classes], dtype=np.float64).T
        return task, task.encode(columns["label"]), values, task.encode(columns["predicted"])
