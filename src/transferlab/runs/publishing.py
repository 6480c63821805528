"""What a final model goes through: calibration, its rules, its report, and logging it to MLflow."""

import math
import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from transferlab.config import ModelOptions, RunOptions
from transferlab.data.dataset import Dataset
from transferlab.evaluation import calibration
from transferlab.evaluation.common_metric import LOOKS
from transferlab.reports import figures, galleries, tables
from transferlab.reports.model_report import SPLIT_WORDS, Calibration, ModelReport
from transferlab.runs import run_files
from transferlab.runs.review_rules import RuleFitter
from transferlab.runs.runner import Runner
from transferlab.runtime.predictor import Predictor
from transferlab.tracking import mlflow_model
from transferlab.tracking.run_logging import Run
from transferlab.tracking.session import RunSession
from transferlab.training.job import Job


def model_name(job: Job, dataset: Dataset) -> str:
    """Such as flowers-resnet18-finetune, in the characters that MLflow allows."""
    network = "_".join(job.settings.model_name.partition(".")[0].split("_")[:2])
    method = "probe" if job.model_config.is_probe else "finetune"
    parts = (dataset.root.stem[:60], network, method)
    return "-".join(
        filter(None, (re.sub(r"[^\w-]+", "_", p, flags=re.ASCII).strip("_") for p in parts))
    )


def model_uri(session: RunSession, job: Job, dataset: Dataset) -> str:
    return f"runs:/{session.run_id}/{model_name(job, dataset)}"


def how_to_predict(run_id: str) -> str:
    return f"To classify new images, run `transferlab predict {run_id[:8]} FOLDER`."


def publish(
    runner: Runner,
    job: Job,
    dataset: Dataset,
    output: RunOptions,
    options: ModelOptions,
    rescore: Sequence[str] = (),
) -> ModelReport:
    """Log a job's kept weights as the command's model, and return the report on it.

    The splits that the job scored, and those in `rescore`, are scored from the saved file. The
    job's own run gets the report, and from then on holds the finished model's predictions.
    """
    session, run, result = runner.session, runner.runs[job.key], runner.results[job.key]
    predictor = runner.predictor(job.key)
    rules = RuleFitter(predictor, job, options)
    for name in dict.fromkeys([*result.scores, *rescore]):
        if name in dataset.splits:
            result.scores[name] = rules.measure(name, dataset)
    # A probe's out-of-fold predictions come first, and are more than its validation split has.
    split, val = next(iter(result.scores.items()))
    temperature = (
        calibration.fit_temperature(val.labels, val.probabilities) if options.calibrate else 1
    )
    predictor.fold_temperature(temperature)
    scores = rules.finish({name: s.tempered(temperature) for name, s in result.scores.items()})
    for name, each in scores.items():
        result.scores[name] = replace(each, probabilities=result.scores[name].probabilities)
    name = model_name(job, dataset)
    title = f"{'Probe' if result.cross_validation else 'Fine-tune'} of {job.settings.model_name}"
    params = job.params | options.rules
    report = ModelReport(f"{title} on {dataset.root.name}", scores, params, result)
    report.model_config, report.otherwise = predictor.config, how_to_predict(session.run_id)
    if options.calibrate:
        basis = SPLIT_WORDS[split]
        report.calibration = Calibration.of(basis, temperature, val, calibration.cross_fitted(val))
    looks = {LOOKS: sum(len(each.history) for each in runner.results.values())}
    origin = predictor.config.origin
    predictor.adopt(origin=origin | {"tags": origin["tags"] | looks})
    run.log(tags=looks)
    session.run.log(config=options.rules, tags=looks)
    with run.artifacts() as folder:
        run_files.write_config(folder, params)
        run_files.write_result(folder, result, temperature)
    run.log(report.calibration.metrics() if report.calibration else {"temperature": 1.0})
    run.log(report.decisions.metrics() if report.decisions else {})
    if "test" in scores:
        run_files.log_scores(run, "test", scores["test"], dataset.splits["test"])
    with ThreadPoolExecutor(1) as meanwhile, run.artifacts() as folder:
        if output.report_images:
            items = dataset.splits.get(split, job.train.items)
            report.galleries = galleries.draw(scores[split], items, predictor)
        # Only now, as MPS aborts if two threads use the device.
        logging = meanwhile.submit(_log_model, session, run, predictor, name, options)
        report.curves = None if result.cross_validation else figures.curves(result, report.metric)
        uri = model_uri(session, job, dataset)
        report.commands = {
            "Classify images": f"transferlab predict {session.run_id} IMAGE_OR_FOLDER",
            "Serve it": f"mlflow models serve -m {uri} --env-manager local",
        }
        report.write(folder)
        logging.result()
    if job.kind:
        run.describe(f"{job.title}:\n{report.verdict()}", {"Its study": session.page()})
    return report


def show_on_parent(session: RunSession, winner: ModelReport, before: Iterable[str] = ()) -> None:
    """The winner's scores and report, in place of those of any winner before an extension."""
    assert winner.training
    metrics = winner.training.metrics() | (
        winner.calibration.metrics() if winner.calibration else {}
    )
    metrics |= winner.decisions.metrics() if winner.decisions else {}
    if test := winner.scores.get("test"):
        metrics |= {f"test_{name}": value for name, value in test.metrics.items()}
    # MLflow cannot remove a metric, so one that this winner lacks becomes NaN.
    earlier = set(before) - metrics.keys()
    session.run.log(dict.fromkeys(earlier, math.nan) | metrics)
    if "test_accuracy" in earlier:
        session.run.discard("predictions/test.csv")
    with session.run.artifacts() as folder:
        winner.write(folder / "winner")
        for split, scores in winner.scores.items():
            tables.write_predictions(folder, split, scores)


def _log_model(
    session: RunSession, run: Run, predictor: Predictor, name: str, options: ModelOptions
) -> None:
    with session.run.model(name, options.register_as, run, options.rules) as folder:
        mlflow_model.save(predictor, folder)
    session.uploader.hurry()
