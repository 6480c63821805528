"""Driving many trainings over a few workers, from one thread."""

from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from transferlab.runtime.errors import TrainingFailed, TransferlabError
from transferlab.text import console
from transferlab.training.job import Job, TrainingResult
from transferlab.workers.handles import WorkerHandle
from transferlab.workers.worker import WorkerDied

# Yields a Worker method's name and arguments, and is sent its answer or thrown its error.
Steps = Generator[tuple[Any, ...], Any, TrainingResult]
Ended = tuple[Job, TrainingResult | TransferlabError]
ATTEMPTS = 3


class Pool:
    """Gives each job to a free worker, and replaces the workers that die."""

    def __init__(self, handles: list[WorkerHandle]) -> None:
        self._idle: deque[WorkerHandle] = deque()
        self._opening = {handle.open(): (handle, 1) for handle in handles}
        self._busy: dict[Future[Any], tuple[WorkerHandle, Job, Steps]] = {}
        self._again: deque[Job] = deque()
        self._deaths: Counter[str] = Counter()

    def run(self, jobs: Iterator[Job | None], steps: Callable[[Job], Steps]) -> Iterator[Ended]:
        """Each job with its result or its failure, as it ends.

        The next job is asked for only once a worker is free. None means none until another ends.
        """
        more = True
        while more or self._busy or self._again:
            while self._idle and (more or self._again):
                try:
                    job = self._again.popleft() if self._again else next(jobs)
                except StopIteration:
                    more, job = False, None
                if job is None:
                    break
                yield from self._step(self._idle.popleft(), job, steps(job), None)
            if not (more or self._busy or self._again):
                break
            for future in wait([*self._opening, *self._busy], 1, FIRST_COMPLETED).done:
                if future in self._opening:
                    self._opened(future)
                else:
                    yield from self._step(*self._busy.pop(future), future)

    def _opened(self, future: Future[Any]) -> None:
        handle, tries = self._opening.pop(future)
        if isinstance(future.exception(), WorkerDied) and tries < ATTEMPTS:
            self._opening[handle.open()] = (handle, tries + 1)
        else:
            future.result()
            self._idle.append(handle)

    def _step(
        self, handle: WorkerHandle, job: Job, steps: Steps, answer: Future[Any] | None
    ) -> list[Ended]:
        """Pass on a worker's answer, and make the next call. Returns the job if it has ended."""
        try:
            if answer and (problem := answer.exception()):
                call = steps.throw(problem)
            else:
                call = steps.send(answer.result() if answer else None)
        except (StopIteration, TrainingFailed) as end:
            self._idle.append(handle)
            return [(job, end.value if isinstance(end, StopIteration) else end)]
        except WorkerDied as error:
            self._opening[handle.open()] = (handle, 1)
            self._deaths[job.key] += 1
            if self._deaths[job.key] == ATTEMPTS:
                # Not the job's failure, which would spend a trial on a fault of the machine.
                raise WorkerDied(
                    f"{error} That was the last of {ATTEMPTS} attempts at {job.name}. If the "
                    "machine is short of memory, lower --workers, --batch-size or --img-size."
                ) from None
            console.say(f"{error} Its training starts again.")
            self._again.append(job)
        else:
            self._busy[handle.call(*call)] = (handle, job, steps)
        return []
