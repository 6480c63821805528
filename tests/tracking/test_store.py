"""Stores that were moved, tidied, grown large, or named in unusual ways."""

import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import mlflow.cli
import pytest
from click.testing import CliRunner
from mlflow import MlflowClient
from support import TINY, all_runs, environment, flags, interrupted_after, of_kind, run

import transferlab
from transferlab import InputError
from transferlab.studies.sweep.storage import storage_url
from transferlab.tracking import store as store_module
from transferlab.tracking.store import TEST_DIGEST, Store

QUICK = {"recipe": "lines", "epochs": 2}


@pytest.mark.skipif(sys.platform == "win32", reason="it cannot rename a folder that is in use")
def test_a_project_can_be_copied_and_renamed(photos, tmp_path, monkeypatch):
    first, copy, renamed = (tmp_path / name for name in ("first é", "copy", "renamed %20"))
    shutil.copytree(photos, first / "photos")
    monkeypatch.chdir(first)
    done = transferlab.finetune("photos", **QUICK, experiment="named", register="colours")
    expected = transferlab.predict(done.run_id, photos / "val")
    scored = transferlab.evaluate(done.run_id)
    with interrupted_after(epoch=1):
        transferlab.finetune("photos", **QUICK)
    (killed,) = (r.info.run_id for r in all_runs(Store().client) if r.info.status == "KILLED")

    shutil.copytree(first, copy)
    monkeypatch.chdir(copy)
    files = sorted(first.rglob("*"))
    transferlab.evaluate(done.run_id, experiment="named")
    assert sorted(first.rglob("*")) == files

    first.rename(renamed)
    for folder in (copy, renamed):
        monkeypatch.chdir(folder)
        for reference in ("models:/colours/1", done.run_id, done.model_uri):
            assert transferlab.predict(reference, photos / "val") == expected
    assert transferlab.evaluate(done.run_id).loss == scored.loss
    # In a new process, as MLflow remembers where a run's artifacts are.
    run("transferlab", "resume", killed)
    assert transferlab.load(killed).classes == ("blue", "green", "red")
    assert not first.exists()


def test_artifacts_that_are_elsewhere_on_purpose_stay_there(client, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("disk") / "mlruns" / "big"
    made = client.create_run(client.create_experiment("big", elsewhere.as_uri())).info
    client.log_text(made.run_id, "kept", "note.txt")
    assert Store().read(Store().run(made.run_id), "note.txt") == "kept"
    assert client.get_experiment(made.experiment_id).artifact_location == elsewhere.as_uri()


def test_a_deleted_experiment_is_named_with_a_remedy_that_works(client, photos, monkeypatch):
    client.delete_experiment(client.create_experiment("old"))
    with pytest.raises(InputError, match=r"(?s)'old' is deleted.*--experiment\.") as raised:
        transferlab.finetune(photos, **QUICK, experiment="old")
    words = str(raised.value).splitlines()[0].partition("mlflow ")[2].split()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Store().uri)
    assert CliRunner().invoke(mlflow.cli.cli, words).exit_code == 0
    assert transferlab.finetune(photos, **QUICK, experiment="old").delivered


def test_a_sweep_whose_runs_were_deleted_says_so(client, photos):
    options = {"data_root": photos, "epochs": 1, "trials": 1, "finalists": 0}
    result = transferlab.sweep("synthetic", **options)
    for run_id in (result.run_id, result.best.run_id):
        client.delete_run(run_id)
        with pytest.raises(InputError, match=rf"(?s)restore --run-id {run_id}.*--study"):
            transferlab.sweep("synthetic", **options)
        client.restore_run(run_id)
    client.delete_run(result.best.run_id)
    with pytest.raises(InputError, match="trials are deleted"):
        transferlab.sweep("synthetic", **options | {"finalists": 1})


def test_scorings_are_counted_in_over_a_thousand_experiments(client):
    with closing(sqlite3.connect("mlflow.db")) as database, database:
        database.executemany(
            "INSERT INTO experiments (name, artifact_location, lifecycle_stage, creation_time) "
            "VALUES (?, 's3://unused', 'active', ?)",
            [(f"experiment {n}", n) for n in range(1100)],
        )
    for experiment in ("0", "1", "550", "1100"):
        client.create_run(experiment, tags={TEST_DIGEST: "abc"})
    assert Store().scorings("abc") == 4


def test_a_urls_query_is_kept(client, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db?timeout=30")
    store, folder = Store(), tmp_path.as_posix()
    assert store.uri == f"sqlite:///{folder}/mlflow.db?timeout=30"
    assert store.client.get_experiment("0")
    assert storage_url("sqlite:///o.db?timeout=9", store) == f"sqlite:///{folder}/o.db?timeout=9"


def test_what_databricks_lacks_is_not_assumed(client, photos, monkeypatch):
    """It has no experiment 0, and Unity Catalog searches versions by name alone."""
    search = MlflowClient.search_model_versions

    def by_name(self, query, **options):
        if not query.startswith("name = "):
            raise mlflow.MlflowException.invalid_parameter_value("Only name is supported.")
        return search(self, query, **options)

    monkeypatch.setattr(MlflowClient, "search_model_versions", by_name)
    monkeypatch.setattr(store_module, "default_experiment", lambda: None)
    with pytest.raises(InputError, match="no default experiment"):
        transferlab.finetune(photos, **QUICK)
    result = transferlab.finetune(photos, **QUICK, experiment="mine", register="Ann's")
    Store().share_results(Store().run(result.run_id), None, "Ann's")
    assert len(client.search_model_versions('name = "Ann\'s"')) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_data_folder_whose_name_is_not_utf8(client, photos):
    root = shutil.copytree(photos, Path(os.fsdecode(b"donn\xe9es")))
    result = transferlab.finetune(root, **QUICK)
    assert result.delivered
    assert client.get_run(result.run_id).data.params["config.data_root"].endswith(r"donn\xe9es")
    assert transferlab.evaluate(result.run_id).count == 18
    options = {"data_root": root, "epochs": 1, "trials": 1, "finalists": 0}
    assert transferlab.sweep("synthetic", **options).delivered


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no ASCII locale")
def test_a_data_folder_whose_name_is_beyond_the_locale(client, photos):
    shutil.copytree(photos, "données")
    env = environment(LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    options = flags(data_root="données", **TINY, epochs=1)
    assert json.loads(run("transferlab", "finetune", *options, "--json", env=env).stdout)[
        "delivered"
    ]
    (stored,) = of_kind(client, "finetune")
    assert stored.data.params["config.data_root"].endswith("données")
