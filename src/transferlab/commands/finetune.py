"""Fine-tuning one model."""

from dataclasses import replace
from typing import TYPE_CHECKING

from transferlab.commands.base import command
from transferlab.config import (
    ModelOptions,
    Options,
    Settings,
    TrainingRunOptions,
    as_params,
    setting,
)
from transferlab.data.options import DataOptions
from transferlab.evaluation.metrics import ACCURACY, LOSS, Interval
from transferlab.evaluation.model_scores import Assessed
from transferlab.text import console, wording

if TYPE_CHECKING:
    from transferlab.tracking.session import RunTarget


class FinetuneOptions(Options):
    checkpoint_seconds: float = setting(
        60, "Save the state for resuming once this long has passed.", ge=0
    )


class FinetuneResult(Assessed):
    model_uri: str
    best_epoch: int
    best_val_accuracy: float
    best_val_loss: float
    val_accuracy_interval: Interval
    test_accuracy: float | None
    test_loss: float | None
    test_accuracy_interval: Interval | None
    temperature: float
    classes: list[str]
    dataset_digest: str

    def details(self) -> list[str]:
        kept = f"Epoch {self.best_epoch} did best on the validation images, and was kept."
        if self.monitor != ACCURACY.name or not self.scores:
            kept += f" Its plain accuracy is {self.best_val_accuracy:.1%} there"
            kept += (
                "." if self.test_accuracy is None else f", and {self.test_accuracy:.1%} on test."
            )
        return [kept, *super().details(), f"Model: {self.model_uri}"]


@command("finetune --data-root photos --flip false")
def finetune(
    *,
    target: "RunTarget",
    data: DataOptions,
    settings: Settings,
    output: TrainingRunOptions,
    model: ModelOptions,
    options: FinetuneOptions,
) -> FinetuneResult:
    """Fine-tune one model, and log it."""
    from transferlab.data import augment
    from transferlab.evaluation.statistics import model_interval
    from transferlab.reports.model_report import augmented
    from transferlab.runs import publishing, rare_classes, review_rules, run_files
    from transferlab.runs.clock import Clock, announce
    from transferlab.runs.planner import Planner, load_data, resolve
    from transferlab.runs.runner import Runner
    from transferlab.tracking.session import Invocation, record
    from transferlab.workers import handles

    given, settings = settings, resolve(settings)
    dataset = load_data(data, [settings.weights], begun=[target.resume])
    if settings.recipe == "quick":
        settings = settings.changed(**rare_classes.defaults(dataset, given))
    review_rules.check(dataset, model)
    planner = Planner(dataset, data)
    sizes = {split: len(items) for split, items in dataset.splits.items()}
    clock = Clock(target.began, planner.sample_job, sizes["train"], sizes["val"], output.dry_run)
    clock.planned = clock.training(settings)
    clock.closing += 2 * clock.scoring(settings, 0)
    clock.closing += clock.publishing(settings, sizes.get("test", 0))
    again = as_params(settings, data, output, model, options)
    invocation = Invocation(
        "finetune", again, dataset.digest, weights_digests=planner.weights_digests
    )
    console.say(
        f"Model: {settings.model_name} at size {settings.img_size}, weights {settings.weights}, "
        f"on {settings.device} in {settings.precision}.\n{augment.describe(settings)}"
    )
    announce(1, clock.total() + planner.decoding_seconds(settings), output.dry_run)
    job = replace(planner.job(settings), name=_name(settings), **dict(options))
    with record(target, job.name, invocation, output) as session, handles.local(1) as workers:
        run_files.announce_pictures(session, output)
        run_files.log_start(session, dataset, job.params)
        if output.report_images and settings.augment:
            with session.run.artifacts() as folder:
                (folder / "augmented.png").write_bytes(augmented(job))
        runner = Runner(session, workers, settings, clock)
        best = runner.run_one(job).best
        report = publishing.publish(runner, job, dataset, output, model, rescore=["test"])
        test = report.scores.get("test")
        result = FinetuneResult(
            run_id=session.run_id,
            model_uri=publishing.model_uri(session, job, dataset),
            best_epoch=best.epoch,
            best_val_accuracy=best.value(ACCURACY),
            best_val_loss=best.value(LOSS),
            val_accuracy_interval=model_interval(report.scores["val"], ACCURACY),
            test_accuracy=test.metrics["accuracy"] if test else None,
            test_loss=test.metrics["loss"] if test else None,
            test_accuracy_interval=model_interval(test, ACCURACY) if test else None,
            temperature=report.calibration.temperature if report.calibration else 1.0,
            classes=list(dataset.classes),
            dataset_digest=dataset.digest,
            **report.fields(),
        )
        return session.finish(result)


def _name(settings: Settings) -> str:
    always = {"batch_size": settings.batch_size, "lr": settings.lr}
    others = settings.differences(Settings(recipe=settings.recipe))
    for plain_fact in ("model_name", "weights", "img_size", "device", "precision", "seed"):
        others.pop(plain_fact, None)
    model = "_".join(settings.model_name.partition(".")[0].split("_")[:2])
    rest = wording.setting_name(always | others | {"seed": settings.seed})
    return f"{model}-{settings.recipe}-{rest}"[:200]
