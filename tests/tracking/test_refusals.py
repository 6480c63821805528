"""Outages and refusals, from a real server with accounts, a proxy, an S3 store and SQLite."""

import errno
import http.client
import shutil
import sqlite3
import sys
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import boto3
import mlflow.server.auth
import pytest
import sqlalchemy
from mlflow import MlflowClient
from mlflow.server.auth.client import AuthServiceClient
from moto.server import ThreadedMotoServer
from support import TINY, all_runs, artifact, free_port, history, mlflow_server, of_kind

import transferlab
from transferlab import InputError, TransferlabError
from transferlab.config import RunOptions
from transferlab.host.process import borrowed
from transferlab.results import Tracked
from transferlab.tracking import outbox, store_errors
from transferlab.tracking.session import Invocation, RunTarget, record
from transferlab.tracking.store import Store

PASSWORD = "a-long-test-password"


def recording(**options):
    return record(RunTarget(Store()), "name", Invocation("predict", {}), RunOptions(**options))


def put(run, name, text):
    with run.artifacts() as folder:
        (folder / name).write_text(text)


@pytest.fixture(scope="module")
def server(empty_store, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("server"), free_port()
    shutil.copyfile(empty_store, folder / "mlflow.db")
    stock = Path(mlflow.server.auth.__file__).with_name("basic_auth.ini").read_text()
    (folder / "auth.ini").write_text(f"{stock}\nauth_cache_ttl_seconds = 600\n")
    with mlflow_server(
        *(folder, f"sqlite:///{folder}/mlflow.db", port, "--app-name", "basic-auth"),
        MLFLOW_AUTH_CONFIG_PATH=str(folder / "auth.ini"),
        MLFLOW_AUTH_ADMIN_PASSWORD=PASSWORD,
        MLFLOW_FLASK_SERVER_SECRET_KEY=PASSWORD,
    ):
        yield port


@pytest.fixture
def team(server, monkeypatch, tmp_path):
    """The server's client, as its administrator, with a new experiment chosen."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server}")
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "admin")
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", MlflowClient().create_experiment(uuid.uuid4().hex))
    return MlflowClient()


@contextmanager
def proxy(port, refuse):
    """Passes requests on to a port, unless `refuse` gives a status for the size of their body."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, content = refuse(len(body)), b"<html>No.</html>"
            if not status:
                behind = http.client.HTTPConnection("127.0.0.1", port)
                behind.request(self.command, self.path, body, dict(self.headers))
                with behind.getresponse() as response:
                    status, content = response.status, response.read()
                behind.close()
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as front:
        threading.Thread(target=front.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{front.server_port}"
        finally:
            front.shutdown()


@pytest.mark.parametrize("status", [400, 401, 403, 404, 413, 422, 408, 429, 500, 502, 503, 507])
def test_only_some_statuses_mean_away(status, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with proxy(0, lambda _: status) as url, pytest.raises(mlflow.MlflowException) as raised:
        MlflowClient(url).get_experiment("0")
    assert store_errors.is_outage(raised.value) == (status in (408, 429) or status >= 500)


def test_a_refused_upload_fails_the_command_and_resume_delivers_it(
    team, server, photos, monkeypatch, capsys
):
    limit = 200_000
    with proxy(server, lambda size: size > limit and 413) as url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        with pytest.raises(TransferlabError, match=r"(?s)413.*upload limit.*resume"):
            transferlab.finetune(photos, **TINY, epochs=2, report_images=False)
        said = capsys.readouterr().err
        assert "MLflow refused the model" in said and "Cannot reach" not in said
        (run,) = team.search_runs([Store().experiment_id(None)])
        assert run.info.status == "FAILED"
        assert "test_accuracy" in run.data.metrics
        assert Store().has(run, "result.json")
        limit = float("inf")
        assert transferlab.resume(run.info.run_id).delivered
        assert team.get_run(run.info.run_id).info.status == "FINISHED"
        assert transferlab.load(run.info.run_id).classes == ("blue", "green", "red")
        assert len(history(team, run.info.run_id, "val_loss")) == 2
        assert not (Store().work_folder / run.info.run_id).exists()


def test_a_late_delivery_does_not_overwrite_what_came_after_it(team, server, monkeypatch):
    limit = 5000
    with proxy(server, lambda size: size > limit and 413) as url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        with pytest.raises(TransferlabError, match="413"), recording() as held:
            put(held.run, "answer.txt", "old" * 5000)
            put(held.run, "answer.txt", "new")
            held.finish(Tracked(run_id=held.run_id))
        limit = float("inf")
        transferlab.resume(held.run_id)
        assert Store().read(team.get_run(held.run_id), "answer.txt") == "new"


def test_a_user_who_may_not_delete_finishes_a_sweep(team, photos, monkeypatch, capsys):
    accounts, experiment = AuthServiceClient(team.tracking_uri), Store().experiment_id(None)
    accounts.create_user("editor", PASSWORD)
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "editor")
    options = {"data_root": photos, "epochs": 1, "trials": 6, "finalists": 0}
    with pytest.raises(InputError, match="administrator"):
        transferlab.sweep("synthetic", **options)
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "admin")
    accounts.grant_user_permission("editor", "experiment", experiment, "EDIT")
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "editor")
    assert transferlab.sweep("synthetic", **options).delivered
    assert capsys.readouterr().err.count("refused to delete weights") == 1
    assert [run.info.status for run in team.search_runs([experiment])] == ["FINISHED"] * 7


