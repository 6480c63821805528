"""How long a fine-tune will take on this machine, from a few timed steps."""

import json
import platform
import time
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import torch

from transferlab.config import ResolvedSettings
from transferlab.host.paths import cache_dir, digest, write_whole
from transferlab.runtime import networks, onednn
from transferlab.runtime.devices import Hardware
from transferlab.training.finetune import schedule
from transferlab.training.finetune.loop import Trainer
from transferlab.training.job import Job

# On a CPU, larger batches than this are no faster per image.
_CPU_BATCH = 32
# A CUDA graph takes over on the fourth batch, so the second epoch is at full speed.
_BATCHES = 4
_FRESH_SECONDS = 24 * 3600
# With a frozen backbone a step is a forward pass, and a little more.
_FROZEN = 1.15


@dataclass(frozen=True)
class Pace:
    """Seconds to train on an image, to score one, and to copy the training's state once.

    A saved model scores in fp32 whatever it trained in, which takes `slower_in_fp32` times as long.
    """

    training: float
    scoring: float
    copying: float = 0.0
    slower_in_fp32: float = 1.0

    def scaled(self, factor: float) -> "Pace":
        """The pace at another size, with `factor` times the pixels."""
        return replace(self, training=factor * self.training, scoring=factor * self.scoring)

    @property
    def final_scoring(self) -> float:
        return self.scoring * self.slower_in_fp32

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
    slow = settings.device != "cuda" and settings.img_size > 128
    count = min(len(job.train), batch if slow else _BATCHES * batch)
    brief = settings.changed(
        batch_size=batch,
        epochs=8,
        freeze_epochs=0,
        min_steps=0,
        patience=0,
        lr=1e-8,
        compile="never",
    )
    val = job.val.subset(np.arange(min(len(job.val), count, 8 if slow else count)))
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
    pace = Pace(*np.median(paces[1:], axis=0).tolist())
    if settings.precision == "fp32":
        return pace
    exact, few = Hardware.choose(settings.device, "fp32"), val.rows[: max(4, count // 4)]
    pixels = torch.tensor(val.pixels[few], device=exact.device)
    normalise = networks.Normalise(job.model_config).to(exact.device)
    if exact.device.type == "cpu" and onednn.pays():
        onednn.swap_in(trainer.model)
    for _ in range(2):
        began = time.perf_counter()
        networks.infer(trainer.model, normalise, exact, pixels).cpu()
    return replace(pace, slower_in_fp32=(time.perf_counter() - began) / len(few) / pace.scoring)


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
