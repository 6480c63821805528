"""A worker holds a model and the data, and trains one more epoch when asked."""

import re

from transferlab.runtime.devices import is_out_of_memory
from transferlab.runtime.errors import TrainingFailed, TransferlabError, first_line
from transferlab.runtime.tensorfile import Tensors
from transferlab.training.finetune.model_cache import ModelCache
from transferlab.training.job import Epoch, Job, TrainingResult
from transferlab.training.methods import METHODS, Trainer

_DEVICE_FAULT = re.compile(r"(CUDA|HIP|cuDNN) (driver )?error")


class WorkerDied(TransferlabError):
    """The worker's process or machine is gone. The job itself may be sound."""


class Worker:
    """Trains the jobs that it is given, one at a time, and logs nothing itself."""

    _trainer: Trainer

    def __init__(self) -> None:
        self._cache = ModelCache()

    def call(self, method: str, *arguments: object) -> object:
        """The single entrance, so that a failure is reported alike wherever it runs."""
        try:
            return getattr(self, method)(*arguments)
        except TrainingFailed as error:
            why = str(error)
        except (MemoryError, RuntimeError) as error:
            if is_out_of_memory(error):
                why = f"Out of memory: {first_line(error)}"
            elif _DEVICE_FAULT.search(str(error)):
                # The device is of no more use to this process, and the job may well be sound.
                raise TransferlabError(f"The GPU failed: {first_line(error)}") from None
            else:
                raise
        # Out here, no traceback holds the failed job's tensors and graphs into the next job.
        self.release()
        raise TrainingFailed(why)

    def start(self, job: Job) -> list[Epoch]:
        """Drop the last job and take this one. Returns the epochs that its saved state holds."""
        self.release()
        self._trainer = METHODS[job.model_config.method].trainer(job, self._cache)
        return list(self._trainer.history)

    def advance(self) -> Epoch | None:
        return self._trainer.advance()

    def result(self) -> TrainingResult:
        return self._trainer.result()

    def best_weights(self) -> Tensors:
        return {name: value.cpu() for name, value in self._trainer.best_weights.items()}

    def release(self, finished: bool = True) -> None:
        """Free the job's memory. If it is not finished, save its state first."""
        if trainer := vars(self).pop("_trainer", None):
            trainer.close(finished)
