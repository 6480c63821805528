"""The ways of training, and what each provides. Nothing else needs to know which one it has."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from transferlab.data.cached_splits import CachedSplit
from transferlab.data.dataset import Item
from transferlab.evaluation.predictions import Predictions
from transferlab.runtime.predictor import Predictor
from transferlab.runtime.tensorfile import Tensors
from transferlab.training.finetune.method import Finetune
from transferlab.training.finetune.model_cache import ModelCache
from transferlab.training.job import Epoch, Job, TrainingResult
from transferlab.training.probe.method import Probe

if TYPE_CHECKING:
    from transferlab.runs.planner import Planner


class Trainer(Protocol):
    """One job, on the worker that trains it."""

    history: list[Epoch]  # At the start, the epochs that a saved state holds.

    @property
    def best_weights(self) -> Tensors: ...

    def advance(self) -> Epoch | None:
        """Train one more epoch, if there is one."""

    def result(self) -> TrainingResult: ...

    def close(self, finished: bool) -> None:
        """If the job is not finished, save what it takes to go on."""


class Method(Protocol):
    """An instance makes and times the jobs of one data set. The static methods need only a job."""

    noun: ClassVar[str]  # For sentences.

    def __init__(self, planner: "Planner") -> None: ...

    def job(self, settings: Any, rows: np.ndarray | None = None, test: bool = False) -> Job:
        """On these places in the training split, or all. With `test` it scores that split too."""

    def seconds(self, settings: Any, sizes: Sequence[int] | None = None) -> float:
        """About how long it takes to train on all the images, or once on each of these numbers."""

    def testing_seconds(self, settings: Any, models: int = 1) -> float:
        """About how long so many saved models of one backbone take over the test split."""

    def steps(self, job: Job) -> list[float]:
        """The seconds of each epoch and then of the rest, if they help to tell the time left."""

    @staticmethod
    def trainer(job: Job, cache: ModelCache) -> Trainer: ...

    @staticmethod
    def measure(predictor: Predictor, items: list[Item]) -> tuple[Predictions, np.ndarray]:
        """A saved model's values for each image, and its novelty, before any rule."""

    @staticmethod
    def features(predictor: Predictor, split: CachedSplit) -> tuple[Sequence[str], np.ndarray]:
        """The blocks that tell what is familiar, and their features of these training images."""

    @staticmethod
    def defaults(settings: Any) -> dict[str, Any]:
        """The options that its command would have, given only the model's name and recipe."""


METHODS: dict[str, type[Method]] = {"finetune": Finetune, "probe": Probe}
