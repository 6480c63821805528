"""Scoring a model on labelled images that it did not train on."""

from typing import Any, Literal

import numpy as np
from pydantic import ConfigDict, Field

from transferlab.commands.base import Target, command
from transferlab.config import Costs, DeviceOptions, RunOptions, UserPath, as_params, setting
from transferlab.data.options import DataOptions
from transferlab.evaluation import costs, task_options
from transferlab.evaluation.model_scores import Assessed
from transferlab.evaluation.predictions import Predictions
from transferlab.host.paths import writable_folder
from transferlab.reports import tables
from transferlab.runtime.tasks import METRICS, Interval
from transferlab.runtime.tasks.classification.metrics import ACCURACY, COST
from transferlab.text import console

_DRAWN = 48


class EvaluateOptions(DeviceOptions):
    split: Literal["train", "val", "test", "all"] | None = setting(
        None,
        "The images to score: val, or the new ones of a folder with no splits.",
    )
    costs: Costs = setting(
        None, "Price the model's answers at these costs, as defect=10. The default is its own."
    )
    figure: UserPath | None = setting(
        None, "Draw the worst and the least sure answers, in this .png file."
    )


class EvaluateResult(Assessed):
    """Beside these fields, it has each metric that applies, under its name."""

    model_config = ConfigDict(extra="allow")

    split: str
    count: int
    left_out: int = 0
    left_out_images: dict[str, str] = Field(default_factory=dict)  # Each name with the reason.
    selection: str = ""  # How many images were scored, and why others were left out.
    accuracy: float | None = None
    accuracy_interval: Interval | None = None
    loss: float
    uncalibrated_loss: float
    calibration_error: float | None  # Of a model that gives probabilities.

    def details(self) -> list[str]:
        others = [
            f"{METRICS[name].label} {METRICS[name].format(value)}"
            for name, value in self
            if name in METRICS and value is not None and name not in (self.monitor, COST.name)
        ]
        return [f"Other metrics: {', '.join(others)}.", *super().details(), self.selection]


@command("evaluate RUN --split test")
def evaluate(
    run: str,
    *,
    target: Target,
    options: EvaluateOptions,
    data: DataOptions,
    output: RunOptions,
) -> EvaluateResult:
    """Score a model on its own held-out images, or on new labelled ones."""
    from transferlab.data import cached_splits
    from transferlab.evaluation.statistics import model_interval
    from transferlab.reports import galleries, pages
    from transferlab.reports.model_report import Calibration, ModelReport
    from transferlab.runs import fair_images, model_answers, model_lookup, run_files
    from transferlab.tracking.session import Invocation, record

    if output.save_dir:
        pages.report_in(output.save_dir, "Evaluation of")
    predictor = model_lookup.load(run, options.device, options.precision)
    task_options.check(predictor.config.task, dict(options))
    prices = costs.by_class(options.costs, predictor.config.task.outputs)
    config = fair_images.with_logged_groups(target.store, run, predictor.config)
    if data.data_root is None:
        data, selection = fair_images.own_images(
            target.store, run, config, data, options.split or "val"
        )
    else:
        selection = fair_images.new_images(data, [config], options.split)
    split, items = selection.split, selection.items
    if options.figure:
        writable_folder(options.figure.parent)
    origin, temperature = predictor.config.origin, predictor.config.temperature
    params = {"model": run, **origin.get("settings", {}), **as_params(data)}
    params |= options.model_dump(exclude={"figure"}, exclude_none=True) | {"split": split}
    invocation = Invocation("evaluate", as_params(data), resumable=False)
    on = f"{data.data_root.name}-{split}" if data.data_root else split
    with record(target, f"evaluate-{on}", invocation, output) as session:
        run_files.announce_pictures(session, output)
        scores = model_answers.score(predictor, items).priced(prices)
        before = scores.tempered(1 / temperature)
        report = ModelReport(f"Evaluation of {console.redact(run)}", {split: scores}, params)
        report.model_config = predictor.config
        report.otherwise = "The report shows its mistakes, and its other scores."
        report.calibration = Calibration.of(split, temperature, before, scores)
        session.run.log(scores.metrics, origin.get("tags"), params)
        run_files.log_scores(session.run, split, scores, items)
        pixels = cached_splits.cache_images(items, predictor.config).array
        sheet = _sheet(scores, pixels)
        if options.figure:
            options.figure.write_bytes(sheet)
        with session.run.artifacts() as folder:
            run_files.write_config(folder, params)
            tables.write_predictions(folder, split, scores)
            if selection.reasons:
                tables.write(folder / "left_out.csv", ["path", "reason"], selection.reasons.items())
            if output.report_images:
                (folder / "predictions.png").write_bytes(sheet)
            report.galleries = galleries.draw(scores, items, predictor, output.report_images)
            report.write(folder)
        told: dict[str, Any] = {
            each.name: scores.metrics[each.name] for each in scores.telling_metrics(report.metric)
        }
        result = EvaluateResult(
            run_id=session.run_id,
            split=split,
            count=len(items),
            left_out=sum(selection.left_out.values()),
            left_out_images=selection.reasons,
            selection=selection.text(),
            **told,
            **report.fields(),
            accuracy_interval=model_interval(scores, ACCURACY) if ACCURACY.name in told else None,
            uncalibrated_loss=before.metrics["loss"],
            calibration_error=report.calibration.after if report.calibration else None,
        )
        return session.finish(result)


def _sheet(scores: Predictions, pixels: np.ndarray) -> bytes:
    """The largest mistakes first, and then the least confident."""
    from transferlab.reports import contact_sheets

    task, captions = scores.task, []
    rows, answers = (
        np.lexsort((scores.confidence, -scores.errors))[:_DRAWN],
        task.decode(scores.predicted),
    )
    for row in rows:
        sure = f" {scores.confidence[row]:.0%}" if "confidence" in task.served else ""
        truth = "right" if scores.correct[row] else f"labelled {task.shown(scores.labels[row])}"
        captions.append(f"{task.shown(answers[row])}{sure}\n{truth}")
    return contact_sheets.contact_sheet(list(pixels[rows]), captions)
