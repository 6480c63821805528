"""A real MLflow server, PostgreSQL and a Ray cluster, all on loopback."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from statistics import median

import optuna
import pytest
from mlflow import MlflowClient
from support import (
    TINY,
    all_runs,
    environment,
    flags,
    free_port,
    history,
    kill_tree,
    mlflow_server,
    of_kind,
    run,
    started,
    wait_for,
)

import transferlab

INITDB = shutil.which("initdb") or max(
    Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
)
PASSWORD = "s3cret-word"
RAY = {
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(),
    "RAY_USAGE_STATS_ENABLED": "0",
}


def test_a_run_outlives_its_server_and_resume_delivers_it(client, photos, tmp_path, monkeypatch):
    port, backend, log = free_port(), f"sqlite:///{tmp_path}/mlflow.db", tmp_path / "log"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    options = flags(data_root=photos, **TINY, epochs=30, min_steps=300)
    impatient = environment(TRANSFERLAB_PATIENCE_SECONDS="1")
    with ExitStack() as stack:
        with mlflow_server(tmp_path, backend, port):
            process = stack.enter_context(
                started("transferlab", "finetune", *options, "--json", log=log, env=impatient)
            )
            wait_for(lambda: "epoch 5/" in log.read_text())
        assert process.wait() == 0, log.read_text()
    assert "your pictures will go to" in log.read_text()
    result = json.loads(log.read_text().splitlines()[-1])
    assert not result["delivered"] and f"transferlab resume {result['run_id']}" in log.read_text()
    with mlflow_server(tmp_path, backend, port):
        assert transferlab.resume(result["run_id"]).delivered
        assert transferlab.load(result["model_uri"]).classes == ("blue", "green", "red")
    assert [step for step, _ in history(client, result["run_id"], "val_loss")] == list(range(1, 31))
    assert client.get_run(result["run_id"]).info.status == "FINISHED"


@pytest.mark.slow
def test_a_minutes_outage_loses_and_doubles_nothing(client, photos, tmp_path):
    port, backend, log = free_port(), f"sqlite:///{tmp_path}/mlflow.db", tmp_path / "log"
    env = environment(
        MLFLOW_TRACKING_URI=f"http://127.0.0.1:{port}", TRANSFERLAB_PATIENCE_SECONDS="600"
    )
    options = flags(data_root=photos, **TINY, epochs=300, min_steps=12_000)
    with ExitStack() as stack:
        with mlflow_server(tmp_path, backend, port):
            process = stack.enter_context(
                started("transferlab", "finetune", *options, log=log, env=env)
            )
            wait_for(lambda: "epoch 20/" in log.read_text())
        stopped = time.time() * 1000
        time.sleep(60)
        with mlflow_server(tmp_path, backend, port):
            assert process.wait() == 0, log.read_text()
    points = client.get_metric_history(all_runs(client)[0].info.run_id, "val_loss")
    assert sorted(point.step for point in points) == list(range(1, 301))
    before = sorted(p.timestamp for p in points if p.timestamp < stopped)
    during = sorted(p.timestamp for p in points if stopped <= p.timestamp < stopped + 60_000)
    assert during
    for name, times in (("before", before), ("during", during)):
        print(f"{name}: {median(b - a for a, b in pairwise(times))} ms an epoch")


@contextmanager
def postgres():
    owner = {"user": "postgres"} if os.geteuid() == 0 else {}  # PostgreSQL refuses to run as root.
    port, programs = free_port(), Path(INITDB).resolve().parent
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if owner:
            shutil.chown(folder, **owner)

        def call(program, *words):
            env = os.environ | {"PGPASSWORD": PASSWORD, "PGDATA": f"{folder}/data"}
            subprocess.run([programs / program, *words], check=True, cwd=folder, env=env, **owner)

        call(
            "initdb", "-U", "lab", "-A", "scram-sha-256", "--pwfile", "password", "-E", "UTF8", "-N"
        )
        call("pg_ctl", "start", "-l", "log", "-o", f"-F -h 127.0.0.1 -p {port} -k {folder}")
        try:
            for name in ("mlflow", "optuna"):
                call("createdb", "-h", "127.0.0.1", "-p", str(port), "-U", "lab", name)
            yield f"postgresql+psycopg2://lab:{PASSWORD}@127.0.0.1:{port}"
        finally:
            call("pg_ctl", "stop", "-m", "immediate")


@contextmanager
def ray_node(folder, name, *words):
    """With a cache of its own, as a node on another machine would have."""
    env = environment(
        XDG_CACHE_HOME=str(folder / name),
        **RAY,
    )
    words += (
        "--block",
        "--num-cpus=1",
        "--node-ip-address=127.0.0.1",
        "--object-store-memory=200000000",
    )
    log = folder / f"{name}.log"
    with started("ray", "start", *words, log=log, env=env) as process:
        wait_for(lambda: "Ray runtime started" in log.read_text() or process.poll())
        assert not process.poll(), log.read_text()
        yield process


@pytest.mark.skipif(sys.platform != "linux", reason="Ray has several nodes only on Linux")
@pytest.mark.skipif(not (INITDB and find_spec("ray")), reason="needs PostgreSQL and Ray")
def test_a_team_sweep_on_ray_survives_the_loss_of_a_node(photos, tmp_path):
    address, log = f"127.0.0.1:{free_port()}", tmp_path / "log"
    with (
        tempfile.TemporaryDirectory(prefix="ray") as short,
        postgres() as database,
        mlflow_server(tmp_path, f"{database}/mlflow", free_port()) as server,
        ray_node(
            tmp_path,
            "head",
            "--head",
            f"--port={address.partition(':')[2]}",
            "--include-dashboard=false",
            f"--temp-dir={short}",
        ),
        ray_node(tmp_path, "other", f"--address={address}") as other,
    ):
        env = environment(
            MLFLOW_TRACKING_URI=server.replace("//", f"//me:{PASSWORD}@"),
            **RAY,
        )
        options = flags(data_root=photos, ray=address, storage=f"{database}/optuna", study="team")
        options += flags(trials=6, epochs=30, finalists=1, confirm_seeds=2, save_dir="out")
        with started(
            "transferlab", "sweep", "synthetic", *options, log=log, env=env, cwd=tmp_path
        ) as driver:
            wait_for(
                lambda: (
                    all(any((tmp_path / n).rglob("pixels.npy")) for n in ("head", "other"))
                    or driver.poll()
                )
            )
            kill_tree(other)
            assert driver.wait(300) == 0, log.read_text()
        client = MlflowClient(server)
        trials = optuna.load_study(study_name="team", storage=f"{database}/optuna").trials
        assert [trial.state.name in ("COMPLETE", "PRUNED") for trial in trials] == [True] * 6
        assert "starts again" in log.read_text()
        assert [each.info.status for each in of_kind(client, "trial")].count("FINISHED") == 6
        assert "RUNNING" not in {each.info.status for each in all_runs(client)}
        parent = of_kind(client, "sweep")[0].info.run_id
        run("transferlab", "predict", parent, photos / "val", env=env)
        seen = [log.read_text(), *(str(each.to_dictionary()) for each in all_runs(client))]
        seen += [
            f.read_text(errors="ignore") for f in (tmp_path / "served").rglob("*") if f.is_file()
        ]
        assert not any(PASSWORD in text for text in seen)


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("ray"), reason="needs Ray")
def test_a_ray_worker_that_asked_for_no_gpu_sees_none(tmp_path):
    port = free_port()
    script = f"""
import os, ray
from transferlab.workers import cluster
with cluster.connect("127.0.0.1:{port}", 1, 1, 0) as (handle,):
    handle.open().result()
    print(ray.get(handle._actor.__ray_call__.remote(lambda _: os.environ["CUDA_VISIBLE_DEVICES"])))
"""
    head = "--head", f"--port={port}", "--include-dashboard=false"
    with (
        tempfile.TemporaryDirectory(prefix="ray") as short,
        ray_node(tmp_path, "head", *head, f"--temp-dir={short}"),
    ):
        assert run(sys.executable, "-c", script, env=environment(**RAY)).stdout.split() == ["-1"]
