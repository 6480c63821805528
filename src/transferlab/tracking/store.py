"""The tracking store: finding it, reading from it, and registering or sharing what it holds."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any

import mlflow
from mlflow import MlflowClient
from mlflow.entities import Run, ViewType
from mlflow.exceptions import MlflowException
from mlflow.models import Model
from mlflow.tracking.default_experiment.registry import get_experiment_id as default_experiment

from transferlab.host.databases import absolute_url, create_once, sqlite_file, sqlite_url
from transferlab.host.paths import digest, is_disk_full, run_folder
from transferlab.runtime.errors import InputError, TransferlabError
from transferlab.text import shell
from transferlab.text.console import redact
from transferlab.tracking import moved_folders, store_errors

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
_VERSIONS = "mlflow.modelVersions"
_EXPERIMENTS_A_SEARCH = 100  # The most that Databricks takes.


def _all_pages(search: Callable[..., Any]) -> Iterator[Any]:
    page = search()
    yield from page
    while page.token:
        yield from (page := search(page_token=page.token))


def _named(name: str) -> str:
    """A filter that finds this name. Equality is the one that every registry takes."""
    for quote in "'\"":
        if quote not in name and "\\" not in name:
            return f"name = {quote}{name}{quote}"
    # MLflow's filters have no escapes. In LIKE, _ stands for any one character.
    return "name LIKE '" + re.sub(r"['\\]", "_", name) + "'"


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
        self.uri = absolute_url(uri)
        if self.file and self.file.is_file():
            moved_folders.follow_move(self.file)

    @cached_property
    def client(self) -> MlflowClient:
        if self.file:
            create_once(self.file, self._create)
        with self.reachable():
            return MlflowClient(self.uri)

    def _create(self, url: str) -> None:
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        assert self.file
        SqlAlchemyStore(url, str(self.file.parent / moved_folders.ARTIFACTS)).engine.dispose()

    @property
    def exists(self) -> bool:
        return self.file is None or self.file.exists()

    @property
    def is_remote(self) -> bool:
        """Loopback counts, as it is often a tunnel to another machine."""
        return self.file is None

    @property
    def work_folder(self) -> Path:
        return moved_folders.work_folder(self.file or redact(self.uri))

    @contextmanager
    def reachable(self, what: str = "") -> Iterator[None]:
        """Turns whatever a store or its client library raises into a message with the remedy."""
        try:
            yield
        except TransferlabError:
            raise
        except Exception as error:
            passing = store_errors.is_outage(error) or is_disk_full(error)
            kind = TransferlabError if passing else InputError
            what = what or f"MLflow at {self.uri}"
            raise kind(f"{redact(what)}: {store_errors.explain(error)}") from None

    def experiment_id(self, name: str | None) -> str:
        chosen = None if name else os.environ.get("MLFLOW_EXPERIMENT_ID")
        if not chosen:
            name = name or os.environ.get("MLFLOW_EXPERIMENT_NAME")
            chosen = self._named_experiment(name) if name else default_experiment()
        if not chosen:
            raise InputError("This store has no default experiment. Name one with --experiment.")
        self._check_active(chosen, "Or choose another with --experiment.")
        return chosen

    def _named_experiment(self, name: str) -> str:
        if experiment := self.client.get_experiment_by_name(name):
            return experiment.experiment_id
        folder = self.file and self.file.parent / moved_folders.ARTIFACTS / digest(name)
        try:
            return self.client.create_experiment(name, folder.as_uri() if folder else None)
        except MlflowException:
            if experiment := self.client.get_experiment_by_name(name):  # Another process won.
                return experiment.experiment_id
            raise

    def find_run(self, run_id: str) -> Run | None:
        if not self.exists:
            return None
        unknown = store_errors.ignoring("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")
        with self.reachable(), unknown:
            return self.client.get_run(run_id)
        return None

    def run(self, run_id: str) -> Run:
        if run := self.find_run(run_id):
            return run
        raise InputError(
            redact(f"There is no run {run_id} in {self.uri}. ")
            + "Go to the folder that it was started in, or set MLFLOW_TRACKING_URI."
        )

    def full_id(self, start: str) -> str:
        """The id of the one run whose id starts with these hexadecimal digits."""
        runs = list(self._search(self._experiments(), f"attributes.run_id LIKE '{start}%'"))
        if len(runs) > 1:
            raise InputError(f"{len(runs)} runs have ids that start with {start}. Give more of it.")
        return runs[0].info.run_id if runs else self.run(start).info.run_id

    def active_run(self, run_id: str, otherwise: str = "") -> Run:
        """A run that has not been deleted. `otherwise` is a remedy besides restoring it."""
        run = self.run(run_id)
        if run.info.lifecycle_stage != "active":
            self._check_active(run.info.experiment_id, otherwise)
            raise self._deleted(f"Run {run_id}", f"runs restore --run-id {run_id}", otherwise)
        return run

    def _check_active(self, experiment_id: str, otherwise: str) -> None:
        with self.reachable():
            experiment = self.client.get_experiment(experiment_id)
        if experiment.lifecycle_stage != "active":
            restore = f"experiments restore --experiment-id {experiment_id}"
            raise self._deleted(f"The experiment '{experiment.name}'", restore, otherwise)

    def _deleted(self, what: str, restore: str, otherwise: str) -> InputError:
        command = self.command(f"{shell.program('mlflow')} {restore}")
        return InputError(f"{what} is deleted. To restore it: {command}\n{otherwise}".strip())

    def source_run(self, reference: str) -> Run | None:
        """The run behind a run id or a model URI."""
        if reference.startswith("models:/"):
            with self.download(reference) as folder:
                model = Model.load(str(folder))
            reference = (model.metadata or {}).get(TRAINED_IN) or model.run_id or ""
        run_id = re.fullmatch(r"(?:runs:/+)?([0-9a-f]{32})(?:/.*)?", reference)
        return self.find_run(run_id[1]) if run_id else None

    def _experiments(self, view: int = ViewType.ACTIVE_ONLY) -> list[str]:
        if not self.exists:
            return []
        with self.reachable():
            found = _all_pages(partial(self.client.search_experiments, view))
            return [each.experiment_id for each in found]

    def search(self, experiments: list[str], tag: str, value: str, view: int) -> Iterator[Run]:
        return self._search(experiments, f"tags.`{tag}` = '{value}'", view)

    def _search(
        self, experiments: list[str], query: str, view: int = ViewType.ACTIVE_ONLY
    ) -> Iterator[Run]:
        with self.reachable():
            for first in range(0, len(experiments), _EXPERIMENTS_A_SEARCH):
                some = experiments[first : first + _EXPERIMENTS_A_SEARCH]
                yield from _all_pages(partial(self.client.search_runs, some, query, view))

    def unused_name(self, experiment: str, name: str) -> str:
        """The name, with a number after it if a run of the experiment has it already."""
        pattern = re.sub(r"[^A-Za-z0-9-]", "_", name)  # In LIKE, _ stands for any one character.
        alike = self._search([experiment], f"attributes.run_name LIKE '{pattern}%'")
        taken = {run.info.run_name for run in alike}
        names = (name if number == 1 else f"{name} #{number}" for number in count(1))
        return next(each for each in names if each not in taken)

    def children(self, run_id: str) -> list[Run]:
        """The oldest first."""
        experiment = self.run(run_id).info.experiment_id
        return list(self.search([experiment], PARENT, run_id, ViewType.ACTIVE_ONLY))[::-1]

    def scorings(self, test_digest: str) -> int:
        """How many runs, deleted ones too, have been scored on these test images."""
        experiments = self._experiments(ViewType.ALL)
        return sum(1 for _ in self.search(experiments, TEST_DIGEST, test_digest, ViewType.ALL))

    def best_accuracy(self, dataset_digest: str) -> float | None:
        """The highest validation accuracy of any run on this data set."""
        if not self.exists:
            return None
        with self.reachable():
            best = self.client.search_runs(
                self._experiments(),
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
            with self.reachable(f"Cannot get {uri}"):
                found = mlflow.artifacts.download_artifacts(
                    uri, dst_path=folder, tracking_uri=self.uri
                )
            yield Path(found)

    def read(self, run: Run, artifact: str) -> str:
        with self.download(f"{run.info.artifact_uri}/{artifact}") as file:
            return file.read_bytes().decode()

    def moved(self, value: Any) -> Any:
        """A logged option, with a path inside the project's folder following any move of that."""
        if self.file and isinstance(value, str):
            return moved_folders.present_path(self.file, value)
        return value

    def has(self, run: Run, artifact: str) -> bool:
        with self.reachable():
            listed = self.client.list_artifacts(
                run.info.run_id, artifact.rpartition("/")[0] or None
            )
        return any(file.path == artifact for file in listed)

    def claim(self, name: str) -> bool:
        """Create a registered model. Returns False if there is one of this name already."""
        # As the registries put it.
        with store_errors.ignoring("RESOURCE_ALREADY_EXISTS", "ALREADY_EXISTS"):
            self.client.create_registered_model(name)
            return True
        return False

    def register(self, model_uri: str, name: str) -> int:
        """Add a logged model to the registry, unless it is there. Returns its version."""
        self.claim(name)
        model = self.client.get_logged_model(model_uri.removeprefix("models:/"))
        versions = _all_pages(partial(self.client.search_model_versions, _named(name)))
        sources = (model_uri, model.artifact_location)
        version = next((v for v in versions if v.name == name and v.source in sources), None)
        version = version or self.client.create_model_version(
            name, model_uri, model.source_run_id, model_id=model.model_id
        )
        # The model's page in the UI knows its versions from this tag alone.
        listed = [v for v in json.loads(model.tags.get(_VERSIONS, "[]")) if v["name"] != name]
        listed.append({"name": name, "version": version.version})
        self.client.set_logged_model_tags(model.model_id, {_VERSIONS: json.dumps(listed)})
        return int(version.version)

    def share_results(self, run: Run, save_dir: Path | None, register: str | None) -> int | None:
        """--save-dir and --register, for a run that has finished already."""
        model_uri = run.data.tags[MODEL_URI]
        if save_dir:
            run_folder(save_dir)
            for uri, target in ((run.info.artifact_uri, save_dir), (model_uri, save_dir / "model")):
                with self.download(uri) as folder:
                    shutil.copytree(folder, target, dirs_exist_ok=True)
        with self.reachable():
            return self.register(model_uri, register) if register else None

    @property
    def _is_default(self) -> bool:
        return self.uri == sqlite_url(Path.cwd() / "mlflow.db")

    def command(self, words: str) -> str:
        """A command line that works on this store from the present folder."""
        # A URI with a secret is not printed; it came from the caller's environment.
        if self._is_default or redact(self.uri) != self.uri:
            return words
        return shell.with_variable("MLFLOW_TRACKING_URI", self.uri, words)

    def url(self, page: str) -> str:
        """A page of the UI: on the server, or where a bare `mlflow ui` serves it."""
        root = redact(self.uri) if self.uri.startswith("http") else "http://127.0.0.1:5000"
        return f"{root.rstrip('/')}/{page}"

    def how_to_open(self, page: str) -> str:
        if self.uri.startswith("http"):
            return f"open {self.url(page)}"
        option = "" if self._is_default else f" --backend-store-uri {shell.quote(redact(self.uri))}"
        return f"run `{shell.program('mlflow')} ui{option}` and open {self.url(page)}"
