"""One number for each image, with an interval that holds."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from .metric import LOSS, MAE, Metric, figures
from .sums import FIXED, TINY, Sums, by_group, effective_count, share
from .task import Array, Columns, Task, like

COVERAGE = 0.9  # Of an answer's interval.
FEWEST_TO_COVER = 9  # Independent errors, for an interval that holds whatever their distribution.
_STRATA, _PER_STRATUM = 5, 20
_TAIL = 9.0  # Set by tests/kinds_simulation.py.
_AS_EVEN = 0.3  # A scale must take this much skew from the numbers to replace a plainer one.
_FARTHEST = 50  # In spreads. It keeps a diverging training's answers finite.


@dataclass(frozen=True)
class Residuals(Sums):
    """Sums of errors. Their last axis has one place."""

    actual: np.ndarray
    absolute_error: np.ndarray
    squared_error: np.ndarray
    loss: np.ndarray
    # Of the targets, less their median.
    deviation: np.ndarray
    absolute_deviation: np.ndarray
    squared_deviation: np.ndarray
    median_loss: np.ndarray
    # The error and the loss of a bad answer, judged by those that were seen.
    mistake: tuple[float, float] = field(metadata=FIXED)

    @property
    def images(self) -> np.ndarray:
        return self.actual.sum(-1)

    @property
    def variation(self) -> np.ndarray:
        """The targets' squared deviation from their mean."""
        return self.squared_deviation - share(self.deviation**2, self.actual)

    def flawless(self) -> Self:
        nothing = 0 * self.loss
        return replace(self, absolute_error=nothing, squared_error=nothing, loss=nothing)

    def with_mistakes(self, mistakes: np.ndarray) -> Self:
        error, loss = self.mistake
        return replace(
            self,
            absolute_error=self.absolute_error + mistakes * error,
            squared_error=self.squared_error + mistakes * error**2,
            loss=self.loss + mistakes * loss,
        )

    def constant_answers(self) -> Self:
        """The sums if the median were always the answer, and then if the mean were.

        Only the squared error is kept for the mean, as it is better than the median at no other.
        """
        twice = self.map(lambda sums: np.stack([sums, sums]))
        return replace(
            twice,
            absolute_error=twice.absolute_deviation,
            squared_error=np.stack([self.squared_deviation, self.variation]),
            loss=twice.median_loss,
        )


def _r2(t: Residuals) -> np.ndarray:
    """It is 0 where the targets do not vary."""
    variation = t.variation.sum(-1)
    varies = variation > 1e-12 * t.squared_deviation.sum(-1)
    return np.where(varies, 1 - t.squared_error.sum(-1) / np.where(varies, variation, 1), 0)


RMSE = replace(
    MAE,
    name="rmse",
    label="RMSE",
    yardstick="the mean",
    compute=lambda t: np.sqrt(share(t.squared_error.sum(-1), t.images).clip(min=0)),
)
R2 = Metric("r2", "R²", _r2, bounds=(-np.inf, 1.0))


@dataclass(frozen=True)
class NumberPrediction:
    value: float
    interval: tuple[float, float]  # It holds the truth for 90% of images.
    review: bool
    reason: str | None


def _huber(errors: Array) -> Array:
    """Quadratic up to 1 and then straight, so that a mistyped label cannot pull far."""
    near = abs(errors).clip(max=1)
    return near * (abs(errors) - near / 2)


def _skew(numbers: np.ndarray) -> float:
    centred = numbers - numbers.mean()
    return float(((centred / (centred.std() or 1)) ** 3).mean())


def _large(amounts: np.ndarray) -> float:
    """The size of those amounts that make up most of their variance."""
    return float(np.average(amounts, weights=(amounts / max(amounts.max(), TINY)) ** 2 + TINY))


