"""What a run holds about a training and its data: writing it, and reading it back."""

from pathlib import Path
from typing import Any

from transferlab.config import ModelOptions, Options, ProbeOptions, RunOptions, Settings, as_params
from transferlab.data.dataset import Dataset, Item, images_digest
from transferlab.data.options import DataOptions
from transferlab.evaluation.predictions import Predictions
from transferlab.reports import tables
from transferlab.runtime.formats import read_stored, stored_text
from transferlab.text import console, shell
from transferlab.tracking.run_logging import Run
from transferlab.tracking.session import RunSession
from transferlab.tracking.store import DATASET_DIGEST, TEST_DIGEST, Store, StoredRun
from transferlab.training.job import TrainingResult

OUTCOME = "outcome.json"


def announce_pictures(session: RunSession, output: RunOptions) -> None:
    if output.report_images and session.store.is_remote:
        console.say(
            f"Some of your pictures will go to {session.store.uri}, in figures and reports. "
            "Use --report-images false to keep them here."
        )


def log_start(session: RunSession, dataset: Dataset, params: dict[str, Any]) -> None:
    counts = {split: len(items) for split, items in dataset.splits.items()}
    session.run.log(config=params, tags={DATASET_DIGEST: dataset.digest})
    session.run.log_dataset(dataset.root, dataset.digest, counts)
    with session.run.artifacts() as folder:
        write_config(folder, params)
        tables.write_split(folder, dataset)


def write_config(folder: Path, params: dict[str, Any]) -> None:
    masked = {k: console.redact(v) if isinstance(v, str) else v for k, v in params.items()}
    (folder / "config.json").write_text(stored_text(masked))


def log_scores(run: Run, split: str, scores: Predictions, items: list[Item]) -> None:
    # A folder scored whole may be some study's test split, so that counts as a scoring too.
    if split in ("test", "all"):
        metrics = {f"{split}_{name}": value for name, value in scores.metrics.items()}
        run.log(metrics, tags={TEST_DIGEST: images_digest(items)})


def write_result(folder: Path, result: TrainingResult, temperature: float = 1.0) -> None:
    """The history, and the predictions as a model calibrated to this temperature gives them."""
    (folder / OUTCOME).write_text(stored_text(result.model_dump() | {"temperature": temperature}))
    for split, scores in result.scores.items():
        tables.write_predictions(folder, split, scores.tempered(temperature))


def read_predictions(store: Store, run: StoredRun, split: str) -> Predictions:
    return tables.read_predictions(store.read(run, f"predictions/{split}.csv"), split)


def read_result(store: Store, run: StoredRun) -> TrainingResult:
    """With any calibration undone, so that a study judges all its trainings alike."""
    stored = read_stored(store.read(run, OUTCOME), f"Run {run.info.run_id}")
    undo = 1 / stored.pop("temperature", 1.0)
    present = {
        "cv": stored.get("cross_validation"),
        "val": True,
        "test": TEST_DIGEST in run.data.tags,
    }
    if present["cv"]:  # A probe that trained on every image has no validation split.
        present["val"] = store.has(run, "predictions/val.csv")
    scores = {
        split: read_predictions(store, run, split).tempered(undo)
        for split in filter(present.get, present)
    }
    return TrainingResult(**stored, scores=scores)


def command_line(command: str, data: DataOptions, settings: Settings, model: ModelOptions) -> str:
    """The `finetune` or `probe` command that gives this model, without the defaults."""
    usual: Options = Settings(recipe=settings.recipe, model_name=settings.model_name)
    always = {"recipe", "model_name", "monitor"}  # Other defaults follow from these.
    if command == "probe":
        usual = ProbeOptions()
    defaults = as_params(DataOptions(), usual) | ModelOptions().rules
    words = ["transferlab", command]
    for name, value in as_params(data, settings, model).items():
        if name in defaults and (name in always or value != defaults[name]):
            text = str(value).lower() if isinstance(value, bool) else str(value)
            words += [f"--{name.replace('_', '-')}", "auto" if value is None else text]
    return console.redact(shell.join(words))
