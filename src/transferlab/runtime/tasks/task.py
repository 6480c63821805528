"""What every kind of target provides. The rest of the code asks this, and assumes nothing.

A network gives *outputs*, which `link` turns into *values*, such as probabilities, from which
`decide` makes *answers*. Answers and *targets* are labels in the form that `encode` gives.
A method that takes `Array` takes numpy arrays or tensors, so that scoring, serving and the ONNX
graph run the same lines. Nothing here may import torch until it is called, as --help reads it.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from .metric import Metric

Array = Any
Columns = Mapping[str, Sequence[Any]]


class Statistics(Protocol):
    """Sums over images, with a row for each group, from which every metric follows.

    evaluation/statistics.py makes every interval from these.
    """

    @property
    def actual(self) -> np.ndarray:
        """The number of images of each stratum."""

    def total(self) -> Self: ...
    def without_each(self) -> Self: ...
    def constant_answers(self) -> Self: ...
    def flawless(self) -> Self: ...
    def with_mistakes(self, mistakes: np.ndarray) -> Self: ...


class Task(Protocol):
    """A frozen dataclass, whose fields are stored with the model."""

    name: ClassVar[str]
    metrics: ClassVar[tuple[Metric, ...]]  # They include the loss.
    report: ClassVar[str]  # The module and the template in reports/ that show its detail.
    served: ClassVar[dict[str, str]]  # The fields of an answer that are served, with their types.

    @classmethod
    def for_labels(cls, labels: Iterable[str]) -> Self | None:
        """The task of these training labels, if they are of this kind."""

    @classmethod
    def from_table(cls, columns: Columns) -> tuple[Self, np.ndarray, np.ndarray, np.ndarray]:
        """The inverse of `to_table`, with the task first."""

    @property
    def outputs(self) -> tuple[str, ...]:
        """A name for each of the network's outputs."""

    @property
    def costs(self) -> tuple[float, ...]:
        """For each output, if the user gave any."""

    def with_costs(self, costs: Sequence[float]) -> Self: ...
    def encode(self, labels: Iterable[str]) -> np.ndarray: ...
    def decode(self, targets: np.ndarray) -> list[str]: ...

    def stratum(self, label: str) -> str:
        """Each split and fold gets its share of the images of every stratum."""

    def loss(self, outputs: Array, targets: Array, smoothing: float = 0) -> Array:
        """Of each image, for tensors."""

    def curvature(self, outputs: Array) -> Array:
        """The second derivative of that loss in each output."""

    def running_scores(self, outputs: Array, targets: Array) -> dict[str, Array]:
        """What training reports beside the loss, each summed over a batch of tensors."""

    def evidence(self, outputs: Array) -> Array:
        """For each image, the one number that a heat map explains."""

    def link(self, outputs: Array) -> Array: ...
    def decide(self, values: Array) -> Array: ...
    def confidence(self, values: Array, answers: Array) -> Array: ...
    def correct(self, answers: np.ndarray, targets: np.ndarray) -> np.ndarray: ...

    def calibrate(self, values: np.ndarray, targets: np.ndarray) -> float:
        """The temperature, by which the outputs are then divided."""

    def tempered(self, values: np.ndarray, temperature: float) -> np.ndarray: ...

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

    def answer(self, values: np.ndarray, reason: str | None) -> Any:
        """One image's answer, as users get it. `reason` is why a person should look."""

    def to_table(self, targets: np.ndarray, values: np.ndarray, answers: np.ndarray) -> Columns: ...
