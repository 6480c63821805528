"""One training of a study, as a child run: trials, confirmations, arms and sources alike."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from transferlab import console, wording
from transferlab.config import as_params
from transferlab.data.dataset import Item, images_digest, predictions_on
from transferlab.data.options import DataOptions
from transferlab.evaluation.predictions import Predictions
from transferlab.experiments.references import CHECKPOINT
from transferlab.reports import tables
from transferlab.reports.model import ModelReport
from transferlab.results import Epoch, Outcome
from transferlab.runtime.errors import first_line
from transferlab.runtime.formats import read_stored, stored_text
from transferlab.runtime.tensorfile import Contents
from transferlab.tracking.runs import Run
from transferlab.tracking.session import RunSession
from transferlab.tracking.store import TEST_DIGEST
from transferlab.training import saver
from transferlab.training.job import Job
from transferlab.workers.pool import Steps
from transferlab.workers.worker import Finished, WorkerDied

_TASK = "transferlab.task"


@dataclass(frozen=True)
class Task:
    key: str  # Tells this training from the study's others, across restarts.
    name: str
    kind: str
    job: Job
    splits: dict[str, list[Item]]
    data: DataOptions | None = None
    tags: dict[str, Any] = field(default_factory=dict)

    @property
    def config(self) -> dict[str, Any]:
        return as_params(self.job.settings, *([self.data] if self.data else []))


@dataclass(frozen=True)
class Trained:
    run: Run
    outcome: Outcome
    scores: dict[str, Predictions]


@contextmanager
def child_run(parent: Run, task: Task) -> Iterator[Run]:
    run = parent.child(task.name, task.kind, task.tags | {_TASK: task.key})
    run.log(config=task.config)
    try:
        yield run
    except Exception as error:
        run.describe(first_line(error))
        run.set_status("KILLED" if isinstance(error, WorkerDied) else "FAILED")
        raise
    run.set_status("FINISHED")


def train(
    run: Run, task: Task, stop: Callable[[Epoch], bool] = lambda _: False, quiet: bool = False
) -> Steps[Trained]:
    """Train on a worker, logging each epoch and then the results."""
    settings = task.job.settings
    epoch = yield ("start", task.job)
    while epoch:
        run.log_epoch(epoch)
        if not quiet:
            total = settings.freeze_epochs + settings.epochs
            console.say_in_log(f"{task.name} {wording.epoch_line(epoch, total)}")
        epoch = None if stop(epoch) else (yield ("advance",))
    finished: Finished = yield ("finish",)
    scores = {
        split: predictions_on(task.splits[split], task.job.model_config.classes, logits)
        for split, logits in finished.logits.items()
    }
    with run.artifacts() as folder:
        log_outcome(run, folder, finished.outcome, task.config)
        for split, predictions in scores.items():
            log_scores(run, folder, split, predictions, task.splits[split])
        ModelReport(task.name, scores, task.config, finished.outcome).write(folder)
    return Trained(run, finished.outcome, scores)


def write_config(folder: Path, config: dict[str, Any]) -> None:
    masked = {k: console.redact(v) if isinstance(v, str) else v for k, v in config.items()}
    (folder / "config.json").write_text(stored_text(masked))


def log_outcome(run: Run, folder: Path, outcome: Outcome, config: dict[str, Any]) -> None:
    run.log(outcome.metrics())
    write_config(folder, config)
    (folder / "outcome.json").write_text(stored_text(outcome.model_dump()))


def log_scores(run: Run, folder: Path, split: str, scores: Predictions, items: list[Item]) -> None:
    tables.write_predictions(folder, split, scores)
    # A folder scored whole may be some study's test split, so that counts as a scoring too.
    if split in ("test", "all"):
        metrics = {f"{split}_{name}": value for name, value in scores.metrics.items()}
        run.log(metrics, tags={TEST_DIGEST: images_digest(items)})


def log_checkpoint(run: Run, checkpoint: Contents) -> None:
    with run.artifacts() as folder:
        saver.save(folder / CHECKPOINT, checkpoint)


def finished_earlier(
    recording: RunSession, splits: tuple[str, ...] = ("val",)
) -> dict[str, Trained]:
    """The trainings that earlier commands finished under this parent, by task key."""
    recording.settle_or_raise()
    store, found = recording.store, {}
    for child in store.children(recording.run_id):
        if child.info.status == "FINISHED" and (key := child.data.tags.get(_TASK)):
            stored = read_stored(store.read(child, "outcome.json"), f"Run {child.info.run_id}")
            scores = {
                split: tables.read_predictions(store.read(child, f"predictions/{split}.csv"))
                for split in splits
                if split == "val" or TEST_DIGEST in child.data.tags
            }
            found[key] = Trained(
                recording.run.relative(child.info.run_id), Outcome(**stored), scores
            )
    return found
