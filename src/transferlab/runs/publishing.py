"""What a final model goes through: calibration, its rules, its report, and logging it to MLflow."""

import math
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from transferlab.config import ModelOptions
from transferlab.data.dataset import Dataset
from transferlab.evaluation import calibration
from transferlab.evaluation.common_metric import LOOKS
from transferlab.evaluation.statistics import model_interval
from transferlab.reports import figures, galleries, tables
from transferlab.reports.model_report import Calibration, ModelReport
from transferlab.runs import run_files
from transferlab.runs.opening import Opening
from transferlab.runs.review_rules import RuleFitter
from transferlab.runs.runner import Runner
from transferlab.runtime import evidence
from transferlab.runtime.predictor import Predictor
from transferlab.runtime.tasks.classification.metrics import ACCURACY
from transferlab.text import wording
from transferlab.tracking import mlflow_model
from transferlab.tracking.run_logging import Run
from transferlab.tracking.session import RunSession
from transferlab.training.job import Job, TrainingResult, prefixed
from transferlab.training.methods import METHODS


def model_name(job: Job, dataset: Dataset) -> str:
    """Such as flowers-resnet18-finetune, in the characters that MLflow allows."""
    parts = (
        re.sub(r"\.\w+(?= \(|$)", "", dataset.name)[:60],  # Without a file's extension.
        wording.network(job.settings.model_name),
        job.model_config.method,
    )
    allowed = (re.sub(r"[^\w-]+", "_", part, flags=re.ASCII).strip("_") for part in parts)
    return "-".join(filter(None, allowed))


def how_to_predict(run_id: str) -> str:
    return f"For its answers on new images, run `transferlab predict {run_id[:8]} FOLDER`."


def publish(opening: Opening, runner: Runner, job: Job, test: bool = True) -> ModelReport:
    """Log a job's kept weights as the command's model, and return the report on it.

    The held-out splits that the job scored, and with `test` that split, are scored from the saved
    file. The job's own run gets the report, and then holds the finished model's predictions.
    """
    session, run, result = runner.session, runner.runs[job.key], runner.results[job.key]
    dataset, options, predictor = opening.dataset, opening.model, runner.predictor(job.key)
    rules = RuleFitter(predictor, job, options)
    for split in ("val", "test"):
        if split in dataset.splits and (test or split in result.scores):
            result.scores[split] = rules.measure(split, dataset)

    # A probe's out-of-fold predictions come first, and are more than its validation split has.
    split, raw = next(iter(result.scores.items()))
    temperature = calibration.fit_temperature(raw) if options.calibrate else 1
    predictor.fold_temperature(temperature)
    scores = rules.finish({name: s.tempered(temperature) for name, s in result.scores.items()})
    for name, each in scores.items():
        result.scores[name] = replace(each, values=result.scores[name].values)
    looks = {LOOKS: sum(len(each.history) or 1 for each in runner.results.values())}
    origin = predictor.config.origin
    predictor.adopt(origin=origin | {"tags": origin["tags"] | looks})
    predictor.adopt(sought=evidence.sought_class(predictor.config.task, job.train.targets))

    name, params = model_name(job, dataset), job.params | options.rules
    noun = wording.capital(METHODS[job.model_config.method].noun)
    report = ModelReport(
        f"{noun} of {job.settings.model_name} on {dataset.name}", scores, params, result
    )
    report.model_config, report.otherwise = predictor.config, how_to_predict(session.run_id)
    report.run_id, report.model_uri = session.run_id, f"runs:/{session.run_id}/{name}"
    if options.calibrate:
        report.calibration = Calibration.of(split, temperature, raw, calibration.cross_fitted(raw))
    session.run.log(config=options.rules, tags=looks)
    run.log(report.rule_metrics(), tags=looks)
    with run.artifacts() as folder:
        run_files.write_config(folder, params)
        run_files.write_result(folder, result, temperature)
    if "test" in scores:
        run_files.log_scores(run, "test", scores["test"], dataset.splits["test"])
    with ThreadPoolExecutor(1) as meanwhile, run.artifacts() as folder:
        items = dataset.splits.get(split, job.train.items)
        report.galleries = galleries.draw(
            scores[split], items, predictor, opening.output.report_images
        )
        # Only now, as MPS aborts if two threads use the device.
        logging = meanwhile.submit(_log_model, session, run, predictor, name, options)
        report.curves = figures.curves(result, report.metric)
        report.write(folder)
        logging.result()
    if job.kind:
        own = {"Report": session.page(run.id, "report.html")} if run.id else {}
        own["Its study"] = session.page()
        run.describe(f"{job.title}:\n{report.verdict}", own)
        _show_on_parent(session, report, result)
    return report


def result_fields(report: ModelReport, dataset: Dataset) -> dict[str, Any]:
    """Those of a ModelResult."""
    fields = report.fields() | {
        "run_id": report.run_id,
        "model_uri": report.model_uri,
        "model_name": report.params["model_name"],
        "classes": list(dataset.task.outputs),
        "dataset_digest": dataset.digest,
    }
    # The last split is the best evidence, so it is the one that stays under the plain names.
    for split, scores in report.scores.items():
        fields |= prefixed(split, scores.metrics) | scores.metrics | {"scored_on": split}
        if ACCURACY in scores.task.metrics:
            interval = model_interval(scores, ACCURACY)
            fields |= {"accuracy_interval": interval, f"{split}_accuracy_interval": interval}
    return fields


def _show_on_parent(session: RunSession, winner: ModelReport, result: TrainingResult) -> None:
    """The winner's scores and report, in place of those of any winner before an extension."""
    metrics = result.metrics() | winner.rule_metrics()
    if test := winner.scores.get("test"):
        metrics |= prefixed("test", test.metrics)
    # MLflow cannot remove a metric, so one that this winner lacks becomes NaN.
    earlier = session.earlier_metrics - metrics.keys()
    session.run.log(dict.fromkeys(earlier, math.nan) | metrics)
    if "test_loss" in earlier:
        session.run.discard("predictions/test.csv")
    with session.run.artifacts() as folder:
        winner.write(folder / "winner")
        for split, scores in winner.scores.items():
            tables.write_predictions(folder, split, scores)
    session.links["The saved model's report"] = session.page(artifact="winner/report.html")


def _log_model(
    session: RunSession, run: Run, predictor: Predictor, name: str, options: ModelOptions
) -> None:
    with session.run.model(name, options.register_as, run, options.rules) as folder:
        mlflow_model.save(predictor, folder)
    session.uploader.hurry()