@dataclass(frozen=True)
class Regression(Task):
    """The output is the standardised number. Values and targets are in the labels' own unit.

    An answer is a row of the value and the two ends of its interval.
    """

    centre: float = 0.0
    spread: float = 1.0
    scale: str = "linear"  # Or root, or log. `centre`, `spread` and `radius` are on this scale.
    signed: bool = True  # Whether a number may be negative.
    radius: float = 0.0  # Of the interval.

    name: ClassVar[str] = "regression"
    noun: ClassVar[str] = "number"
    metrics: ClassVar[tuple[Metric, ...]] = (MAE, RMSE, R2, LOSS)
    report: ClassVar[str] = "regression"
    served: ClassVar[dict[str, str]] = {"value": "double", "interval": "doubles"}
    meaningless: ClassVar[tuple[str, ...]] = (
        *("costs", "class_weight", "label_smoothing"),
        *("max_error", "max_missed", "max_review", "calibrate"),
    )

    @classmethod
    def for_labels(cls, labels: Collection[str]) -> Self:
        """Numbers with a long upper tail, such as weights, are learnt as roots or logarithms.

        Their intervals are then wider for larger answers, as their errors are.
        """
        numbers = cls().encode(labels)
        allowed = {"linear": True, "root": numbers.min() >= 0, "log": numbers.min() > 0}
        tasks = [cls(scale=name) for name, possible in allowed.items() if possible]
        skews = [abs(_skew(task._scaled(numbers))) for task in tasks]
        task = next(t for t, skew in zip(tasks, skews, strict=True) if skew < min(skews) + _AS_EVEN)
        scaled = task._scaled(numbers)
        spread = scaled.clip(*np.quantile(scaled, [0.01, 0.99])).std() or scaled.std() or 1.0
        signed = bool(numbers.min() < 0)
        return replace(task, centre=float(np.median(scaled)), spread=float(spread), signed=signed)

    @staticmethod
    def strata(labels: Sequence[str]) -> list[str]:
        """Ranges that hold about as many images each."""
        numbers = np.array([*map(float, labels)])
        count = min(_STRATA, len(numbers) // _PER_STRATUM)
        edges = np.quantile(numbers, np.arange(1, count) / count) if count > 1 else np.empty(0)
        return [f"range {place + 1}" for place in np.searchsorted(edges, numbers)]

    @property
    def outputs(self) -> tuple[str, ...]:
        return ("value",)

    def encode(self, labels: Iterable[str]) -> np.ndarray:
        return np.array([*map(float, labels)], dtype=np.float64)

    def decode(self, targets: np.ndarray) -> list[str]:
        return [*map(repr, (targets if targets.ndim == 1 else targets[:, 0]).tolist())]

    def shown(self, label: str) -> str:
        """With as many figures as it takes to tell the numbers apart."""
        size = abs(float(label)) / self.spread if self.scale == "linear" else 1
        return figures(float(label), 4 + int(math.log10(max(size, 1))))

    def _scaled(self, numbers: Array) -> Array:
        """A new image's label may lie below all that the scale can hold."""
        if self.scale == "log":
            numbers = numbers.clip(min=TINY)
            return np.log(numbers) if isinstance(numbers, np.ndarray) else numbers.log()
        return numbers.clip(min=0) ** 0.5 if self.scale == "root" else numbers

    def _unscaled(self, scaled: Array) -> Array:
        if self.scale == "log":
            return np.exp(scaled) if isinstance(scaled, np.ndarray) else scaled.exp()
        scaled = scaled if self.signed else scaled.clip(min=0)
        return scaled * scaled if self.scale == "root" else scaled

    def for_loss(self, targets: np.ndarray) -> np.ndarray:
        return ((self._scaled(targets) - self.centre) / self.spread).astype(np.float32)

    def loss(self, outputs: Array, targets: Array, smoothing: float = 0) -> Array:
        return _huber(outputs[:, 0] - targets)

    def curvature(self, outputs: Array) -> Array:
        return 1 + 0 * outputs

    def evidence(self, outputs: Array) -> Array:
        return 1 + 0 * outputs

    def link(self, outputs: Array) -> Array:
        # In 64 bits, as the numbers may differ only in their seventh figure.
        in_numpy = isinstance(outputs, np.ndarray)
        outputs = outputs.astype(np.float64) if in_numpy else outputs.double()
        spread, centre = like(outputs, [self.spread]), like(outputs, [self.centre])
        return self._unscaled(outputs.clip(-_FARTHEST, _FARTHEST) * spread + centre)

    def decide(self, values: Array) -> Array:
        ends = self._unscaled(self._scaled(values) + like(values, [0, -self.radius, self.radius]))
        return values * like(values, [1, 0, 0]) + ends * like(values, [0, 1, 1])

    def confidence(self, values: Array, answers: Array) -> Array:
        return COVERAGE + 0 * values[:, 0]

    def errors(self, answers: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.abs(answers[:, 0] - targets)

    def exact_values(self, targets: np.ndarray) -> np.ndarray:
        return targets[:, None]

    def fitted(self, values: np.ndarray, targets: np.ndarray, groups: np.ndarray) -> Self:
        """Split conformal prediction. A group is as much evidence as one image."""
        errors = np.abs(self._scaled(values[:, 0]) - self._scaled(targets))
        count = effective_count(np.bincount(groups))
        if count >= FEWEST_TO_COVER:
            level = min(1, COVERAGE * (count + 1) / count)
            return replace(self, radius=float(np.quantile(errors, level, method="inverted_cdf")))
        from scipy import stats

        # Not even the largest error is wide enough, so this takes the errors to be about normal.
        normal = stats.t.ppf((1 + COVERAGE) / 2, count) * np.sqrt(np.mean(errors**2))
        return replace(self, radius=float(max(normal, errors.max())))

    def statistics(
        self,
        targets: np.ndarray,
        values: np.ndarray,
        answers: np.ndarray,
        groups: np.ndarray,
        ranked: bool,
    ) -> Residuals:
        def losses(numbers: np.ndarray) -> np.ndarray:
            return _huber((self._scaled(numbers) - self._scaled(targets)) / self.spread)

        errors, median = self.errors(values, targets), np.median(targets, keepdims=True)
        loss, deviation = losses(values[:, 0]), targets - median
        amounts = {
            "actual": np.ones(len(targets)),
            "absolute_error": errors,
            "squared_error": errors**2,
            "loss": loss,
            "deviation": deviation,
            "absolute_deviation": np.abs(deviation),
            "squared_deviation": deviation**2,
            "median_loss": losses(median),
        }
        sums = {name: by_group(groups, each[:, None]) for name, each in amounts.items()}
        # The fewer the groups, the more of the errors' tail is still unseen.
        tail = 1 + _TAIL / len(sums["actual"]) ** 0.5
        error, root = (
            tail * _large((sums[n] / sums["actual"]) ** 0.5) for n in ("squared_error", "loss")
        )
        return Residuals(**sums, mistake=(error, root**2))

    def answer(self, values: np.ndarray, reason: str | None) -> NumberPrediction:
        value, low, high = self.decide(values[None])[0].tolist()
        return NumberPrediction(value, (low, high), bool(reason), reason)

    def to_table(self, targets: np.ndarray, values: np.ndarray, answers: np.ndarray) -> Columns:
        columns = dict(zip(("value", "low", "high"), answers.T.tolist(), strict=True))
        scale = {name: [getattr(self, name)] * len(targets) for name in _SCALE}
        return {"label": targets.tolist(), **columns, **scale}

    @classmethod
    def from_table(cls, columns: Columns) -> tuple[Self, np.ndarray, np.ndarray, np.ndarray]:
        centre, spread, scale = (columns[name][0] for name in _SCALE)
        task = cls(float(centre), float(spread), scale)
        answers = np.stack([task.encode(columns[name]) for name in ("value", "low", "high")], 1)
        return task, task.encode(columns["label"]), answers[:, :1], answers


_SCALE = ("centre", "spread", "scale")  # What the loss of a stored prediction depends on.
