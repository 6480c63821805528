"""What a command will cost on this machine, said at its start and kept up as the time left."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from transferlab.results import DryRun, Estimate
from transferlab.text import console, wording
from transferlab.training.job import Job

# Opening the store, drawing the figures and logging the model, apart from copying its weights.
_CLOSING_SECONDS = 2.5


class Clock:
    """Holds the seconds that the methods predict, and corrects them by how long work takes."""

    def __init__(self, began: float = 0, dry_run: bool = False) -> None:
        self.began, self.dry_run = began, dry_run
        self.planned = 0.0  # Predicted seconds of the work still to do.
        self.closing = _CLOSING_SECONDS
        self.steps_of: Callable[[Job], list[float]] = lambda _: []
        self._done, self._started = 0.0, time.monotonic()

    def announce(self, trainings: int, seconds: float, notes: Sequence[str] = ()) -> None:
        """Say what is about to happen or, in a dry run, end the command with that."""
        estimate = Estimate(trainings=trainings, estimated_seconds=seconds, notes=list(notes))
        if self.dry_run:
            raise DryRun(estimate)
        console.say("\n".join([estimate.headline(), *notes]))

    @contextmanager
    def timing(self) -> Iterator[None]:
        """Time spent on measuring the machine, which says nothing of how the work is going."""
        began = time.monotonic()
        yield
        self._started += time.monotonic() - began
        if self.dry_run:  # The command itself will find the timing in the cache.
            self.began += time.monotonic() - began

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
        if not self._done:
            return seconds
        return seconds * (time.monotonic() - self._started + 3) / (self._done + 3)

    def left(self) -> str:
        return f"about {wording.duration(self.really(max(0, self.planned)) + self.closing)} left"
