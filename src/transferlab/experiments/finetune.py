"""Fine-tuning one model."""

import numpy as np
import torch

from transferlab import console, wording
from transferlab.commands import FinetuneOptions, ModelOptions, RunOptions
from transferlab.config import Settings, as_params
from transferlab.data import augment, cached
from transferlab.data.dataset import Dataset
from transferlab.data.options import DataOptions
from transferlab.experiments import children, publishing
from transferlab.experiments.planner import Planner, load_data, resolved
from transferlab.experiments.references import CHECKPOINT
from transferlab.reports import sheets
from transferlab.reports.model import ModelReport, accuracy_interval
from transferlab.results import FinetuneResult
from transferlab.runtime.predictor import Predictor
from transferlab.tracking import system
from transferlab.tracking.session import Invocation, RunSession, RunTarget, record
from transferlab.training.job import Job
from transferlab.training.loop import Training
from transferlab.training.saver import Saver, save


def finetune(
    place: RunTarget,
    data: DataOptions,
    settings: Settings,
    options: RunOptions,
    model: ModelOptions,
    saving: FinetuneOptions,
) -> FinetuneResult:
    settings = resolved(settings)
    dataset = load_data(data, [settings.weights])
    job = Planner(dataset).job(settings)
    request = Invocation(
        "finetune", as_params(settings, data, options, model, saving), dataset.digest
    )
    config, name = as_params(settings, data), _name(settings)
    console.say(
        f"Model: {settings.model_name} at size {settings.img_size}, weights {settings.weights}, "
        f"on {settings.device} in {settings.precision}.\n{augment.describe(settings)}"
    )
    with (
        record(place, name, request, options) as recording,
        Saver(recording.folder / "state.safetensors", saving.checkpoint_seconds) as saver,
    ):
        run = recording.run
        publishing.announce_pictures(recording, options)
        publishing.log_start(recording, dataset, config)
        if options.report_images and settings.augment:
            with run.artifacts() as folder:
                (folder / "augmented.png").write_bytes(_augmented(job))
        training = _train(recording, job, saver)
        outcome = training.outcome()
        with run.artifacts() as folder:
            save(folder / CHECKPOINT, training.checkpoint())
            del training
            # Scored from the file, so that the figures are those of what was really saved.
            predictor = Predictor.open(folder / CHECKPOINT, settings.device, settings.precision)
        with run.artifacts() as folder:  # The checkpoint is delivered meanwhile.
            children.log_outcome(run, folder, outcome, config)
            report = ModelReport(name, {}, config, outcome)
            for split in list(dataset.splits)[1:]:
                items = dataset.splits[split]
                report.scores[split] = publishing.score(predictor, items)
                children.log_scores(run, folder, split, report.scores[split], items)
            publishing.publish(recording, predictor, report, dataset, folder, options, model)
        result = _result(recording, report, predictor, dataset)
        return recording.finish(result, wording.finetune_summary(result))


def _train(recording: RunSession, job: Job, saver: Saver) -> Training:
    total = job.settings.freeze_epochs + job.settings.epochs
    training = Training(job, saved=saver.load())
    for epoch in training.history:  # The outbox drops those that it has had.
        recording.run.log_epoch(epoch)
    if training.history:
        console.say(f"Going on after epoch {len(training.history)}.")
    with console.bar("Training", total, len(training.history)) as advance:
        for epoch in training.epochs():
            saver.offer(training.snapshot())
            recording.run.log_epoch(epoch, system.metrics())
            console.say(wording.epoch_line(epoch, total))
            advance()
    saver.wait()
    if len(training.history) < total:
        console.say(f"Stopped early, after {job.settings.patience} epochs with no new best.")
    return training


def _name(settings: Settings) -> str:
    always = {"batch_size": settings.batch_size, "lr": settings.lr}
    others = settings.differences(Settings(recipe=settings.recipe))
    for plain_fact in ("model_name", "weights", "img_size", "device", "precision", "seed"):
        others.pop(plain_fact, None)
    model = "_".join(settings.model_name.partition(".")[0].split("_")[:2])
    rest = wording.setting_name(always | others | {"seed": settings.seed})
    return f"{model}-{settings.recipe}-{rest}"[:200]


def _augmented(job: Job) -> bytes:
    """Three draws each of eight training images."""
    bank = cached.ImageTensor(job.train.key, torch.device("cpu"))
    places = np.unique(np.linspace(0, len(job.train) - 1, 8).astype(int)).repeat(3)
    rows = torch.tensor(job.train.rows[places])
    torch.manual_seed(job.settings.seed)
    maps = augment.draw(bank.aspects[rows], job.settings)
    pixels = augment.apply(bank.take(rows), maps, job.model_config.img_size)
    captions = [job.model_config.classes[label] for label in job.train.labels[places]]
    return sheets.contact_sheet(list((pixels * 255).byte().numpy()), captions)


def _result(
    recording: RunSession, report: ModelReport, predictor: Predictor, dataset: Dataset
) -> FinetuneResult:
    assert report.outcome
    best, test = report.outcome.best, report.scores.get("test")
    return FinetuneResult(
        run_id=recording.run_id,
        model_uri=publishing.model_uri(recording),
        best_epoch=best.epoch,
        best_val_accuracy=best.val_accuracy,
        best_val_loss=best.val_loss,
        val_accuracy_interval=accuracy_interval(report.scores["val"]),
        test_accuracy=test.metrics["accuracy"] if test else None,
        test_loss=test.metrics["loss"] if test else None,
        test_accuracy_interval=accuracy_interval(test) if test else None,
        temperature=predictor.config.temperature,
        classes=list(dataset.classes),
        dataset_digest=dataset.digest,
        advice=report.advice(),
    )
