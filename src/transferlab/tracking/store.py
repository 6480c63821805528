"""The tracking store: finding it, creating it, and reading from it."""

import json
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import mlflow
from mlflow import MlflowClient
from mlflow.entities import Run, ViewType
from mlflow.exceptions import MlflowException
from mlflow.models import Model

from transferlab.console import redact
from transferlab.databases import create_once, sqlite_file, sqlite_url
from transferlab.paths import data_dir, digest, program
from transferlab.runtime.errors import InputError, TransferlabError, first_line

KIND = "transferlab.kind"
PARENT = "mlflow.parentRunId"
TEST_DIGEST = "transferlab.test_digest"
MODEL_URI = "transferlab.model_uri"
DATASET_DIGEST = "transferlab.dataset_digest"
WEIGHTS_DIGEST = "transferlab.weights_digest"
PER_CLASS = "transferlab.per_class"
SCREENED = "transferlab.screened"  # On a cheaper search trial: its share of the training images.
# Beside the settings, these tell whether two trainings differ by more than their seed.
SETTING_TAGS = (DATASET_DIGEST, WEIGHTS_DIGEST, PER_CLASS, SCREENED)
TRAINED_IN = "transferlab.trained_in"
StoredRun = Run


class Store:
    """Nothing is created or contacted until it is needed."""

    def __init__(self) -> None:
        uri = mlflow.get_tracking_uri()
        if uri.startswith("file:") or (":" not in uri and uri != "databricks"):
            raise InputError(
                f"{uri} is one of MLflow's old file stores, which it no longer writes to. "
                "Set MLFLOW_TRACKING_URI to sqlite:///mlflow.db or to a server."
            )
        self.file = sqlite_file(uri)
        # Absolute, so that it means the same after a change of folder.
        self.uri = sqlite_url(self.file) if self.file else uri

    @cached_property
    def client(self) -> MlflowClient:
        if self.file:
            create_once(self.file, self._create)
        with self.reachable():
            return MlflowClient(self.uri)

    def _create(self, url: str) -> None:
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        assert self.file
        SqlAlchemyStore(url, str(self.file.parent / "mlruns")).engine.dispose()

    @property
    def exists(self) -> bool:
        return self.file is None or self.file.exists()

    @property
    def is_remote(self) -> bool:
        """Loopback counts, as it is often a tunnel to another machine."""
        return self.file is None

    @property
    def work_folder(self) -> Path:
        """Where this user's unfinished runs on this store keep their state."""
        return data_dir() / "runs" / digest(self.file.resolve() if self.file else redact(self.uri))

    @contextmanager
    def reachable(self) -> Iterator[None]:
        try:
            yield
        except MlflowException as error:
            kind = InputError if error.get_http_status_code() < 500 else TransferlabError
            raise kind(redact(f"MLflow at {self.uri}: {first_line(error)}")) from None

    def experiment_id(self, name: str | None) -> str:
        if not name and (chosen := os.environ.get("MLFLOW_EXPERIMENT_ID")):
            return chosen
        name = name or os.environ.get("MLFLOW_EXPERIMENT_NAME")
        if not name:
            return "0"
        if experiment := self.client.get_experiment_by_name(name):
            return experiment.experiment_id
        beside = (self.file.parent / "mlruns" / digest(name)).as_uri() if self.file else None
        try:
            return self.client.create_experiment(name, beside)
        except MlflowException:
            if experiment := self.client.get_experiment_by_name(name):  # Another process won.
                return experiment.experiment_id
            raise

    def find_run(self, run_id: str) -> Run | None:
        if not self.exists:
            return None
        with self.reachable():
            try:
                return self.client.get_run(run_id)
            except MlflowException as error:
                if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                    return None
                raise

    def run(self, run_id: str) -> Run:
        if run := self.find_run(run_id):
            return run
        raise InputError(
            redact(f"There is no run {run_id} in {self.uri}. ")
            + "Go to the folder that it was started in, or set MLFLOW_TRACKING_URI."
        )

    def source_run(self, reference: str) -> Run | None:
        """The run behind a run id or a model URI."""
        if reference.startswith("models:/"):
            with self.download(reference) as folder:
                model = Model.load(str(folder))
            reference = (model.metadata or {}).get(TRAINED_IN) or model.run_id or ""
        run_id = re.fullmatch(r"(?:runs:/+)?([0-9a-f]{32})(?:/.*)?", reference)
        return self.find_run(run_id[1]) if run_id else None

    def search(self, experiments: list[str], tag: str, value: str, view: int) -> Iterator[Run]:
        token = None
        while True:
            with self.reachable():
                page = self.client.search_runs(
                    experiments, f"tags.`{tag}` = '{value}'", view, page_token=token
                )
            yield from page
            if not (token := page.token):
                return

    def children(self, run_id: str) -> list[Run]:
        """The oldest first."""
        experiment = self.run(run_id).info.experiment_id
        return list(self.search([experiment], PARENT, run_id, ViewType.ACTIVE_ONLY))[::-1]

    def scorings(self, test_digest: str) -> int:
        """How many runs, deleted ones too, have been scored on these test images."""
        with self.reachable():
            experiments = [
                each.experiment_id for each in self.client.search_experiments(ViewType.ALL)
            ]
        return sum(1 for _ in self.search(experiments, TEST_DIGEST, test_digest, ViewType.ALL))

    def best_accuracy(self, dataset_digest: str) -> float | None:
        """The highest validation accuracy of any run on this data set."""
        if not self.exists:
            return None
        with self.reachable():
            experiments = [each.experiment_id for each in self.client.search_experiments()]
            best = self.client.search_runs(
                experiments,
                f"tags.`{DATASET_DIGEST}` = '{dataset_digest}' and metrics.best_val_accuracy >= 0",
                max_results=1,
                order_by=["metrics.best_val_accuracy DESC"],
            )
        return best[0].data.metrics["best_val_accuracy"] if best else None

    @contextmanager
    def download(self, uri: str) -> Iterator[Path]:
        if uri.startswith(("models:", "runs:")) and not self.exists:
            raise InputError(f"Cannot get {uri}: there is no MLflow store at {self.file}.")
        with tempfile.TemporaryDirectory() as folder:
            try:
                found = mlflow.artifacts.download_artifacts(
                    uri, dst_path=folder, tracking_uri=self.uri
                )
            except (MlflowException, OSError) as error:
                raise InputError(redact(f"Cannot get {uri}: {first_line(error)}")) from None
            yield Path(found)

    def read(self, run: Run, artifact: str) -> str:
        with self.download(f"{run.info.artifact_uri}/{artifact}") as file:
            return file.read_bytes().decode()

    def has(self, run: Run, artifact: str) -> bool:
        with self.reachable():
            listed = self.client.list_artifacts(
                run.info.run_id, artifact.rpartition("/")[0] or None
            )
        return any(file.path == artifact for file in listed)

    def register(self, run_id: str, model_uri: str, name: str) -> None:
        """Add a logged model to the registry, unless it is there."""
        try:
            self.client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        model_id = model_uri.removeprefix("models:/")
        of_run = self.client.search_model_versions(f"run_id = '{run_id}'")
        versions = [each for each in of_run if each.source == model_uri]
        if name not in [each.name for each in versions]:
            versions.append(
                self.client.create_model_version(name, model_uri, run_id, model_id=model_id)
            )
        # The model's page in the UI knows its versions from this tag alone.
        listed = json.dumps([{"name": each.name, "version": each.version} for each in versions])
        self.client.set_logged_model_tags(model_id, {"mlflow.modelVersions": listed})

    def share_results(self, run: Run, save_dir: Path | None, register: str | None) -> None:
        """--save-dir and --register, for a run that has finished already."""
        model_uri = run.data.tags[MODEL_URI]
        if save_dir:
            for uri, target in ((run.info.artifact_uri, save_dir), (model_uri, save_dir / "model")):
                with self.download(uri) as folder:
                    shutil.copytree(folder, target, dirs_exist_ok=True)
        if register:
            with self.reachable():
                self.register(run.info.run_id, model_uri, register)

    def command(self, words: str) -> str:
        """A command line that works on this store from the present folder."""
        here = self.file == Path.cwd() / "mlflow.db"
        # A URI with a secret is not printed; it came from the caller's environment.
        if here or redact(self.uri) != self.uri:
            return words
        return f"MLFLOW_TRACKING_URI={shlex.quote(self.uri)} {words}"

    def how_to_open(self, experiment_id: str, run_id: str) -> str:
        # Without the query, a new browser gets the UI's menus for language models.
        page = f"#/experiments/{experiment_id}/runs/{run_id}?workflowType=machine_learning"
        if self.uri.startswith("http"):
            return f"open {redact(self.uri).rstrip('/')}/{page}"
        here = self.file == Path.cwd() / "mlflow.db"
        option = "" if here else f" --backend-store-uri {shlex.quote(redact(self.uri))}"
        return f"run `{program('mlflow')} ui{option}` and open http://127.0.0.1:5000/{page}"
