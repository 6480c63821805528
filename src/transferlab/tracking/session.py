"""A top-level run from start to end, with its folder on disk and its true status.

The folder holds the invocation, the outbox and the state for resuming. Its lock is held for as long
as the process lives, which is how a dead run is told from a live one.
"""

import json
import os
import shutil
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import mlflow
from filelock import FileLock, Timeout

from transferlab.config import RunOptions
from transferlab.data.files import as_text
from transferlab.host.paths import run_folder, write_whole
from transferlab.migrations import records
from transferlab.results import Tracked
from transferlab.runtime.errors import InputError, TrainingFailed, TransferlabError, first_line
from transferlab.runtime.formats import read_stored, stored_text
from transferlab.runtime.tasks import Metric
from transferlab.text import console, shell
from transferlab.tracking import direct_calls, registry, ui_links
from transferlab.tracking.delivery import Uploader
from transferlab.tracking.outbox import Outbox
from transferlab.tracking.run_logging import DESCRIPTION, Run, own_tags
from transferlab.tracking.store import KIND, MODEL_URI, PARENT, Store, StoredRun

RESULT = "result.json"
PATIENCE_VARIABLE = "TRANSFERLAB_PATIENCE_SECONDS"
_HASTE_SECONDS = 5


@dataclass(frozen=True)
class Invocation:
    """What was asked for: enough to ask again."""

    kind: str
    options: dict[str, Any]
    data_digest: str = ""
    resumable: bool = True
    weights_digests: dict[str, str] = field(default_factory=dict)  # By what --weights says.


@dataclass(frozen=True)
class RunTarget:
    """Where a command's run goes: a new one, perhaps under a parent, or one to continue."""

    store: Store
    parent: str | None = None
    resume: str | None = None
    began: float = field(default_factory=time.monotonic)  # When the command was called.
    name: str | None = None  # In place of the one that the command would give its run.


