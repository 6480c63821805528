"""A transfer study's tables, figures and page."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from transferlab.evaluation.predictions import Predictions
from transferlab.reports import contact_sheets, pages, tables
from transferlab.reports.classification import confusion
from transferlab.runs.runner import Runner
from transferlab.runtime.formats import stored_text
from transferlab.runtime.tasks import Classification, Metric
from transferlab.runtime.tasks.classification.metrics import ACCURACY
from transferlab.studies.transfer import figures
from transferlab.studies.transfer.arms import Arm, Arms
from transferlab.studies.transfer.interface import ArmResult, TransferResult
from transferlab.studies.transfer.verdict import judge
from transferlab.training.job import TrainingResult

_DOMAINS = {"source": "for pretraining", "target": "for the task"}
_CSV = (
    *("per_class", "method", "train_size", "best_epoch", "validation", "test_accuracy"),
    *("test_loss", "seconds", "trainable_parameters", "feature_change", "replicate", "run_id"),
    "test_score",
)


def conclude(
    runner: Runner,
    arms: Arms,
    title: str,
    task: str,
    params: dict[str, Any],
    shown: str,
    pixels: np.ndarray | None,
    extra: dict[str, Any],
) -> TransferResult:
    """Log the verdict, tables and figures, and finish the run.

    Confusions and samples are from the split `shown`, whose images are `pixels` if they may show.
    """
    session = runner.session
    session.settle()
    summary, comparisons, verdict = judge(arms)
    metric = arms.metric
    rows = {
        arm: _row(arm, each, runner.run_id(arm.name), metric) for arm, each in arms.finished.items()
    }
    result = TransferResult(
        run_id=session.run_id,
        runs=list(rows.values()),
        summary=summary,
        comparisons=comparisons,
        conclusion=verdict,
        monitor=metric.name,
        failed={arm.name: cause for arm, cause in arms.failed.items()},
    )
    first = next(iter(arms.finished.values()))
    test = first.scores["test"]
    drawn = {"accuracy.png": figures.scores(summary, arms)}
    if isinstance(test.task, Classification):
        matrices = {
            k: np.sum([confusion(r.scores[shown]) for r in v], 0) for k, v in arms.cells.items()
        }
        drawn["confusion.png"] = figures.confusions(matrices, test.task.outputs)
    if trained := {cell: runs for cell, runs in arms.cells.items() if runs[0].history}:
        drawn["curves.png"] = figures.curves(trained, arms)
    if pixels is not None:
        drawn["samples.png"] = _gallery(arms, shown, pixels, extra.get("samples", []))
    details = {
        "torch_version": torch.__version__,
        "device": first.device,
        "classes": test.task.outputs,
        "test_labels": test.targets.tolist(),
        **result.model_dump(include={"summary", "comparisons", "verdict", "failed"}),
        "runs": [_details(row, arms.finished[arm]) for arm, row in rows.items()],
    }
    for cell in summary:
        means = {ACCURACY.name: cell.test_accuracy, metric.name: cell.judged()[0]}
        suffix = f"{cell.method}_k{cell.per_class}"
        known = {name: mean for name, mean in means.items() if mean is not None}
        session.run.log({f"mean_test_{name}_{suffix}": mean for name, mean in known.items()})
    with session.run.artifacts() as folder:
        for name, content in drawn.items():
            (folder / name).write_bytes(content)
        (folder / "results.json").write_text(stored_text(details | extra))
        cells = ([getattr(row, column) for column in _CSV] for row in result.runs)
        tables.write(folder / "comparison.csv", _CSV, cells)
        values = {"title": title, "task": task, "metric": metric, "shown": shown, "config": params}
        pages.write(
            folder / "report.html", "transfer", result=result, figures=drawn, per=arms.per, **values
        )
    return session.finish(result)


def _row(arm: Arm, result: TrainingResult, run_id: str | None, metric: Metric) -> ArmResult:
    test = result.scores["test"].metrics
    return ArmResult(
        run_id=run_id,
        **arm._asdict(),
        **result.model_dump(include=set(ArmResult.model_fields)),
        best_epoch=result.best.epoch if result.best else None,
        validation=result.held_out.get(ACCURACY.name, result.held_out[metric.name]),
        test_accuracy=test.get(ACCURACY.name),
        test_score=test[metric.name],
        test_loss=test["loss"],
    )


def _details(row: ArmResult, result: TrainingResult) -> dict[str, Any]:
    test = result.scores["test"]
    return {
        **result.model_dump(),
        **row.model_dump(),
        "confusion_matrix": confusion(test).tolist()
        if isinstance(test.task, Classification)
        else None,
        "predictions": test.predicted.tolist(),
        "confidence": test.confidence.round(6).tolist(),
        "probabilities": test.values.round(6).tolist(),
        **notable(test),
    }


def notable(scores: Predictions) -> dict[str, list[int]]:
    """Places in a split: the first eight mistakes, and the four least confident images."""
    return {
        "mistakes": np.flatnonzero(~scores.correct)[:8].tolist(),
        "least_confident": np.argsort(scores.confidence, kind="stable")[:4].tolist(),
    }


def _gallery(
    arms: Arms, split: str, pixels: np.ndarray, samples: Sequence[dict[str, Any]]
) -> bytes:
    """The samples given, then a row for each arm of the first replicate."""
    columns, first = 12, min(arm.replicate for arm in arms.finished)
    pictures = [np.rint(255 * np.array([each["pixels"]])).astype(np.uint8) for each in samples]
    captions = [f"{_DOMAINS[each['domain']]}\n{each['label']}" for each in samples]
    for arm in (arm for arm in arms.finished if arm.replicate == first):
        while len(pictures) % columns:  # Blanks, to the end of the row.
            pictures.append(np.full((1, 1, 1), 255, np.uint8))
            captions.append("")
        scores = arms.finished[arm].scores[split]
        task, answers = scores.task, scores.task.decode(scores.predicted)
        rows = pages.detail_of(scores).varied_mistakes(scores, 8)
        for row in rows + (
            notable(scores)["least_confident"] if "confidence" in task.served else []
        ):
            label, said = task.shown(scores.labels[row]), task.shown(answers[row])
            pictures.append(pixels[row])
            captions.append(f"{arm.method}, {arm.per_class} each\nis {label}\nsaid {said}")
    return contact_sheets.contact_sheet(pictures, captions, columns, side=1.3)
