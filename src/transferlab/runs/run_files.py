"""What a run holds about a training and its data: writing it, and reading it back."""

from pathlib import Path
from typing import Any

from transferlab.config import ModelOptions, RunOptions, as_params
from transferlab.data.dataset import Item, images_digest
from transferlab.data.options import DataOptions
from transferlab.evaluation.predictions import Predictions
from transferlab.migrations import records
from transferlab.reports import tables
from transferlab.runtime.formats import read_stored, stored_text
from transferlab.text import console, shell
from transferlab.tracking.run_logging import Run
from transferlab.tracking.session import RunSession
from transferlab.tracking.store import TEST_DIGEST, Store, StoredRun
from transferlab.training.job import Job, TrainingResult, prefixed
from transferlab.training.methods import METHODS

OUTCOME = "outcome.json"


def announce_pictures(session: RunSession, output: RunOptions) -> None:
    if output.report_images and session.store.is_remote:
        console.say(
            f"Some of your pictures will go to {session.store.uri}, in figures and reports. "
            "Use --report-images false to keep them here."
        )


def write_config(folder: Path, params: dict[str, Any]) -> None:
    masked = {k: console.redact(v) if isinstance(v, str) else v for k, v in params.items()}
    (folder / "config.json").write_text(stored_text(masked))


def log_scores(run: Run, split: str, scores: Predictions, items: list[Item]) -> None:
    # A folder scored whole may be some study's test split, so that counts as a scoring too.
    if split in ("test", "all"):
        run.log(prefixed(split, scores.metrics), tags={TEST_DIGEST: images_digest(items)})


def write_result(folder: Path, result: TrainingResult, temperature: float = 1.0) -> None:
    """The history, and the predictions as a model calibrated to this temperature gives them."""
    (folder / OUTCOME).write_text(stored_text(result.model_dump() | {"temperature": temperature}))
    for split, scores in result.scores.items():
        tables.write_predictions(folder, split, scores.tempered(temperature))


def read_predictions(store: Store, run: StoredRun, split: str) -> Predictions:
    return tables.read_predictions(store.read(run, f"predictions/{split}.csv"), split)


def read_result(store: Store, run: StoredRun) -> TrainingResult:
    """With any calibration undone, so that a study judges all its trainings alike."""
    stored = records.outcome(read_stored(store.read(run, OUTCOME), f"Run {run.info.run_id}"))
    undo = 1 / stored.pop("temperature", 1.0)
    splits = [split for split in ("cv", "val") if store.has(run, f"predictions/{split}.csv")]
    if TEST_DIGEST in run.data.tags:
        splits.append("test")
    scores = {split: read_predictions(store, run, split).tempered(undo) for split in splits}
    return TrainingResult(**stored, scores=scores)


def command_line(job: Job, data: DataOptions, model: ModelOptions) -> str:
    """The command that gives this job's model, without the defaults."""
    method = job.model_config.method
    defaults = (
        as_params(DataOptions()) | METHODS[method].defaults(job.settings) | ModelOptions().rules
    )
    always = {"recipe", "model_name", "monitor"}  # Other defaults follow from these.
    words = ["transferlab", method]
    for name, value in as_params(data, job.settings, model).items():
        if name in defaults and (name in always or value != defaults[name]):
            text = str(value).lower() if isinstance(value, bool) else str(value)
            words += [f"--{name.replace('_', '-')}", "auto" if value is None else text]
    return console.redact(shell.join(words))
