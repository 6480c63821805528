import pytest

from transferlab.workers.handles import InProcess
from transferlab.workers.pool import ATTEMPTS, Pool, Work
from transferlab.workers.worker import Worker, WorkerDied


@pytest.mark.parametrize(
    ("error", "attempts", "said"),
    [(WorkerDied("Lost."), ATTEMPTS, "last of 3"), (MemoryError(), 1, "Out of memory")],
)
def test_only_a_lost_worker_is_tried_again_and_not_for_ever(monkeypatch, error, attempts, said):
    def advance(_):
        raise error

    def steps():
        yield ("advance",)

    monkeypatch.setattr(Worker, "advance", advance)
    failures = []
    works = [Work(steps, failures.append) for _ in range(2)]
    Pool([InProcess()]).run(iter(works))
    assert [work.attempts for work in works] == [attempts] * 2
    assert [said in str(failure) for failure in failures] == [True, True]
