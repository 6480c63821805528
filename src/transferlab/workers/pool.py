"""Driving many trainings over a few workers, from one thread."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any, TypeVar

from transferlab import console
from transferlab.runtime.errors import TrainingFailed, TransferlabError
from transferlab.workers.handles import WorkerHandle
from transferlab.workers.worker import WorkerDied

T = TypeVar("T")
# Yields a Worker method's name and arguments, and is sent its answer or thrown its error.
Steps = Generator[tuple[Any, ...], Any, T]
ATTEMPTS = 3


def _fail(error: TransferlabError) -> None:
    raise error


@dataclass
class Work:
    steps: Callable[[], Steps[None]]  # Called anew for each attempt.
    failed: Callable[[TransferlabError], None] = _fail
    attempts: int = 0


class Pool:
    def __init__(self, homes: list[WorkerHandle]) -> None:
        self.size = len(homes)
        self._idle: deque[WorkerHandle] = deque()
        self._opening = {home.open(): (home, 1) for home in homes}
        self._busy: dict[Future[Any], tuple[WorkerHandle, Work, Steps[None]]] = {}
        self._again: deque[Work] = deque()

    def run(self, works: Iterator[Work]) -> None:
        """Do all the work. The next is asked for only once a worker is free for it."""
        more = True
        while more or self._busy or self._again:
            while self._idle and (more or self._again):
                work = self._again.popleft() if self._again else next(works, None)
                if work is None:
                    more = False
                else:
                    work.attempts += 1
                    self._step(self._idle.popleft(), work, work.steps(), None)
            if not (more or self._busy or self._again):
                break
            for future in wait([*self._opening, *self._busy], 1, FIRST_COMPLETED).done:
                if future in self._opening:
                    self._opened(future)
                else:
                    self._step(*self._busy.pop(future), future)

    def _opened(self, future: Future[Any]) -> None:
        home, tries = self._opening.pop(future)
        if isinstance(future.exception(), WorkerDied) and tries < ATTEMPTS:
            self._opening[home.open()] = (home, tries + 1)
        else:
            future.result()
            self._idle.append(home)

    def _step(
        self, home: WorkerHandle, work: Work, steps: Steps[None], answer: Future[Any] | None
    ) -> None:
        try:
            if answer and (problem := answer.exception()):
                call = steps.throw(problem)
            else:
                call = steps.send(answer.result() if answer else None)
        except StopIteration:
            self._idle.append(home)
        except TrainingFailed as error:
            self._idle.append(home)
            work.failed(error)
        except WorkerDied as error:
            self._opening[home.open()] = (home, 1)
            if work.attempts < ATTEMPTS:
                console.say(f"{error} Its training starts again.")
                self._again.append(work)
            else:
                work.failed(WorkerDied(f"{error} That was the last of {ATTEMPTS} attempts."))
        else:
            self._busy[home.call(*call)] = (home, work, steps)
