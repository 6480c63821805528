"""Carrying the outbox to the store, in order, on a thread of its own.

A record leaves the outbox only after the store has it, so each action must be safe to repeat. An
outage is waited out. A record that is refused stays for `resume`, and the rest go on.
"""

import shutil
import threading
import time
from itertools import takewhile
from typing import Any

from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag, ViewType

from transferlab.migrations.records import waiting_model
from transferlab.runtime.errors import TransferlabError, first_line
from transferlab.text import console
from transferlab.tracking import store_errors
from transferlab.tracking.model_upload import upload
from transferlab.tracking.outbox import Message, Outbox
from transferlab.tracking.store import PARENT, Store

_KEY = "transferlab.key"
_PAUSE_SECONDS = 0.5
# What each action changes. Of two records that change the same, the later must have the last word.
_SUBJECTS = {
    "create": "a new run",
    "log": "metrics, params or tags",
    "status": "a run's status",
    "artifacts": "artifacts",
    "discard": "artifacts",
    "input": "the data set's description",
    "model": "the model",
    "view": "the view of a ranked table",
}
_HARMLESS = {
    "discard": "to delete weights that are no longer needed, so they stay",
    "view": "to save a view in the experiment, so the link to a ranked table will not work",
}


class Uploader:
    """Sends one outbox's records to the store, and waits out any outage."""

    def __init__(self, store: Store, outbox: Outbox, experiment_id: str) -> None:
        self._store, self._outbox, self._experiment = store, outbox, experiment_id
        self.refusals: list[str] = []  # Why results are missing.
        self._refused: set[tuple[str, str]] = set()  # By run and subject.
        self._kept: set[int] = set()  # Records that were dealt with, but stay in the outbox.
        self._said: set[str] = set()
        self.away_since: float | None = None
        # An earlier process, or a request that failed, may have created the next run already.
        self._unsure = True
        self._reached = 0
        self._stopped = False
        self._wake = threading.Event()
        threading.Thread(target=self._work, daemon=True).start()

    def hurry(self) -> None:
        self._wake.set()

    def wait(self, patience: float, limit: float = float("inf"), run: str | None = None) -> bool:
        """Whether the store has answered every record, or enough to have created `run`.

        Gives up once the store has been away for `patience`.
        """
        deadline = time.monotonic() + limit
        while self._outbox.pending(self._reached, most=1) and not (run and self._outbox.id_of(run)):
            now, away = time.monotonic(), self.away_since
            if now > deadline or (away is not None and now - away > patience):
                return False
            if away is None:
                self.hurry()
            time.sleep(0.01)
        return True

    def stop(self) -> None:
        self._stopped = True
        self.hurry()

    def _work(self) -> None:
        while not self._stopped:
            try:
                self._deliver_pending()
            except Exception as error:
                if self.away_since is None and not self._stopped:
                    self.away_since = time.monotonic()
                    console.say(
                        f"Cannot reach MLflow, so records wait on disk: {first_line(error)}"
                    )
            self._wake.wait(_PAUSE_SECONDS)
            self._wake.clear()

    def _deliver_pending(self) -> None:
        while not self._stopped and (pending := self._outbox.pending(self._reached)):
            if not (records := [each for each in pending if each.number not in self._kept]):
                self._reached = pending[-1].number
                continue
            first = records[0]
            # One request for all that a run has logged since the last.
            own = (record for record in records if record.run == first.run)
            together = list(takewhile(lambda record: record.action == "log", own)) or [first]
            if len(together) == 1 or self._attempt(together):
                # One at a time, so that a bad record takes no good one with it.
                for record in together:
                    if error := self._attempt([record]):
                        self._refuse(record, error)
            self._reached = first.number
            if self.away_since is not None:
                self.away_since = None
                console.say("MLflow is back.")

    def _attempt(self, records: list[Message]) -> Exception | None:
        """Returns a refusal, and raises an outage."""
        first = records[0]
        try:
            self._deliver(records)
            if (first.run, _SUBJECTS[first.action]) in self._refused or self._lacks_results(first):
                # Kept, to be sent again after the refused record that came before.
                self._kept.update(record.number for record in records)
            else:
                self._forget(records)
        except Exception as error:
            self._unsure = True
            if store_errors.is_outage(error) or self._stopped:
                raise
            return error
        return None

    def _forget(self, records: list[Message]) -> None:
        self._outbox.remove(records)
        if folder := records[0].body.get("folder"):
            shutil.rmtree(self._outbox.folder / folder, ignore_errors=True)

    def _refuse(self, record: Message, error: Exception) -> None:
        subject = _SUBJECTS[record.action]
        if record.body.get("harmless"):
            what = _HARMLESS[record.action]
            self._forget([record])
        else:
            what = subject
            self._kept.add(record.number)
            self._refused.add((record.run, subject))
            self.refusals.append(store_errors.explain(error))
        if what not in self._said:
            self._said.add(what)
            console.say(f"MLflow refused {what}: {store_errors.explain(error)}")

    def _lacks_results(self, record: Message) -> bool:
        """Whether it would show the command's own run as FINISHED while part of it is missing."""
        own = record.run == self._outbox.folder.name
        return bool(self.refusals) and own and record.body.get("status") == "FINISHED"

    def _id(self, key: str) -> str:
        if run_id := self._outbox.id_of(key):
            return run_id
        raise TransferlabError("Their run could not be created.")

    def _deliver(self, records: list[Message]) -> None:
        client, (_, key, action, body) = self._store.client, records[0]
        if action == "create":
            self._outbox.set_id(key, self._create(key, body))
            return
        run_id = self._id(key)
        if action == "log":
            metrics, params, tags = [], {}, {}
            for *_, each in records:
                when = each["time"], each["step"]
                metrics += [Metric(name, value, *when) for name, value in each["metrics"].items()]
                params.update({name: Param(name, value) for name, value in each["params"].items()})
                tags.update({name: RunTag(name, value) for name, value in each["tags"].items()})
            client.log_batch(
                run_id, metrics, [*params.values()], [*tags.values()], synchronous=True
            )
        elif action == "status":
            failed = self._lacks_results(records[0])
            client.set_terminated(run_id, "FAILED" if failed else body["status"], body["time"])
        elif action == "artifacts":
            client.log_artifacts(run_id, str(self._outbox.folder / body["folder"]))
        elif action == "discard":
            from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

            root = client.get_run(run_id).info.artifact_uri
            get_artifact_repository(root, self._store.uri).delete_artifacts(body["path"])
        elif action == "view":
            tag = f"mlflow.sharedViewState.{body['key']}"
            client.set_experiment_tag(self._experiment, tag, body["view"])
        elif action == "input":
            context = [InputTag("mlflow.data.context", body["context"])]
            client.log_inputs(run_id, [DatasetInput(Dataset(**body["dataset"]), context)])
        else:
            model = waiting_model(body, key)
            folder = self._outbox.folder / model.pop("folder")
            trained_in = self._id(model.pop("trained_in"))
            upload(self._store, self._experiment, run_id, trained_in, folder, **model)

    def _create(self, key: str, body: dict[str, Any]) -> str:
        if self._unsure:
            for run in self._store.search([self._experiment], _KEY, key, ViewType.ALL):
                return run.info.run_id
            self._unsure = False
        tags = body["tags"] | {_KEY: key, PARENT: self._id(body["parent"])}
        run = self._store.client.create_run(self._experiment, body["time"], tags, body["name"])
        return run.info.run_id