def test_a_wrong_password_is_named(team, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "another")
    with pytest.raises(InputError, match="MLFLOW_TRACKING_PASSWORD"), recording():
        pass


@pytest.fixture
def s3(client, monkeypatch, tmp_path):
    """An S3 store on loopback, and an experiment whose artifacts go to a bucket that it lacks."""
    port, bucket = free_port(), uuid.uuid4().hex
    endpoint = f"http://127.0.0.1:{port}"
    for name, value in {
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_MAX_ATTEMPTS": "1",
        "MLFLOW_S3_ENDPOINT_URL": endpoint,
        "MLFLOW_EXPERIMENT_ID": client.create_experiment("s3", f"s3://{bucket}/runs"),
    }.items():
        monkeypatch.setenv(name, value)
    store = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    store.start()
    yield boto3.client("s3", endpoint_url=endpoint), bucket
    store.stop()


def test_s3_is_tried_before_training_and_then_holds_the_model(
    s3, client, photos, monkeypatch, capsys
):
    s3_client, bucket = s3
    with monkeypatch.context() as patch, pytest.raises(InputError, match="pip install boto3"):
        patch.setitem(sys.modules, "boto3", None)
        transferlab.finetune(photos, **TINY, epochs=1)
    with pytest.raises(InputError, match=r"Cannot write artifacts to s3:.*Create the bucket"):
        transferlab.finetune(photos, **TINY, epochs=1)
    assert "epoch 1/" not in capsys.readouterr().err
    assert [run.info.status for run in all_runs(client)] == ["FAILED"] * 2
    s3_client.create_bucket(Bucket=bucket)
    result = transferlab.finetune(photos, **TINY, epochs=1)
    assert transferlab.load(result.run_id).classes == ("blue", "green", "red")


def test_s3_going_away_is_an_outage(s3, monkeypatch):
    s3_client, bucket = s3
    s3_client.create_bucket(Bucket=bucket)
    monkeypatch.setenv("TRANSFERLAB_PATIENCE_SECONDS", "0")
    with recording() as held:
        monkeypatch.setenv("MLFLOW_S3_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
        assert not held.finish(Tracked(run_id=held.run_id)).delivered


def test_a_full_disk_under_the_artifacts_is_a_refusal(client, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with (
        pytest.raises(TransferlabError, match="disk is full"),
        recording() as held,
        monkeypatch.context() as patch,
    ):
        patch.setattr(shutil, "copyfile", full)
        put(held.run, "answer.txt", "42")
        held.run.log({"later": 1})
        held.finish(Tracked(run_id=held.run_id))
    run = client.get_run(held.run_id)
    assert (run.info.status, run.data.metrics) == ("FAILED", {"later": 1})
    transferlab.resume(held.run_id)
    assert artifact(client, held.run_id, "answer.txt").read_text() == "42"


def no_more_pages(connection, *_):
    """Makes SQLite behave as on a full disk."""
    connection.execute("PRAGMA max_page_count = 1")


def test_a_full_disk_under_the_database_is_a_refusal_without_tracebacks(client, capsys):
    with pytest.raises(TransferlabError, match="disk is full"), borrowed(), recording() as held:
        sqlalchemy.event.listen(sqlalchemy.Pool, "checkout", no_more_pages)
        try:
            held.run.log(tags={f"tag{n}": "x" * 4000 for n in range(90)})
            held.finish(Tracked(run_id=held.run_id))
        finally:
            sqlalchemy.event.remove(sqlalchemy.Pool, "checkout", no_more_pages)
    assert client.get_run(held.run_id).info.status == "FAILED"
    (said,) = capsys.readouterr().err.splitlines()
    assert "disk is full" in said


def test_a_full_state_folder_leaves_no_run_running(client, photos, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(sqlite3.OperationalError, match="full"):
        patch.setattr(outbox, "_SCHEMA", f"PRAGMA max_page_count = 1; {outbox._SCHEMA}")
        transferlab.finetune(photos, **TINY, epochs=1)
    assert [run.info.status for run in of_kind(client, "finetune")] == ["FAILED"]
    with pytest.raises(sqlite3.OperationalError, match="full"), recording() as held:
        held.run.child("a", "arm", {})
        held.settle()
        held._outbox._database.execute("PRAGMA query_only = ON")
        raise sqlite3.OperationalError("database or disk is full")
    assert [run.info.status for run in all_runs(client)] == ["FAILED"] * 3


def test_a_bad_record_takes_no_good_one_with_it(client):
    with pytest.raises(TransferlabError, match="refused part"), recording() as held:
        for name in ("before", "no @ allowed", "after"):
            held.run.log({name: 1})
        held.finish(Tracked(run_id=held.run_id))
    assert client.get_run(held.run_id).data.metrics == {"before": 1, "after": 1}
