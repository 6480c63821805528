"""Workers on a Ray cluster. No file system is shared."""

import logging
import threading
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import ray
import torch

from transferlab.data import cache, cache_leases
from transferlab.host import process
from transferlab.runtime.errors import InputError, first_line
from transferlab.training.job import Job
from transferlab.workers.handles import WorkerHandle
from transferlab.workers.worker import Worker, WorkerDied

_PIECE_BYTES = 64 * 2**20


class _Actor(Worker):
    def __init__(self, cpus: float) -> None:
        super().__init__()
        self._for_life = ExitStack()
        self._for_life.enter_context(cache_leases.holding())
        process.keep_freed_memory()
        torch.set_num_threads(max(1, int(cpus)))

    def node(self) -> str:
        return str(ray.get_runtime_context().get_node_id())

    def has(self, key: str) -> bool:
        cache_leases.take(key)
        return cache.is_sound(key)

    def receive(self, key: str, pieces: list[tuple[str, Any]]) -> None:
        def fill(folder: Path) -> None:
            for name, piece in pieces:
                with (folder / name).open("ab") as file:
                    file.write(ray.get(piece))

        cache.ensure(key, fill)


def _pieces(key: str) -> Iterator[tuple[str, Any]]:
    for path in cache.path(key).iterdir():
        with path.open("rb") as file:
            while piece := file.read(_PIECE_BYTES):
                yield path.name, ray.put(piece)


class RayActor:
    """A handle that first sends a job's images and weights to the worker's node."""

    shares_disk = False

    def __init__(self, cpus: float, gpus: float, sending: dict[str, threading.Lock]) -> None:
        self._cpus, self._gpus, self._sending = cpus, gpus, sending
        self._thread = ThreadPoolExecutor(1)
        self._actor: Any = None
        self._node = ""

    def open(self) -> Future[Any]:
        if self._actor:
            ray.kill(self._actor)
        actor: Any = ray.remote(num_cpus=self._cpus, num_gpus=self._gpus)(_Actor)
        # Ray hides no GPU from an actor that has asked for none.
        hidden = {} if self._gpus else {"env_vars": {"CUDA_VISIBLE_DEVICES": "-1"}}
        placed = actor.options(scheduling_strategy="SPREAD", runtime_env=hidden)
        self._actor = placed.remote(self._cpus)
        # This waits for as long as the cluster has no room, while the other workers go on.
        return self._thread.submit(lambda: setattr(self, "_node", self._ask("node")))

    def call(self, method: str, *arguments: object) -> Future[Any]:
        return self._thread.submit(self._call, method, *arguments)

    def _call(self, method: str, *arguments: object) -> Any:
        if arguments and isinstance(job := arguments[0], Job):
            with self._sending[self._node]:
                for key in job.cache_keys:
                    if not self._ask("has", key):
                        self._ask("receive", key, list(_pieces(key)))
        return self._ask(method, *arguments)

    def _ask(self, method: str, *arguments: object) -> Any:
        try:
            return ray.get(self._actor.call.remote(method, *arguments))
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except ray.exceptions.RayError as error:
            raise WorkerDied(f"A Ray worker was lost: {first_line(error)}") from None

    def close(self) -> None:
        if self._actor:
            ray.kill(self._actor)
        self._thread.shutdown()


@contextmanager
def connect(
    address: str, workers: int | None, cpus: float, gpus: float | None
) -> Iterator[list[WorkerHandle]]:
    """As many workers as were asked for, or else as the cluster has room for."""
    try:
        ray.init(
            address,
            runtime_env={"py_modules": [str(Path(__file__).parents[1])]},
            logging_level=logging.ERROR,
            log_to_driver=False,
        )
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(f"Cannot reach Ray at {address}: {first_line(error)}") from error
    with ExitStack() as stack:
        stack.callback(ray.shutdown)
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if gpus is None:
            gpus = float(any(node.get("GPU") for node in nodes))
        needs = {name: share for name, share in {"CPU": cpus, "GPU": gpus}.items() if share}
        room = sum(int(min(n.get(name, 0) / share for name, share in needs.items())) for n in nodes)
        if not room and not workers:
            raise InputError(
                f"No node at {address} has {cpus:g} CPUs and {gpus:g} GPUs for a trial."
            )
        sending: dict[str, threading.Lock] = defaultdict(threading.Lock)
        handles = (RayActor(cpus, gpus, sending) for _ in range(workers or room))
        yield [stack.enter_context(closing(handle)) for handle in handles]