class RunSession:
    """The holder of a run's folder. Raises filelock's Timeout if another process is that."""

    def __init__(
        self, store: Store, run_id: str, wait: float = 0, save_dir: Path | None = None
    ) -> None:
        self.store, self.run_id = store, run_id
        self.folder = store.work_folder / run_id
        # The invocation may hold a database password.
        store.work_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = FileLock(f"{self.folder}.lock", timeout=wait, thread_local=False)
        self._lock.acquire()
        try:
            self.folder.mkdir(exist_ok=True)
            self._outbox = Outbox(self.folder)
            self._outbox.set_id(run_id, run_id)
        except BaseException:
            self._lock.release()
            raise
        self.run = Run(self._outbox, run_id, save_dir)
        self._uploader: Uploader | None = None
        self._experiment = ""
        self.links: dict[str, str] = {}  # For the run's description, however it ends.
        self.resumed = False  # Whether an earlier command may have left results in this run.
        self.earlier_metrics: set[str] = set()

    def invocation(self) -> Invocation | None:
        if not (stored := self._read("request.json")):
            return None
        version = json.loads((self.folder / "request.json").read_bytes())["format_version"]
        stored["options"] = records.command_options(version, stored["kind"], stored["options"])
        return Invocation(**stored)

    def result(self) -> dict[str, Any] | None:
        """The result, if the work is done and only its delivery is not."""
        stored = self._read(RESULT)
        return stored and records.result(stored)

    def _read(self, name: str) -> dict[str, Any] | None:
        file = self.folder / name
        return read_stored(file.read_text("utf-8"), str(file)) if file.exists() else None

    def connect(self, experiment_id: str) -> None:
        self._experiment = experiment_id
        self._uploader = Uploader(self.store, self._outbox, experiment_id)

    def page(self, run_id: str | None = None, artifact: str = "") -> str:
        """The address in the UI of this run or another, or of one of its artifacts."""
        return ui_links.run_page(self._experiment, run_id or self.run_id, artifact)

    def link_children(
        self,
        label: str,
        kind: str,
        metric: Metric,
        by: str = "best_val",
        settings: Iterable[str] = ("model_name", "img_size"),
    ) -> None:
        """Link to a ranked table of the children of one kind, with their scores and settings."""
        key = f"{self.run_id}-{kind}"
        self.run.share_view(key, ui_links.ranking(self.run_id, kind, metric, by, settings))
        self.links[label] = ui_links.ranked_table(self._experiment, key)

    @property
    def uploader(self) -> Uploader:
        assert self._uploader, "connect comes first"
        return self._uploader

    @property
    def unsettled(self) -> bool:
        return bool(self._outbox.open_runs() or self._outbox.pending(most=1))

    def close_open_runs(self, status: str, keep_top: bool = False) -> list[str]:
        keys = [key for key in self._outbox.open_runs() if not (keep_top and key == self.run_id)]
        for key in keys:
            done = key == self.run_id and (self.folder / RESULT).exists()
            Run(self._outbox, key).set_status("FINISHED" if done else status)
        return keys

    def close_directly(self, status: str) -> None:
        """End the open runs without the outbox, for when its disk is full."""
        self.settle(_HASTE_SECONDS)
        for run_id in filter(None, map(self._outbox.id_of, self._outbox.open_runs())):
            direct_calls.end(self.store, run_id, status)

    def settle(self, limit: float = float("inf")) -> bool:
        """Wait until the store has everything so far, unless it stays away."""
        return self.uploader.wait(float(os.environ.get(PATIENCE_VARIABLE, 30)), limit)

    def settle_or_raise(self) -> None:
        """For reading back what was logged."""
        if not self.settle():
            raise TransferlabError(
                "MLflow cannot be reached, and earlier results are needed from it."
            )

    def finish[R: Tracked](self, result: R, report: str | None = "report.html") -> R:
        stored = stored_text(result.model_dump(mode="json"))
        if result.text():
            page = {"Report": self.page(artifact=report)} if report else {}
            self.run.describe(result.text(), page | self.links)
        with self.run.artifacts() as folder:
            (folder / RESULT).write_text(stored)
        write_whole(self.folder / RESULT, stored)
        self.close_open_runs("KILLED")
        return self.deliver(result)

    def deliver[R: Tracked](self, result: R) -> R:
        delivered = self.settle()
        if self.uploader.refusals:
            raise TransferlabError(
                f"The work is done, but MLflow refused part of it: {self.uploader.refusals[0]}\n"
                f"Everything is kept in {self.folder}.\n"
                f"Once that is mended, to deliver it: {self.resume_command}"
            )
        if not delivered:
            console.say(
                f"MLflow is still away. Everything is kept in {self.folder}.\n"
                f"To deliver it: {self.resume_command}"
            )
        ui = self.store.how_to_open(self.page())
        version = self._version() if delivered else None
        return result.model_copy(update={"ui": ui, "delivered": delivered, "version": version})

    def _version(self) -> int | None:
        """In the registry, of this run's model, if the command asked for one."""
        invocation = self.invocation()
        name = invocation and invocation.options.get("register")
        model_uri = name and self.store.run(self.run_id).data.tags.get(MODEL_URI)
        return registry.version_of(self.store, model_uri, str(name)) if model_uri else None

    @property
    def resume_command(self) -> str:
        return self.store.command(f"{shell.program('transferlab')} resume {self.run_id}")

    def release(self, resumable: bool = True) -> None:
        """Let go of the folder, and remove it if nothing in it is needed."""
        unfinished = (self.folder / "request.json").exists() and not (self.folder / RESULT).exists()
        keep = self.unsettled or (resumable and unfinished)
        if self._uploader:
            self._uploader.stop()
        self._outbox.close()
        if not keep:
            (self.folder / "request.json").unlink(missing_ok=True)
            shutil.rmtree(self.folder, ignore_errors=True)
        self._lock.release()


def take(store: Store, run_id: str, save_dir: Path | None = None) -> RunSession:
    try:
        # Long enough for another command to finish closing this run as a dead one.
        return RunSession(store, run_id, 2 * _HASTE_SECONDS, save_dir)
    except Timeout:
        raise InputError(f"Run {run_id} is still running in another process.") from None


def logged_result(store: Store, run: StoredRun) -> dict[str, Any]:
    """The fields of a finished run's result, with how to open that run from here."""
    stored = read_stored(store.read(run, RESULT), f"Run {run.info.run_id}")
    page = ui_links.run_page(run.info.experiment_id, run.info.run_id)
    return records.result(stored) | {"ui": store.how_to_open(page)}


def _run_for(
    target: RunTarget, name: str, invocation: Invocation, options: RunOptions
) -> tuple[str, str]:
    """The ids of the run and its experiment. `mlflow run` has made the run already."""
    store = target.store
    if run_id := target.resume or os.environ.get("MLFLOW_RUN_ID"):
        info = store.active_run(run_id).info
        if not target.resume:
            launchers = store.client.get_experiment(info.experiment_id).name
            if options.experiment not in (None, launchers):
                raise InputError(
                    "Under `mlflow run`, choose the experiment with --experiment-name."
                )
            del os.environ["MLFLOW_RUN_ID"]
        return run_id, info.experiment_id
    tags, active = own_tags(invocation.kind), mlflow.active_run()
    if parent := target.parent or (active and not options.experiment and active.info.run_id):
        tags[PARENT], experiment = parent, store.run(parent).info.experiment_id
    else:
        experiment = store.experiment_id(options.experiment)
    name = store.unused_name(experiment, as_text(target.name or name))
    run = store.client.create_run(experiment, tags=tags, run_name=name)
    return run.info.run_id, experiment


