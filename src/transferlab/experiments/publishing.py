"""What a final model goes through: calibration, its report, and logging it to MLflow."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from transferlab import console
from transferlab.commands import ModelOptions, RunOptions
from transferlab.data import cached
from transferlab.data.dataset import Dataset, Item, predictions_on
from transferlab.evaluation import calibration
from transferlab.evaluation.predictions import Predictions
from transferlab.experiments.children import write_config
from transferlab.reports import figures, tables
from transferlab.reports.model import Calibration, ModelReport, Shown, galleries
from transferlab.runtime.predictor import Predictor
from transferlab.tracking import models, upload
from transferlab.tracking.session import RunSession
from transferlab.tracking.store import DATASET_DIGEST


def announce_pictures(recording: RunSession, options: RunOptions) -> None:
    if options.report_images and recording.store.is_remote:
        console.say(
            f"Some of your pictures will go to {recording.store.uri}, in figures and reports. "
            "Use --report-images false to keep them here."
        )


def log_start(recording: RunSession, dataset: Dataset, config: dict[str, Any]) -> None:
    counts = {split: len(items) for split, items in dataset.splits.items()}
    recording.run.log(config=config, tags={DATASET_DIGEST: dataset.digest})
    recording.run.log_dataset(dataset.root, dataset.digest, counts)
    with recording.run.artifacts() as folder:
        write_config(folder, config)
        tables.write_split(folder, dataset)


def score(predictor: Predictor, items: list[Item]) -> Predictions:
    pixels = cached.cache_images(items, predictor.config).pixels
    return predictions_on(items, predictor.classes, predictor.logits(pixels))


def pictures(
    predictor: Predictor, scores: Predictions, items: list[Item]
) -> dict[str, list[Shown]]:
    pixels = cached.cache_images(items, predictor.config).pixels
    return galleries(scores, pixels, predictor)


def model_uri(recording: RunSession) -> str:
    return f"runs:/{recording.run_id}/{upload.NAME}"


def publish(
    recording: RunSession,
    predictor: Predictor,
    report: ModelReport,
    dataset: Dataset,
    folder: Path,
    options: RunOptions,
    model: ModelOptions,
) -> None:
    """Calibrate the predictor in place and log it; write its report and curves into `folder`."""
    split, before = list(report.scores.items())[-1]
    if model.calibrate:
        val = report.scores["val"]
        temperature = calibration.fit_temperature(val.labels, val.probabilities)
        predictor.fold_temperature(temperature)
        on_test = split == "test"
        after = before.tempered(temperature) if on_test else calibration.cross_fitted(val)
        errors = [calibration.calibration_error(each) for each in (before, after)]
        report.calibration = Calibration(
            "on the test split" if on_test else "cross-fitted on the validation split",
            temperature,
            errors[0],
            errors[1],
            figures.calibration({"before": before, "after": after}),
        )
        names = ("temperature", "calibration_error_before", "calibration_error_after")
        recording.run.log(dict(zip(names, (temperature, *errors), strict=True)))
    with ThreadPoolExecutor(1) as meanwhile:
        logging = meanwhile.submit(_log_model, recording, predictor, model.register_as)
        if options.report_images:
            shown = before.tempered(predictor.config.temperature)
            report.galleries = pictures(predictor, shown, dataset.splits[split])
        assert report.outcome
        report.curves = figures.curves(report.outcome)
        report.commands = {
            "Classify images": f"transferlab predict {recording.run_id} IMAGE_OR_FOLDER",
            "Serve it": f"mlflow models serve -m {model_uri(recording)} --env-manager local",
        }
        folder.mkdir(exist_ok=True)
        (folder / "curves.png").write_bytes(report.curves)
        report.write(folder)
        logging.result()


def _log_model(recording: RunSession, predictor: Predictor, register: str | None) -> None:
    with recording.run.model(register) as folder:
        models.save(predictor, folder)
    recording.uploader.hurry()
