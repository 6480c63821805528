"""What a command will cost on this machine, said at its start and kept up as the time left."""

import time
from collections.abc import Callable, Sequence

import torch

from transferlab.config import ResolvedSettings
from transferlab.results import DryRun, Estimate
from transferlab.runtime.errors import TransferlabError
from transferlab.text import console, wording
from transferlab.training import familiarity
from transferlab.training.finetune import timing
from transferlab.training.finetune.timing import Pace
from transferlab.training.job import Job

# Opening the store, drawing the figures and logging the model, apart from copying its weights.
CLOSING_SECONDS = 2.5
_PER_TRAINING_SECONDS = 0.15
_MOST_TIMINGS = 6


def announce(trainings: int, seconds: float, dry_run: bool, notes: Sequence[str] = ()) -> None:
    """Say what is about to happen, or end the command with that."""
    estimate = Estimate(trainings=trainings, estimated_seconds=seconds, notes=list(notes))
    if dry_run:
        raise DryRun(estimate)
    console.say("\n".join([estimate.headline(), *notes]))


def side_by_side(workers: int | None, device: str) -> int:
    """How many trainings gain from running at once. Local workers share out a CPU's cores."""
    return min(workers or 1, torch.cuda.device_count()) if device == "cuda" else 1


class Clock:
    """Predicts the seconds of trainings, and corrects itself by how long they really take.

    `sample` makes a job to time for given settings. Predictions are for `train` and `val` images
    unless told otherwise, with `parallel` trainings at once.
    """

    def __init__(
        self,
        began: float,
        sample: Callable[[ResolvedSettings], Job],
        train: int,
        val: int,
        dry_run: bool = False,
        parallel: int = 1,
    ) -> None:
        self.began, self._sample, self._train, self._val = began, sample, train, val
        self._dry_run, self._parallel = dry_run, parallel
        self._paces: dict[tuple[str, int, int], Pace] = {}
        self.planned = 0.0  # Predicted seconds of the work still to do.
        self.closing = CLOSING_SECONDS
        self._done, self._started = 0.0, time.monotonic()

    def pace(self, settings: ResolvedSettings) -> Pace:
        """Timed for a few kinds of work; for any more, scaled from the nearest of those."""
        name, size, batch = key = (
            settings.model_name,
            settings.img_size,
            timing.timed_batch(settings),
        )
        same = [known for known in self._paces if known[0] == name]
        if key not in self._paces and len(same) >= _MOST_TIMINGS:
            near = min(same, key=lambda known: (abs(known[1] - size), abs(known[2] - batch)))
            return self._paces[near].scaled((size / near[1]) ** 2)
        if key not in self._paces:
            began = time.monotonic()
            try:
                self._paces[key] = timing.remembered(self._sample(settings), again=self._dry_run)
            except TransferlabError:  # The training itself will fail, and say why.
                self._paces[key] = Pace(0, 0)
            # The command itself will find this timing in the cache.
            self.began += (time.monotonic() - began) * self._dry_run
            self._started += time.monotonic() - began
        return self._paces[key]

    def epoch(self, settings: ResolvedSettings, frozen: bool, train: int | None = None) -> float:
        images = timing.epoch_images(settings, train or self._train)
        scored = self._val + (train or self._train) * settings.rescore_train
        return self.pace(settings).epoch(images, scored, frozen) / self._parallel

    def training(self, settings: ResolvedSettings, train: int | None = None) -> float:
        phases = {True: settings.freeze_epochs, False: settings.epochs}
        epochs = sum(n * self.epoch(settings, frozen, train) for frozen, n in phases.items())
        pace = self.pace(settings)
        in_fp32 = self._val * pace.final_scoring / self._parallel * (settings.precision != "fp32")
        return epochs + in_fp32 + _PER_TRAINING_SECONDS + pace.copying

    def scoring(self, settings: ResolvedSettings, images: int) -> float:
        """Loading a saved model and scoring so many images with it."""
        pace = self.pace(settings)
        return images * pace.final_scoring + 3 * pace.copying

    def publishing(self, settings: ResolvedSettings, test: int) -> float:
        """Running the final model on the images that its rules and its report need."""
        return self.scoring(settings, min(self._train, familiarity.SAMPLE) + self._val + test)

    def spent(self) -> float:
        return time.monotonic() - self.began

    def total(self) -> float:
        return self.spent() + self.planned + self.closing

    def start(self) -> None:
        self._started = time.monotonic()

    def advance(self, seconds: float, worked: bool = True) -> None:
        """Take predicted seconds off the plan, as worked through or as no longer needed."""
        self.planned -= seconds
        self._done += seconds * worked

    def really(self, seconds: float) -> float:
        """Predicted seconds, corrected by the work so far. The first few seconds say little."""
        return (
            seconds * (time.monotonic() - self._started + 3) / (self._done + 3)
            if self._done
            else seconds
        )

    def left(self) -> str:
        return f"about {wording.duration(self.really(max(0, self.planned)) + self.closing)} left"
