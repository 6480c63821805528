"""What every kind of target provides. The rest of the code asks this, and assumes nothing.

A network gives *outputs*, which `link` turns into *values*, such as probabilities, from which
`decide` makes *answers*. *Targets* are labels in the form that `encode` gives.
A method that takes `Array` takes numpy arrays or tensors, so that scoring, serving and the ONNX
graph run the same lines. Nothing here may import torch until it is called, as --help reads it.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from .metric import Metric

Array = Any
Columns = Mapping[str, Sequence[Any]]


def like(values: Array, numbers: Sequence[float]) -> Array:
    """The numbers as an array or a tensor, whichever `values` is."""
    return np.array(numbers) if isinstance(values, np.ndarray) else values.new_tensor(numbers)


def places_in(rows: Array) -> Array:
    """0, 1, 2 and so on in each row. Made in place, as a CUDA graph cannot copy from the host."""
    return (0 * rows + 1).cumsum(1) - 1


class Statistics(Protocol):
    """Sums over images, with a row for each group, from which every metric follows.

    evaluation/statistics.py makes every interval from these.
    """

    @property
    def actual(self) -> np.ndarray:
        """How many images there are on which each sort of mistake could be made."""

    def total(self) -> Self: ...
    def without_each(self) -> Self: ...
    def constant_answers(self) -> Self: ...
    def flawless(self) -> Self: ...
    def with_mistakes(self, mistakes: np.ndarray) -> Self: ...


class Task(Protocol):
    """A frozen dataclass, whose fields are stored with the model.

    A kind inherits from this, and keeps those of the methods with a body that suit it.
    """

    name: ClassVar[str]
    noun: ClassVar[str]  # What one of its `outputs` is called.
    metrics: ClassVar[tuple[Metric, ...]]  # The first is the default, and the loss is among them.
    report: ClassVar[str]  # The module and the template in reports/ that show its detail.
    served: ClassVar[dict[str, str]]  # The fields of an answer that are served, with their types.
    meaningless: ClassVar[tuple[str, ...]] = ()  # The options that are refused for this kind.

    @classmethod
    def for_labels(cls, labels: Collection[str]) -> Self:
        """The task of these training labels."""

    @classmethod
    def from_table(cls, columns: Columns) -> tuple[Self, np.ndarray, np.ndarray, np.ndarray]:
        """The inverse of `to_table`, with the task first."""

    @staticmethod
    def strata(labels: Sequence[str]) -> list[str]:
        """One for each label. Each split and fold gets its share of the images of every stratum."""

    @property
    def outputs(self) -> tuple[str, ...]:
        """A name for each of the network's outputs."""

    @property
    def costs(self) -> tuple[float, ...]:
        """For each output, if the user gave any."""
        return ()

    def with_costs(self, costs: Sequence[float]) -> Self:
        return self

    def encode(self, labels: Iterable[str]) -> np.ndarray: ...

    def decode(self, targets: np.ndarray) -> list[str]:
        """The labels of targets, or of answers."""

    def shown(self, label: str) -> str:
        """A label as people read it."""
        return label

    def for_loss(self, targets: np.ndarray) -> np.ndarray:
        """The targets as `loss` takes them."""
        return targets

    def loss(self, outputs: Array, targets: Array, smoothing: float = 0) -> Array:
        """Of each image, for tensors."""

    def curvature(self, outputs: Array) -> Array:
        """About the second derivative of that loss in each output."""

    def running_scores(self, outputs: Array, targets: Array) -> dict[str, Array]:
        """What training reports beside the loss, each summed over a batch of tensors."""
        return {}

    def evidence(self, outputs: Array) -> Array:
        """Each image's weights for its outputs. A heat map explains the sum that they give."""

    def link(self, outputs: Array) -> Array: ...
    def decide(self, values: Array) -> Array: ...

    def confidence(self, values: Array, answers: Array) -> Array:
        """The chance that each answer is right."""

    def errors(self, answers: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The size of each image's mistake, which is 0 for a right answer."""

    def exact_values(self, targets: np.ndarray) -> np.ndarray:
        """What a model that is always right and certain would give."""

    @property
    def weighs_probabilities(self) -> bool:
        """Whether calibration can change its answers."""
        return False

    def calibrate(self, values: np.ndarray, targets: np.ndarray) -> float:
        """The temperature, by which the outputs are then divided."""
        return 1.0

    def tempered(self, values: np.ndarray, temperature: float) -> np.ndarray:
        return values

    def forecasts(self, values: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities by which calibration is judged, and whether each came true."""
        return np.empty(0), np.empty(0, bool)

    def fitted(self, values: np.ndarray, targets: np.ndarray, groups: np.ndarray) -> Self:
        """With what `decide` needs from images that the model has not learnt."""
        return self

    def statistics(
        self,
        targets: np.ndarray,
        values: np.ndarray,
        answers: np.ndarray,
        groups: np.ndarray,
        ranked: bool,
    ) -> Statistics:
        """Groups are numbered from 0. Only `ranked` asks for what takes a sort."""

    def shows(self, metric: Metric, targets: np.ndarray) -> bool:
        """Whether a metric means something on these images."""
        return True

    def answer(self, values: np.ndarray, reason: str | None) -> Any:
        """One image's answer, as users get it. `reason` is why a person should look."""

    def to_table(self, targets: np.ndarray, values: np.ndarray, answers: np.ndarray) -> Columns: ...
