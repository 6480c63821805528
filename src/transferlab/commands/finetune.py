"""Fine-tuning one model."""

from dataclasses import replace

from transferlab.commands.base import Target, command
from transferlab.config import (
    ModelOptions,
    Options,
    Settings,
    TrainingRunOptions,
    as_params,
    setting,
)
from transferlab.data.options import DataOptions
from transferlab.evaluation.model_scores import ModelResult
from transferlab.runtime.tasks import Interval
from transferlab.text import console, wording


class FinetuneOptions(Options):
    checkpoint_seconds: float = setting(
        60, "Save the state for resuming once this long has passed.", ge=0
    )


class FinetuneResult(ModelResult):
    best_epoch: int
    best_val_accuracy: float | None = None
    best_val_loss: float
    val_accuracy_interval: Interval | None = None
    test_loss: float | None = None
    test_accuracy_interval: Interval | None = None
    temperature: float

    def details(self) -> list[str]:
        kept = f"Epoch {self.best_epoch} did best on the validation images, and was kept."
        if self.best_val_accuracy is not None and (self.monitor != "accuracy" or not self.scores):
            on_test = (
                "" if self.test_accuracy is None else f", and {self.test_accuracy:.1%} on test"
            )
            kept += f" Its plain accuracy is {self.best_val_accuracy:.1%} there{on_test}."
        return [kept, *super().details()]


@command("finetune --data-root photos --flip false")
def finetune(
    *,
    target: Target,
    data: DataOptions,
    settings: Settings,
    output: TrainingRunOptions,
    model: ModelOptions,
    options: FinetuneOptions,
) -> FinetuneResult:
    """Fine-tune one model, and log it."""
    from transferlab.data import augment
    from transferlab.reports.model_report import augmented
    from transferlab.runs import data_defaults, publishing
    from transferlab.runs.opening import Opening
    from transferlab.runs.planner import load_data, resolve

    given, settings = settings, resolve(settings)
    dataset = load_data(data, [settings.weights], begun=[target.resume])
    settings = settings.changed(**data_defaults.defaults(dataset, given))
    opening = Opening(target, dataset, data, output, model)
    clock, method = opening.clock, opening.finetune
    settings = opening.shaped(settings, given.img_size)
    clock.planned = method.seconds(settings)
    clock.closing += method.publishing_seconds(settings)
    console.say(
        f"Model: {settings.model_name}, weights {settings.weights}, "
        f"on {settings.device} in {settings.precision}.\n{augment.describe(settings)}"
    )
    clock.announce(1, clock.total() + method.decoding_seconds(settings))
    job = replace(method.job(settings), name=_name(settings), **dict(options))
    with opening.run("finetune", job.name, as_params(settings, options), settings) as runner:
        opening.log_start(runner.session, job.params)
        if output.report_images and settings.augment:
            with runner.session.run.artifacts() as folder:
                (folder / "augmented.png").write_bytes(augmented(job))
        trained = runner.run_one(job)
        report = publishing.publish(opening, runner, job)
        fields = (
            trained.metrics() | report.rule_metrics() | publishing.result_fields(report, dataset)
        )
        return runner.session.finish(FinetuneResult.model_validate(fields))


def _name(settings: Settings) -> str:
    always = {"batch_size": settings.batch_size, "lr": settings.lr}
    others = settings.differences(Settings(recipe=settings.recipe, crop=settings.crop))
    if settings.crop != Settings(recipe=settings.recipe).crop:
        others["crop"] = settings.crop
    for plain_fact in ("model_name", "weights", "img_size", "device", "precision", "seed"):
        others.pop(plain_fact, None)
    rest = wording.setting_name(always | others | {"seed": settings.seed})
    return f"{wording.network(settings.model_name)}-{settings.recipe}-{rest}"[:200]