@contextmanager
def record(
    target: RunTarget, name: str, invocation: Invocation, options: RunOptions
) -> Iterator[RunSession]:
    """Own a run. The body ends with `finish`; an exception ends the run as KILLED or FAILED."""
    if options.save_dir:
        root = invocation.options.get("data_root")
        run_folder(options.save_dir, root and Path(root))
    launched = "MLFLOW_RUN_ID" in os.environ and not target.resume
    with target.store.reachable():
        run_id, experiment = _run_for(target, name, invocation, options)
    with ExitStack() as stack:
        try:
            session, keep = take(target.store, run_id, options.save_dir), True
            stack.callback(lambda: session.release(keep))
            _check_unchanged(session, invocation)
            if target.resume:
                session.resumed = True
                earlier = target.store.run(run_id).data
                session.run.earlier_params = set(earlier.params)
                session.earlier_metrics = set(earlier.metrics)
            write_whole(session.folder / "request.json", stored_text(vars(invocation)))
            session.close_open_runs("KILLED")
            (session.folder / RESULT).unlink(missing_ok=True)
            session.run.set_status("RUNNING")
            tags = {KIND: invocation.kind}
            if launched and direct_calls.has_random_name(target.store, run_id):
                tags["mlflow.runName"] = target.store.unused_name(experiment, as_text(name))
            session.run.log(tags=tags)
            session.connect(experiment)
        except BaseException as error:
            if not target.resume:  # Nothing on disk would tell a later command to close it.
                killed = isinstance(error, KeyboardInterrupt)
                direct_calls.end(target.store, run_id, "KILLED" if killed else "FAILED")
            raise
        try:
            direct_calls.check_writable(target.store, run_id)
            yield session
        except BaseException as error:
            keep = _abandon(session, error, invocation.resumable)
            raise


def _check_unchanged(session: RunSession, invocation: Invocation) -> None:
    if not (earlier := session.invocation()):
        return
    if earlier.data_digest != invocation.data_digest:
        raise InputError(
            f"The data has changed since run {session.run_id} began (its digest was "
            f"{earlier.data_digest}, and is {invocation.data_digest}). "
            "Put it back, or start anew."
        )
    for weights, content in earlier.weights_digests.items():
        if invocation.weights_digests.get(weights, content) != content:
            raise InputError(
                f"The weights {weights} have changed since run {session.run_id} began. "
                "Put the old ones back, or start anew."
            )


def _abandon(session: RunSession, error: BaseException, resumable: bool) -> bool:
    """Record how the run ended. Returns whether it can be resumed."""
    killed = isinstance(error, KeyboardInterrupt)
    resumable = resumable and not isinstance(error, TrainingFailed)
    status = "KILLED" if killed else "FAILED"
    ending = "This run was interrupted." if killed else f"Failed: {first_line(error)}"
    unfinished = session.result() is None
    if resumable and unfinished:
        console.say(f"To go on from here: {session.resume_command}")
        ending += f" To go on from here, run `transferlab resume {session.run_id}`."
    try:
        if unfinished:
            session.run.describe(ending, session.links)
        session.close_open_runs(status)
    except sqlite3.OperationalError:
        session.close_directly(status)
    else:
        delivered = session.settle(_HASTE_SECONDS) and not session.uploader.refusals
        if killed and not unfinished:
            rest = "it is all in MLflow. To see" if delivered else "it is kept on disk. To deliver"
            console.say(f"The work was done, and {rest} its result: {session.resume_command}")
    return resumable


def dead_runs(store: Store) -> Iterator[Invocation]:
    """Close the runs whose process is gone, and deliver what waits. Yields their invocations."""
    for file in store.work_folder.glob("*/request.json"):
        try:
            session = RunSession(store, file.parent.name)
        except Timeout:
            continue
        try:
            invocation = session.invocation() if session.unsettled else None
            run = invocation and store.find_run(session.run_id)
            if invocation and run:
                if session.close_open_runs("KILLED") and invocation.resumable:
                    console.say(f"A run was cut short. To finish it: {session.resume_command}")
                session.connect(run.info.experiment_id)
                if session.uploader.wait(patience=0):
                    yield invocation
                if session.uploader.refusals:
                    console.say(
                        f"That was for the earlier run {session.run_id}. "
                        f"To give up on delivering it, delete {session.folder}."
                    )
        except TransferlabError as error:
            console.say(f"Could not close run {session.run_id}: {error}")
        finally:
            session.release()


def end_launcher_run(store: Store, status: str, description: str, tags: dict[str, str]) -> None:
    """Close the run that `mlflow run` made, if no session has taken it."""
    if run_id := os.environ.pop("MLFLOW_RUN_ID", None):
        with store.reachable():
            for name, value in (tags | {DESCRIPTION: console.redact(description)}).items():
                store.client.set_tag(run_id, name, value)
            store.client.set_terminated(run_id, status)
