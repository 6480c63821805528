"""A worker holds a model and the data, and trains one more epoch when asked."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from transferlab.results import Epoch, Outcome
from transferlab.runtime.errors import TrainingFailed, TransferlabError, first_line
from transferlab.runtime.tensorfile import Contents
from transferlab.training.job import Job
from transferlab.training.loop import Training
from transferlab.training.model_cache import ModelCache


class WorkerDied(TransferlabError):
    """The worker's process or machine is gone. The job itself may be sound."""


@dataclass(frozen=True)
class Finished:
    outcome: Outcome
    logits: dict[str, np.ndarray]  # Of the best epoch's weights, by split.


class Worker:
    _training: Training
    _epochs: Iterator[Epoch]

    def __init__(self) -> None:
        self._bench = ModelCache()

    def call(self, method: str, *arguments: object) -> object:
        """The single entrance for every home, so that each reports a lack of memory alike."""
        try:
            return getattr(self, method)(*arguments)
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, MemoryError) or "memory" in str(error).lower():
                raise TrainingFailed(f"Out of memory: {first_line(error)}") from None
            raise

    def start(self, job: Job) -> Epoch | None:
        """Drop the last job, and train the first epoch of this one."""
        vars(self).pop("_training", None)
        self._epochs = iter(())
        self._training = Training(job, self._bench)
        self._epochs = self._training.epochs()
        return self.advance()

    def advance(self) -> Epoch | None:
        return next(self._epochs, None)

    def finish(self) -> Finished:
        training = self._training
        logits = {"val": training.best_logits}
        if training.job.test is not None:
            training.model.load_state_dict(training.best_weights)
            logits["test"] = training.score(training.job.test)
        return Finished(training.outcome(), logits)

    def checkpoint(self) -> Contents:
        return self._training.checkpoint()
