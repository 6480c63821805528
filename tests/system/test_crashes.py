"""Real processes, really killed."""

import json
import random
import signal
import time
from contextlib import ExitStack
from pathlib import Path

import optuna
import pytest
import torch
from mlflow import MlflowClient
from support import (
    ROOT,
    TINY,
    all_runs,
    artifact,
    flags,
    history,
    is_gone,
    needs_posix,
    of_kind,
    started,
    wait_for,
)

import transferlab
from transferlab import InputError
from transferlab.runtime import tensorfile
from transferlab.tracking import session
from transferlab.tracking.store import Store

OPTIONS = TINY | {"freeze_epochs": 3, "epochs": 4, "min_steps": 80, "checkpoint_seconds": 0}


def logged(text):
    return lambda: text in Path("log").read_text()


def outcome(client, run_id):
    weights = tensorfile.read(artifact(client, run_id, "checkpoints/best.safetensors"))[0]
    return weights, [history(client, run_id, name) for name in ("train_loss", "val_loss", "lr")]


@pytest.mark.parametrize(
    "seed", [0, 1, 2, *(pytest.param(n, marks=pytest.mark.slow) for n in range(3, 20))]
)
def test_a_killed_run_resumes_to_the_same_weights_and_history(client, photos, seed):
    rng = random.Random(seed)
    with started(
        "transferlab", "finetune", *flags(data_root=photos, **OPTIONS), log="log"
    ) as process:
        # In the frozen phase, at the change of phase, while saving, or anywhere to the very end.
        wait_for(logged(f"epoch {[1, 3, rng.randint(1, 5), rng.randint(1, 7)][seed % 4]}/"))
        if seed % 4 == 2:
            folder = Store().work_folder
            while not any(folder.glob("*/.*.partial")) and not logged("epoch 7/")():
                pass
        else:
            time.sleep(rng.uniform(0, 0.6 if seed % 4 == 3 else 0.03))
        process.kill()
    (killed,) = all_runs(client)
    assert killed.info.status == "RUNNING"
    whole = transferlab.finetune(photos, **OPTIONS)
    assert client.get_run(killed.info.run_id).info.status == "KILLED"
    resumed = transferlab.resume(killed.info.run_id)
    assert client.get_run(killed.info.run_id).info.status == "FINISHED"
    torch.testing.assert_close(
        outcome(client, resumed.run_id), outcome(client, whole.run_id), rtol=0, atol=0
    )


@needs_posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_mlflow_run_ends_the_run_as_killed(client, photos, number, monkeypatch):
    options = TINY | {"data_root": photos, "epochs": 10_000}
    words = [word for name, value in options.items() for word in ("-P", f"{name}={value}")]
    with started(
        "mlflow", "run", ROOT, "-e", "finetune", "--env-manager", "local", *words, log="log"
    ) as launcher:
        wait_for(logged("epoch 2/"))
        (run,) = all_runs(client)
        monkeypatch.setattr(session, "_HASTE_SECONDS", 0.1)
        with pytest.raises(InputError, match="still running"):
            transferlab.resume(run.info.run_id)
        family = launcher.children(recursive=True)
        # A terminal sends Ctrl-C to the whole group.
        for process in [launcher, *(family if number == signal.SIGINT else [])]:
            process.send_signal(number)
        wait_for(lambda: all(map(is_gone, [launcher, *family])))
    wait_for(lambda: client.get_run(run.info.run_id).info.status == "KILLED", 30)
    assert logged(f"transferlab resume {run.info.run_id}")()
    assert (Store().work_folder / run.info.run_id / "state.safetensors").exists()


@needs_posix
def test_a_sweep_survives_ctrl_c_a_killed_driver_and_a_killed_worker(client, photos):
    options = flags(data_root=photos, trials=8, workers=2, finalists=0, epochs=40, study="s")

    def trials():
        return optuna.load_study(study_name="s", storage="sqlite:///optuna.db").trials

    def in_a_trial():
        begun = f"attributes.created > {int(time.time() * 1000)} and metrics.val_loss > 0"
        wait_for(lambda: client.search_runs(["0"], f"{begun} and attributes.status = 'RUNNING'"))

    with started("transferlab", "sweep", "synthetic", *options, log="log") as driver:
        in_a_trial()
        workers = driver.children()
        driver.send_signal(signal.SIGINT)
        assert driver.wait() == 130
    assert len(workers) == 2 and all(map(is_gone, workers))
    assert "RUNNING" not in {r.info.status for r in all_runs(client)} | {
        t.state.name for t in trials()
    }
    parent = of_kind(client, "sweep")[0].info.run_id

    with started("transferlab", "resume", parent, log="log") as driver:
        wait_for(lambda: any(t.state.name == "COMPLETE" for t in trials()))
        in_a_trial()
        workers = driver.children()
        driver.kill()
        wait_for(lambda: all(map(is_gone, workers)))

    with started("transferlab", "resume", parent, log="log") as driver:
        in_a_trial()
        driver.children()[0].kill()
        assert driver.wait() == 0, Path("log").read_text()
    done = [t for t in trials() if t.state.name in ("COMPLETE", "PRUNED")]
    assert sorted(t.user_attrs["slot"] for t in done) == list(range(8))
    for trial in trials():
        if trial not in done:
            assert trial.state.name == "FAIL"
            assert "slot" not in trial.user_attrs or trial.params in [t.params for t in done]
    statuses = [run.info.status for run in of_kind(client, "trial")]
    assert (statuses.count("FINISHED"), set(statuses)) == (8, {"FINISHED", "KILLED"})


def test_several_commands_at_once_in_an_empty_folder(photos, tmp_path):
    common = flags(data_root=photos, epochs=1, experiment="new")
    sweep = ["sweep", "synthetic", *common, *flags(trials=1, finalists=0)]
    commands = [
        ["finetune", *common, "--recipe", "lines"],
        [*sweep, "--seed", 1],
        [*sweep, "--seed", 2],
    ]
    with ExitStack() as stack:
        processes = [
            stack.enter_context(
                started("transferlab", *words, "--json", log=tmp_path / f"{n}.log", cwd=tmp_path)
            )
            for n, words in enumerate(commands)
        ]
        assert [p.wait() for p in processes] == [0] * 3, [
            f.read_text() for f in tmp_path.glob("*.log")
        ]
    client = MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    for log in tmp_path.glob("*.log"):
        run_id = json.loads(log.read_text().splitlines()[-1])["run_id"]
        assert client.get_run(run_id).info.status == "FINISHED"
