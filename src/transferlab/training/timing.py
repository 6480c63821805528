"""How long a fine-tune will take on this machine, from a few timed steps."""

import json
import platform
import time
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import torch

from transferlab.config import ResolvedSettings
from transferlab.paths import cache_dir, digest, write_whole
from transferlab.training import schedule
from transferlab.training.job import Job
from transferlab.training.loop import Trainer

# On a CPU, larger batches than this are no faster per image.
_CPU_BATCH = 32
# A CUDA graph takes over on the fourth batch, so the second epoch is at full speed.
_BATCHES = 4
_FRESH_SECONDS = 24 * 3600
# With a frozen backbone a step is a forward pass, and a little more.
_FROZEN = 1.15


@dataclass(frozen=True)
class Pace:
    """Seconds to train on an image, to score one, and to copy the training's state once."""

    training: float
    scoring: float
    copying: float = 0.0

    def scaled(self, factor: float) -> "Pace":
        """The pace at another size, with `factor` times the pixels."""
        return replace(self, training=factor * self.training, scoring=factor * self.scoring)

    def epoch(self, train: int, val: int, frozen: bool = False) -> float:
        step = _FROZEN * self.scoring if frozen else self.training
        return train * step + val * self.scoring + self.copying


def timed_batch(settings: ResolvedSettings) -> int:
    return (
        settings.batch_size if settings.device == "cuda" else min(settings.batch_size, _CPU_BATCH)
    )


def sample_size(settings: ResolvedSettings) -> int:
    """How many training images `measure` can use."""
    return _BATCHES * timed_batch(settings)


def epoch_images(settings: ResolvedSettings, train: int) -> int:
    return sum(schedule.batch_sizes(settings, train))


def measure(job: Job) -> Pace:
    """Train on a few of the job's images, and time the epochs after the first."""
    settings, batch = job.settings, timed_batch(job.settings)
    # A large input is slow enough to be timed on fewer steps.
    few = settings.device != "cuda" and settings.img_size > 128
    count = min(len(job.train), 2 * batch if few else _BATCHES * batch)
    brief = settings.changed(
        batch_size=batch,
        epochs=8,
        freeze_epochs=0,
        min_steps=0,
        patience=0,
        lr=1e-8,
        compile="never",
    )
    val = job.val.subset(np.arange(min(len(job.val), count)))
    trainer = Trainer(
        replace(job, settings=brief, train=job.train.subset(np.arange(count)), val=val)
    )
    paces, timed = [], 0.0
    for epoch in trainer.epochs():
        began = time.perf_counter()
        trainer.snapshot()
        training = 1 / epoch.images_per_second
        scoring = (epoch.epoch_seconds - count * training) / len(val)
        paces.append((training, scoring, time.perf_counter() - began))
        timed += epoch.epoch_seconds * (epoch.epoch > 1)
        if timed > 0.5:
            break
    return Pace(*np.median(paces[1:], axis=0).tolist())


def remembered(job: Job, again: bool = False) -> Pace:
    """`measure`, unless this machine has timed the same work within a day."""
    settings = job.settings
    machine = platform.node(), torch.__version__, torch.get_num_threads(), settings.device
    work = settings.model_name, settings.img_size, timed_batch(settings), settings.precision
    file = cache_dir() / "timings" / digest(machine, work, settings.augment, settings.rescore_train)
    with suppress(OSError, ValueError, TypeError):
        if not again and time.time() - file.stat().st_mtime < _FRESH_SECONDS:
            return Pace(**json.loads(file.read_bytes()))
    pace = measure(job)
    write_whole(file, json.dumps(vars(pace)))
    return pace
