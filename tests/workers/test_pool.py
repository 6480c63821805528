import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from support import wait_for

from transferlab.runtime.errors import TrainingFailed, TransferlabError
from transferlab.workers.handles import InProcess, local
from transferlab.workers.pool import ATTEMPTS, Pool
from transferlab.workers.worker import Worker, WorkerDied


def failing(monkeypatch, error):
    """Two jobs whose worker raises this error: the pool's results, and the jobs that it began."""

    def advance(_):
        raise error

    def steps(job):
        begun.append(job.key)
        yield ("advance",)

    monkeypatch.setattr(Worker, "advance", advance)
    begun, jobs = [], [SimpleNamespace(key=key, name=key) for key in "ab"]
    return Pool([InProcess()]).run(iter(jobs), steps), begun


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        torch.OutOfMemoryError("CUDA out of memory."),
        RuntimeError("CUDA error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
    ],
)
def test_a_job_that_lacks_memory_fails_alone_and_once(monkeypatch, error):
    ended, begun = failing(monkeypatch, error)
    assert ["Out of memory" in str(failure) for _, failure in ended] == [True, True]
    assert begun == ["a", "b"]


@pytest.mark.parametrize(
    ("error", "attempts", "said"),
    [
        (WorkerDied("Lost."), ATTEMPTS, "last of 3"),
        (RuntimeError("CUDA error: an illegal memory access was encountered"), 1, "GPU failed"),
    ],
)
def test_a_fault_of_the_machine_is_no_jobs_failure(monkeypatch, error, attempts, said):
    ended, begun = failing(monkeypatch, error)
    with pytest.raises(TransferlabError, match=said) as raised:
        next(ended)
    assert not isinstance(raised.value, TrainingFailed)
    assert begun == ["a"] * attempts


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_thread_but_the_main_one_waits_on_a_workers_input():
    """On Windows, one that did would hang the import of NumPy."""
    with local(2) as (handle, _):
        handle.open().result()
        pid = handle._process.pid

        def reading():
            waits = {t.name: (t / "wchan").read_text() for t in Path(f"/proc/{pid}/task").iterdir()}
            return [thread for thread, place in waits.items() if "pipe" in place]

        assert wait_for(reading, 20) == [str(pid)]
