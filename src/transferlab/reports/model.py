"""The report on one model, and the pictures in it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from transferlab import wording
from transferlab.evaluation import statistics
from transferlab.evaluation.predictions import Predictions
from transferlab.reports import pages
from transferlab.reports.sheets import overlay
from transferlab.results import Interval, Outcome
from transferlab.runtime.explain import heat_maps
from transferlab.runtime.predictor import Predictor

_GALLERY = 8


@dataclass(frozen=True)
class Shown:
    path: str
    label: str
    predicted: str
    confidence: float
    pixels: np.ndarray
    heat: np.ndarray | None


@dataclass(frozen=True)
class Calibration:
    basis: str
    temperature: float
    before: float
    after: float
    figure: bytes


@dataclass
class ModelReport:
    title: str
    scores: dict[str, Predictions]  # By split. The last one is shown in detail.
    config: dict[str, Any]
    outcome: Outcome | None = None
    curves: bytes | None = None
    calibration: Calibration | None = None
    galleries: dict[str, list[Shown]] = field(default_factory=dict)
    commands: dict[str, str] = field(default_factory=dict)

    def advice(self) -> list[str]:
        outcome, detail = self.outcome, list(self.scores.values())[-1]
        # A model that was chosen for its rare classes is not meant to win on plain accuracy.
        rare = self.config.get("monitor") in ("balanced_accuracy", "macro_f1")
        metric = "balanced_accuracy" if rare else "accuracy"
        advice = wording.like_guessing(
            metric, statistics.guessing(statistics.SeedRuns("", {0: detail}, metric))
        )
        if outcome and "test" not in self.scores:
            advice.append(
                "These validation images also chose the epoch, so the score is a little flattering."
            )
        if outcome and outcome.best.epoch == len(outcome.history):
            advice.append("The last epoch was the best, so more epochs may still help.")
        if outcome and outcome.history[-1].train_accuracy - outcome.best.val_accuracy > 0.1:
            advice.append(
                "Training accuracy is far above validation accuracy. More labels are the usual "
                "cure, and `transferlab transfer` shows whether they would pay."
            )
        tally = detail.tally()
        weakest = int(np.where(tally.actual > 0, tally.recall, np.inf).argmin())
        if tally.recall[weakest] < detail.metrics["accuracy"] - 0.1:
            advice.append(
                f"The weakest class is {detail.classes[weakest]}, with {tally.hits[weakest]:.0f} "
                f"of {tally.actual[weakest]} right. Check its labels, and add images of it first."
            )
        return advice

    def write(self, folder: Path) -> None:
        split, detail = list(self.scores.items())[-1]
        confusion = detail.confusion()
        mistakes = confusion * (1 - np.eye(len(confusion), dtype=int))
        worst = np.argsort(-mistakes, axis=None, kind="stable")[:10]
        pairs = [divmod(int(cell), len(confusion)) for cell in worst if mistakes.flat[cell]]
        pages.write(
            folder / "report.html",
            "model",
            report=self,
            intervals={name: accuracy_interval(each) for name, each in self.scores.items()},
            split=split,
            classes=detail.classes,
            tally=detail.tally(),
            confusion=confusion.tolist(),
            confused=pairs,
            advice=self.advice(),
        )


def accuracy_interval(predictions: Predictions) -> Interval:
    return statistics.interval(statistics.SeedRuns("", {0: predictions}, "accuracy"))


def galleries(
    predictions: Predictions, all_pixels: np.ndarray, predictor: Predictor
) -> dict[str, list[Shown]]:
    p, by_confidence = predictions, np.argsort(predictions.confidence, kind="stable")
    chosen = {
        "Most confident mistakes": by_confidence[~p.correct[by_confidence]][::-1][:_GALLERY],
        "Least confident images": by_confidence[:_GALLERY],
    }
    shown = {}
    for title, rows in chosen.items():
        if len(rows):
            pixels = all_pixels[rows]
            heat = heat_maps(predictor, pixels)
            shown[title] = [
                Shown(
                    p.paths[row],
                    p.classes[p.labels[row]],
                    p.classes[p.predicted[row]],
                    float(p.confidence[row]),
                    pixels[place],
                    None if heat is None else overlay(pixels[place], heat[place]),
                )
                for place, row in enumerate(rows)
            ]
    return shown
