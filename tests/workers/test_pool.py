from types import SimpleNamespace

import pytest

from transferlab.workers.handles import InProcess
from transferlab.workers.pool import ATTEMPTS, Pool
from transferlab.workers.worker import Worker, WorkerDied


@pytest.mark.parametrize(
    ("error", "attempts", "said"),
    [(WorkerDied("Lost."), ATTEMPTS, "last of 3"), (MemoryError(), 1, "Out of memory")],
)
def test_only_a_lost_worker_is_tried_again_and_not_for_ever(monkeypatch, error, attempts, said):
    def advance(_):
        raise error

    def steps(job):
        begun.append(job.key)
        yield ("advance",)

    monkeypatch.setattr(Worker, "advance", advance)
    begun, jobs = [], [SimpleNamespace(key=key) for key in "ab"]
    failures = [failure for _, failure in Pool([InProcess()]).run(iter(jobs), steps)]
    assert [begun.count(key) for key in "ab"] == [attempts] * 2
    assert [said in str(failure) for failure in failures] == [True, True]
