"""What a final model goes through: calibration, its report, and logging it to MLflow."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from transferlab.config import ModelOptions, RunOptions
from transferlab.data import cached
from transferlab.data.dataset import Dataset
from transferlab.evaluation import calibration
from transferlab.reports import figures
from transferlab.reports.model import Calibration, ModelReport, galleries
from transferlab.runs import records
from transferlab.runs.runner import Runner, score
from transferlab.runtime.predictor import Predictor
from transferlab.tracking import models, upload
from transferlab.tracking.runs import Run
from transferlab.tracking.session import RunSession
from transferlab.training.job import Job


def model_uri(session: RunSession) -> str:
    return f"runs:/{session.run_id}/{upload.NAME}"


def publish(
    runner: Runner,
    job: Job,
    dataset: Dataset,
    output: RunOptions,
    options: ModelOptions,
    rescore: Sequence[str] = (),
) -> ModelReport:
    """Log a job's kept weights as the command's model, and return the report on it.

    The splits in `rescore` are scored from the saved file. The job's own run gets the report, and
    from then on holds the calibrated model's predictions.
    """
    session, run, result = runner.session, runner.runs[job.key], runner.results[job.key]
    predictor = runner.predictor(job.key)
    for split in rescore:
        result.scores[split] = score(predictor, dataset.splits[split])
    val = result.scores["val"]
    temperature = (
        calibration.fit_temperature(val.labels, val.probabilities) if options.calibrate else 1
    )
    predictor.fold_temperature(temperature)
    scores = {split: each.tempered(temperature) for split, each in result.scores.items()}
    report = ModelReport(job.name, scores, job.params, result)
    if options.calibrate:
        basis = "cross-fitted on the validation split"
        report.calibration = Calibration.of(basis, temperature, val, calibration.cross_fitted(val))
    with run.artifacts() as folder:
        records.write_result(folder, result, temperature)
    run.log(report.calibration.metrics() if report.calibration else {"temperature": 1.0})
    for split, each in scores.items():
        records.log_scores(run, split, each, dataset.splits[split])
    with ThreadPoolExecutor(1) as meanwhile, run.artifacts() as folder:
        logging = meanwhile.submit(_log_model, session, run, predictor, options.register_as)
        if output.report_images:
            pixels = cached.cache_images(dataset.splits["val"], predictor.config).pixels
            report.galleries = galleries(scores["val"], pixels, predictor)
        report.curves = figures.curves(result)
        report.commands = {
            "Classify images": f"transferlab predict {session.run_id} IMAGE_OR_FOLDER",
            "Serve it": f"mlflow models serve -m {model_uri(session)} --env-manager local",
        }
        report.write(folder)
        logging.result()
    return report


def _log_model(session: RunSession, run: Run, predictor: Predictor, register: str | None) -> None:
    with session.run.model(register, trained_in=run) as folder:
        models.save(predictor, folder)
    session.uploader.hurry()
