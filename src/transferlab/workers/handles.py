"""Handles on workers on this machine: in this process, or each in one of its own."""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

import torch

from transferlab.host.process import OWN_GROUP
from transferlab.workers.worker import Worker, WorkerDied


class WorkerHandle(Protocol):
    """The driver's way to one worker, wherever that runs."""

    shares_disk: bool

    def open(self) -> Future[Any]:
        """Start a worker, in place of any earlier one. Done once it can take a job."""

    def call(self, method: str, *arguments: object) -> Future[Any]:
        """Run one of `Worker`'s methods. Fails with WorkerDied if the worker is lost."""

    def close(self) -> None: ...


class InProcess:
    """A worker in the driver's own thread."""

    shares_disk = True

    def open(self) -> Future[Any]:
        self._worker = Worker()
        future: Future[Any] = Future()
        future.set_result(None)
        return future

    def call(self, method: str, *arguments: object) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(self._worker.call(method, *arguments))
        except Exception as error:
            future.set_exception(error)
        return future

    def close(self) -> None:
        if worker := vars(self).pop("_worker", None):
            worker.release(finished=False)


class LocalProcess:
    """Not multiprocessing: that would run a user's script again in every worker."""

    shares_disk = True

    def __init__(self, environment: dict[str, str]) -> None:
        self._environment = environment
        self._thread = ThreadPoolExecutor(1)
        self._process: subprocess.Popen[bytes] | None = None

    def open(self) -> Future[Any]:
        self._stop()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "transferlab.workers.subprocess_main", str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self._environment,
            **OWN_GROUP,  # Ctrl-C is for the driver, which then stops its workers.
        )
        return self._thread.submit(self._exchange, self._process, None)

    def call(self, method: str, *arguments: object) -> Future[Any]:
        return self._thread.submit(self._exchange, self._process, (method, *arguments))

    @staticmethod
    def _exchange(process: Any, request: object) -> Any:
        try:
            if request:
                pickle.dump(request, process.stdin)
                process.stdin.flush()
            answer = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise WorkerDied(f"A worker ended with status {process.wait()}.") from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _stop(self) -> None:
        if self._process:
            with suppress(OSError), self._process:  # Windows has no BrokenPipeError for this.
                self._process.kill()

    def close(self) -> None:
        self._stop()
        self._thread.shutdown()


def _environments(workers: int) -> Iterator[dict[str, str]]:
    inherited = {name: value for name, value in os.environ.items() if name != "MLFLOW_RUN_ID"}
    paths = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")]
    inherited["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    inherited.setdefault("OMP_NUM_THREADS", str(max(1, torch.get_num_threads() // workers)))
    gpus = [str(index) for index in range(torch.cuda.device_count())]
    if gpus and "CUDA_VISIBLE_DEVICES" in inherited:
        gpus = inherited["CUDA_VISIBLE_DEVICES"].split(",")
    for index in range(workers):
        yield inherited | ({"CUDA_VISIBLE_DEVICES": gpus[index % len(gpus)]} if gpus else {})


@contextmanager
def local(workers: int) -> Iterator[list[WorkerHandle]]:
    handles: Iterable[WorkerHandle] = map(LocalProcess, _environments(workers))
    if workers == 1:
        handles = [InProcess()]
    with ExitStack() as stack:
        yield [stack.enter_context(closing(handle)) for handle in handles]
