import errno
import os
import shutil

import pytest
from mlflow import MlflowClient
from support import TINY, all_runs, history, interrupted_after, of_kind

import transferlab
from transferlab import InputError, TransferlabError
from transferlab.config import RunOptions
from transferlab.results import Tracked
from transferlab.runtime import tensorfile
from transferlab.tracking.session import Invocation, RunTarget, dead_runs, record
from transferlab.tracking.store import Store


def recording():
    return record(RunTarget(Store()), "name", Invocation("predict", {}), RunOptions())


def test_answers_lost_on_the_way_back_double_nothing(client, photos, monkeypatch):
    def flaky(name):
        real, calls = getattr(MlflowClient, name), []

        def call(*arguments, **options):
            answer = real(*arguments, **options)
            calls.append(None)
            if len(calls) == (2 if name == "create_run" else 1):
                raise ConnectionError("the answer was lost")
            return answer

        monkeypatch.setattr(MlflowClient, name, call)

    for name in ("create_run", "log_batch", "log_inputs", "log_outputs", "create_model_version"):
        flaky(name)
    options = {"data_root": photos, "epochs": 2, "trials": 1, "finalists": 0, "register": "once"}
    result = transferlab.sweep("synthetic", **options)
    assert len(all_runs(client)) == 2
    assert len(history(client, result.trials[0].run_id, "val_loss")) == 2
    assert len(client.search_logged_models(["0"])) == len(client.search_model_versions()) == 1


def test_a_refused_record_is_kept_and_stops_no_other(client):
    with pytest.raises(TransferlabError, match="refused part"), recording() as held:
        held.run.child("a", "arm", {}).log({"no @ allowed": 1})
        held.run.log({"fine": 1})
        held.finish(Tracked(run_id=held.run_id))
    assert client.get_run(held.run_id).data.metrics == {"fine": 1}
    assert (held.folder / "outbox.db").exists()


def test_live_runs_and_other_peoples_are_left_alone(client):
    foreign = client.create_run("0", tags={"transferlab.kind": "finetune"}).info.run_id
    with recording() as held:
        assert list(dead_runs(Store())) == []
        held.settle()
        assert {run.info.status for run in all_runs(client)} == {"RUNNING"}
        held.finish(Tracked(run_id=held.run_id))
    assert not held.folder.exists()
    with pytest.raises(InputError, match="nothing to resume"):
        transferlab.resume(foreign)


@pytest.mark.parametrize("away", [False, True])
def test_an_interruption_during_delivery_says_that_the_work_is_done(
    client, monkeypatch, capsys, away
):
    def interrupted(*_):
        raise KeyboardInterrupt

    def unreachable(*_, **__):
        raise ConnectionError("away")

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt), recording() as held:
        patch.setenv("TRANSFERLAB_PATIENCE_SECONDS", "0")
        patch.setattr(held, "deliver", interrupted)
        if away:
            patch.setattr(MlflowClient, "log_artifacts", unreachable)
        held.finish(Tracked(run_id=held.run_id))
    said = capsys.readouterr().err.splitlines()[-1]
    assert said.startswith("The work was done") and said.endswith(f"resume {held.run_id}")
    status = client.get_run(held.run_id).info.status
    assert ("all in MLflow" in said) == (status == "FINISHED") != away
    assert transferlab.resume(held.run_id).run_id == held.run_id
    assert client.get_run(held.run_id).info.status == "FINISHED"


def test_an_interruption_saves_and_resume_wants_the_same_data(client, photos, tmp_path):
    root = shutil.copytree(photos, tmp_path / "photos")
    with interrupted_after(epoch=2):
        transferlab.finetune(root, **TINY, epochs=3)
    (run,) = all_runs(client)
    assert run.info.status == "KILLED"
    (root / "val/red/1-2-0.png").rename("aside.png")
    with pytest.raises(InputError, match="data has changed"):
        transferlab.resume(run.info.run_id)
    os.rename("aside.png", root / "val/red/1-2-0.png")
    transferlab.resume(run.info.run_id)
    assert [step for step, _ in history(client, run.info.run_id, "val_loss")] == [1, 2, 3]
    assert not (Store().work_folder / run.info.run_id).exists()


def test_a_full_disk_leaves_the_last_state_whole(client, photos, monkeypatch):
    fsync = os.fsync

    def full_once_saved(descriptor):
        if list(Store().work_folder.glob("*/state.safetensors")):
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", full_once_saved)
        transferlab.finetune(photos, **TINY, epochs=4, checkpoint_seconds=0)
    (run,) = of_kind(client, "finetune")
    assert run.info.status == "FAILED"
    state = tensorfile.read(Store().work_folder / run.info.run_id / "state.safetensors")
    assert len(state[1]["history"]) == 1
    assert transferlab.resume(run.info.run_id).run_id == run.info.run_id
