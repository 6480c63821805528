"""A worker holds a model and the data, and trains one more epoch when asked."""

import re
from collections.abc import Iterator

import torch

from transferlab.runtime.errors import TrainingFailed, TransferlabError, first_line
from transferlab.runtime.tensorfile import Tensors
from transferlab.training.finetune.loop import Trainer
from transferlab.training.finetune.model_cache import ModelCache
from transferlab.training.finetune.state_saver import Saver
from transferlab.training.job import Epoch, Job, TrainingResult
from transferlab.training.probe.trainer import ProbeTrainer

_DEVICE_FAULT = re.compile(r"(CUDA|HIP|cuDNN) (driver )?error")
_NO_MEMORY = (MemoryError, torch.OutOfMemoryError)
_NO_MEMORY_WORDS = re.compile("DefaultCPUAllocator|MPS backend out of memory")


class WorkerDied(TransferlabError):
    """The worker's process or machine is gone. The job itself may be sound."""


class Worker:
    """Trains the jobs that it is given, one at a time, and logs nothing itself."""

    _trainer: Trainer | ProbeTrainer
    _epochs: Iterator[Epoch]

    def __init__(self) -> None:
        self._cache = ModelCache()
        self._saver: Saver | None = None

    def call(self, method: str, *arguments: object) -> object:
        """The single entrance, so that a failure is reported alike wherever it runs."""
        try:
            return getattr(self, method)(*arguments)
        except TrainingFailed as error:
            why = str(error)
        except (MemoryError, RuntimeError) as error:
            if _DEVICE_FAULT.search(str(error)):
                # The device is of no more use to this process, and the job may well be sound.
                raise TransferlabError(f"The GPU failed: {first_line(error)}") from None
            if not (isinstance(error, _NO_MEMORY) or _NO_MEMORY_WORDS.search(str(error))):
                raise
            why = f"Out of memory: {first_line(error)}"
        # Out here, no traceback holds the failed job's tensors and graphs into the next job.
        self.release()
        raise TrainingFailed(why)

    def start(self, job: Job) -> list[Epoch]:
        """Drop the last job and take this one. Returns the epochs that its saved state holds."""
        self.release()
        if job.model_config.is_probe:
            self._trainer = ProbeTrainer(job)
        else:
            self._saver = Saver(job.state_file, job.checkpoint_seconds) if job.state_file else None
            self._trainer = Trainer(job, self._cache, self._saver.load() if self._saver else None)
        self._epochs = self._trainer.epochs()
        return list(self._trainer.history)

    def advance(self) -> Epoch | None:
        epoch = next(self._epochs, None)
        if epoch and self._saver and isinstance(self._trainer, Trainer):
            # A copy lets Ctrl-C save the last whole epoch, but a GPU would stand idle for it.
            cheap = self._trainer.hardware.device.type == "cpu"
            self._saver.offer(self._trainer.snapshot, keep=cheap)
        return epoch

    def result(self) -> TrainingResult:
        return self._trainer.result()

    def best_weights(self) -> Tensors:
        return {name: value.cpu() for name, value in self._trainer.best_weights.items()}

    def release(self, finished: bool = True) -> None:
        """Free the job's memory. If it is not finished, save its state first."""
        vars(self).pop("_trainer", None)
        self._epochs = iter(())
        saver, self._saver = self._saver, None
        if saver:
            saver.close(finished)
