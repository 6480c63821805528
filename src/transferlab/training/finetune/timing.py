"""How long a fine-tune will take on this machine, from a few timed steps."""

import json
import platform
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch

from transferlab.config import ResolvedSettings, pixels_in
from transferlab.host.paths import cache_dir, digest, write_whole
from transferlab.runtime import networks, onednn
from transferlab.runtime.devices import Hardware, within_memory
from transferlab.runtime.errors import TransferlabError
from transferlab.training.finetune import schedule
from transferlab.training.finetune.loop import Trainer
from transferlab.training.job import Job

if TYPE_CHECKING:
    from transferlab.runs.clock import Clock

# On a CPU, larger batches than this are no faster per image.
_CPU_BATCH = 32
# A CUDA graph takes over on the fourth batch, so the second epoch is at full speed.
_BATCHES = 4
_FRESH_SECONDS = 24 * 3600
# With a frozen backbone a step is a forward pass, and a little more.
_FROZEN = 1.15
_PER_TRAINING_SECONDS = 0.15
_MOST_TIMINGS = 6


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


@within_memory()
def measure(job: Job) -> Pace:
    """Train on a few of the job's images, and time the epochs after the first."""
    settings, batch = job.settings, timed_batch(job.settings)
    # A large input is slow enough to be timed on fewer steps.
    slow = settings.device != "cuda" and job.model_config.view.pixels > 128**2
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
    pixels = torch.tensor(val.array[few], device=exact.device)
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


class Pacer:
    """Predicts the seconds of fine-tunes on `train` and `val` images.

    `sample` makes a job to time for given settings, and `parallel` trainings run at once.
    """

    def __init__(
        self, clock: "Clock", sample: Callable[[ResolvedSettings], Job], train: int, val: int
    ) -> None:
        self._clock, self.sample, self._train, self._val = clock, sample, train, val
        self.parallel = 1
        self._paces: dict[tuple[str, int, int], Pace] = {}

    def pace(self, settings: ResolvedSettings) -> Pace:
        """Timed for a few kinds of work; for any more, scaled from the nearest of those."""
        key = settings.model_name, pixels_in(settings.img_size), timed_batch(settings)
        name, pixels, batch = key
        same = [known for known in self._paces if known[0] == name]
        if key not in self._paces and len(same) >= _MOST_TIMINGS:
            near = min(same, key=lambda known: (abs(known[1] - pixels), abs(known[2] - batch)))
            return self._paces[near].scaled(pixels / near[1])
        if key not in self._paces:
            with self._clock.timing():
                try:
                    self._paces[key] = remembered(self.sample(settings), self._clock.dry_run)
                except TransferlabError:  # The training itself will fail, and say why.
                    self._paces[key] = Pace(0, 0)
        return self._paces[key]

    def _steps(self, settings: ResolvedSettings, train: int) -> list[float]:
        pace, images = self.pace(settings), sum(schedule.batch_sizes(settings, train))
        scored = self._val + (train if settings.rescore_train else 0)
        frozen = [True] * settings.freeze_epochs + [False] * settings.epochs
        epochs = [pace.epoch(images, scored, each) / self.parallel for each in frozen]
        rest = _PER_TRAINING_SECONDS + pace.copying
        if (
            settings.precision != "fp32"
        ):  # The best epoch is scored again, as a saved model answers.
            rest += self._val * pace.final_scoring / self.parallel
        return [*epochs, rest]

    def steps(self, job: Job) -> list[float]:
        return self._steps(job.settings, len(job.train))

    def training(self, settings: ResolvedSettings, train: int = 0) -> float:
        return sum(self._steps(settings, train or self._train))

    def scoring(self, settings: ResolvedSettings, images: int) -> float:
        """Loading a saved model and scoring so many images with it."""
        pace = self.pace(settings)
        return images * pace.final_scoring + 3 * pace.copying


def side_by_side(workers: int | None, device: str) -> int:
    """How many trainings gain from running at once. Local workers share out a CPU's cores."""
    return min(workers or 1, torch.cuda.device_count()) if device == "cuda" else 1
