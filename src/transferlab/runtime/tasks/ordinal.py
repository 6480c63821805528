"""One grade for each image, on a scale where a near miss is better than a far one."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from .classification import Classification, Prediction
from .classification.metrics import ACCURACY, BALANCED_ACCURACY, KAPPA
from .classification.tally import Tally, grades_of
from .metric import LOSS, MACRO_F1, MAE, Metric
from .sums import share
from .task import Array, like, places_in

FAR_ERRORS = Metric(
    "far_errors",
    "share of far errors",
    lambda t: share(t.far.sum(-1), t.images),
    higher_is_better=False,
    steady=False,  # It would reward an early epoch that gives a middle grade to all.
)
_DISTANCE = 4.0  # The weight of the ranked probability score, beside the cross-entropy.
_LEEWAY = 0.3  # How far from halfway a cut may lie. Under a half, a certain grade stays the answer.


@dataclass(frozen=True)
class GradePrediction(Prediction):
    """`label` is one of the two grades beside `expected`."""

    expected: float  # In the grades' own numbers if they are numbers, and else counted from 0.


@dataclass(frozen=True)
class Ordinal(Classification):
    """As classification, with `classes` in order from the lowest grade."""

    cuts: tuple[float, ...] = ()  # The mean places past which the next grade is the answer.

    name: ClassVar[str] = "ordinal"
    noun: ClassVar[str] = "grade"
    metrics: ClassVar[tuple[Metric, ...]] = (
        *(KAPPA, FAR_ERRORS, MAE),
        *(ACCURACY, BALANCED_ACCURACY, MACRO_F1, LOSS),
    )
    served: ClassVar[dict[str, str]] = Classification.served | {"expected": "double"}
    meaningless: ClassVar[tuple[str, ...]] = ("costs",)

    @classmethod
    def for_labels(cls, labels: Collection[str]) -> Self:
        names = sorted(set(labels))
        return cls(tuple(names[place] for place in np.argsort(grades_of(names))))

    @property
    def grades(self) -> np.ndarray:
        return np.arange(len(self.classes))

    def loss(self, outputs: Array, targets: Array, smoothing: float = 0) -> Array:
        """Cross-entropy, and the ranked probability score, which grows with a miss's distance.

        Both are least at the true probabilities, so those stay honest.
        """
        at_most = (places_in(outputs) >= targets[:, None]).to(outputs.dtype)
        gaps = outputs.softmax(1).cumsum(1) - at_most
        return super().loss(outputs, targets, smoothing) + _DISTANCE * gaps.square().sum(1)

    def running_scores(self, outputs: Array, targets: Array) -> dict[str, Array]:
        return {"accuracy": (self.decide(outputs.softmax(1)) == targets).sum()}

    def evidence(self, outputs: Array) -> Array:
        """What speaks for a higher grade."""
        return places_in(outputs) - (len(self.classes) - 1) / 2

    def mean_place(self, values: Array) -> Array:
        return (values * places_in(values)).sum(1)

    @property
    def _numbers(self) -> np.ndarray:
        with suppress(ValueError):
            numbers = np.array([*map(float, self.classes)])
            if np.isfinite(numbers).all():
                return numbers
        return self.grades

    def expected(self, values: Array) -> Array:
        """The mean place, as a number between those of the two grades beside it."""
        passed = (self.mean_place(values)[:, None] - places_in(values)[:, :-1]).clip(0, 1)
        steps = like(values, np.diff(self._numbers).tolist())
        return float(self._numbers[0]) + (passed * steps).sum(1)

    def decide(self, values: Array) -> Array:
        """The grade of least expected squared distance, which is what kappa counts."""
        cuts = like(values, self.cuts) if self.cuts else places_in(values) + 0.5
        return (self.mean_place(values)[:, None] > cuts).sum(1)

    def fitted(self, values: np.ndarray, targets: np.ndarray, groups: np.ndarray) -> Self:
        """Mean places shrink towards the common grades, which a temperature cannot undo.

        So the cuts lie where the least-squares line from them to the true grades is halfway.
        """
        places, halfway = self.mean_place(values), self.grades[:-1] + 0.5
        centred = places - places.mean()
        slope = max(1, share(centred @ targets, centred @ centred))
        cuts = places.mean() + (halfway - targets.mean()) / slope
        return replace(self, cuts=tuple(cuts.clip(halfway - _LEEWAY, halfway + _LEEWAY).tolist()))

    def errors(self, answers: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.abs(answers - targets)

    @property
    def weighs_probabilities(self) -> bool:
        return True

    def statistics(
        self,
        targets: np.ndarray,
        values: np.ndarray,
        answers: np.ndarray,
        groups: np.ndarray,
        ranked: bool,
    ) -> Tally:
        tally = super().statistics(targets, values, answers, groups, ranked)
        return replace(tally, reach=max(2, self.errors(answers, targets).max()))

    def shows(self, metric: Metric, targets: np.ndarray) -> bool:
        return metric != FAR_ERRORS or len(self.classes) > 2

    def answer(self, values: np.ndarray, reason: str | None) -> GradePrediction:
        expected = float(self.expected(values[None])[0])
        return GradePrediction(**vars(super().answer(values, reason)), expected=expected)
