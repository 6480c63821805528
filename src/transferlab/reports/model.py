"""The report on one model, and the pictures in it."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from transferlab.console import abbreviate
from transferlab.data import augment, cached
from transferlab.data.dataset import Item
from transferlab.evaluation import deciding, statistics, verdicts
from transferlab.evaluation.calibration import calibration_error
from transferlab.evaluation.metrics import ACCURACY, METRICS, Metric
from transferlab.evaluation.outcomes import Decisions
from transferlab.evaluation.predictions import Predictions
from transferlab.evaluation.tally import grades_of
from transferlab.reports import figures, pages
from transferlab.reports.sheets import contact_sheet, overlay
from transferlab.runtime.explain import heat_maps
from transferlab.runtime.images import preprocess
from transferlab.runtime.model_config import ModelConfig
from transferlab.runtime.predictor import Predictor
from transferlab.training.job import Job, TrainingResult

_GALLERY = 8
SPLIT_WORDS = {"cv": "the out-of-fold predictions", "val": "the validation split"}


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

    @classmethod
    def of(cls, basis: str, temperature: float, before: Predictions, after: Predictions) -> Self:
        errors = calibration_error(before), calibration_error(after)
        return cls(
            basis, temperature, *errors, figures.calibration({"before": before, "after": after})
        )

    def metrics(self) -> dict[str, float]:
        errors = {"calibration_error_before": self.before, "calibration_error_after": self.after}
        return {"temperature": self.temperature, **errors}


@dataclass
class ModelReport:
    """A model's page. Its detail and advice are from the first split of `scores`.

    For a training that is the validation split: the test split gives a score, and nothing that
    anyone could tune on.
    """

    title: str
    scores: dict[str, Predictions]
    params: dict[str, Any]
    training: TrainingResult | None = None
    curves: bytes | None = None
    calibration: Calibration | None = None
    galleries: dict[str, list[Shown]] = field(default_factory=dict)
    commands: dict[str, str] = field(default_factory=dict)
    model_config: ModelConfig | None = None  # Of a finished model, which has its rules.

    @cached_property
    def outcomes(self) -> list[Decisions]:
        """For each split on which there is a cost or a marked share to report."""
        config = self.model_config
        found = [deciding.outcome(*each, config) for each in self.scores.items()] if config else []
        return [each for each in found if each.cost or each.review]

    @property
    def decisions(self) -> Decisions | None:
        """On the last split, which is the best evidence."""
        return self.outcomes[-1] if self.outcomes else None

    @property
    def metric(self) -> Metric:
        return METRICS[self.params.get("monitor", ACCURACY.name)]

    def estimate(self, split: str, metric: Metric) -> str:
        scores = self.scores[split]
        interval = statistics.model_interval(scores, metric, cross_validated=split == "cv")
        return metric.with_interval(scores.metrics[metric.name], interval)

    def advice(self) -> list[str]:
        split, detail = next(iter(self.scores.items()))
        training = None if split == "cv" else self.training  # A probe has no epochs to advise on.
        constant = statistics.guessing(statistics.SeedRuns("", {0: detail}, self.metric))
        advice = verdicts.like_guessing(self.metric, constant)
        if self.metric.needs == "grades":
            order = [detail.classes[place] for place in np.argsort(grades_of(detail.classes))]
            advice.append(f"Kappa takes the classes in this order: {abbreviate(order, 20)}.")
        if training and "test" not in self.scores:
            advice.append(
                "These validation images also chose the epoch, so the score is a little flattering."
            )
        if training and training.best.epoch == len(training.history):
            advice.append("The last epoch was the best, so more epochs may still help.")
        likeliest = np.mean(detail.probabilities.argmax(1) == detail.labels)  # As training counts.
        if training and training.history[-1].train_accuracy - likeliest > 0.1:
            advice.append(
                "Training accuracy is far above validation accuracy. More labels are the usual "
                "cure, and `transferlab transfer` shows whether they would pay."
            )
        tally = detail.tally()
        weakest = int(np.where(tally.actual > 0, tally.recall, np.inf).argmin())
        on_purpose = detail.miss_costs is not None  # Costs trade one class's recall for another's.
        if (
            split != "test"
            and not on_purpose
            and tally.recall[weakest] < detail.metrics["accuracy"] - 0.1
        ):
            advice.append(
                f"The weakest class is {detail.classes[weakest]}, with {tally.hits[weakest]:.0f} "
                f"of {tally.actual[weakest]} right. Check its labels, and add images of it first."
            )
        return advice

    def write(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        if self.curves:
            (folder / "curves.png").write_bytes(self.curves)
        split, detail = next(iter(self.scores.items()))
        confusion = detail.confusion()
        mistakes = confusion * (1 - np.eye(len(confusion), dtype=int))
        worst = np.argsort(-mistakes, axis=None, kind="stable")[:10]
        pairs = [divmod(int(cell), len(confusion)) for cell in worst if mistakes.flat[cell]]
        pages.write(
            folder / "report.html",
            "model",
            report=self,
            split=split,
            classes=detail.classes,
            tally=detail.tally(),
            confusion=confusion.tolist(),
            confused=pairs,
            advice=self.advice(),
            metrics=detail.telling_metrics(self.metric),
            precision_recall=figures.precision_recall(detail),
        )


def galleries(
    predictions: Predictions, items: list[Item], predictor: Predictor
) -> dict[str, list[Shown]]:
    p, by_confidence = predictions, np.argsort(predictions.confidence, kind="stable")
    chosen = {
        "Most confident mistakes": by_confidence[~p.correct[by_confidence]][::-1][:_GALLERY],
        "Least confident images": by_confidence[:_GALLERY],
    }
    shown = {}
    for title, ranked in chosen.items():
        # A file that was moved during the training costs its picture, and not the run.
        if rows := [row for row in ranked if items[row].path.is_file()]:
            pixels = np.stack([preprocess(predictor.config, items[row].path) for row in rows])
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


def augmented(job: Job) -> bytes:
    """A figure of three draws each of eight training images."""
    images = cached.ImageTensor(job.train.key, torch.device("cpu"))
    places = np.unique(np.linspace(0, len(job.train) - 1, 8).astype(int)).repeat(3)
    rows = torch.tensor(job.train.rows[places])
    torch.manual_seed(job.settings.seed)
    maps = augment.draw(images.aspects[rows], job.settings)
    pixels = augment.apply(images.take(rows), maps, job.settings.img_size)
    captions = [job.train.items[place].label for place in places]
    return contact_sheet(list((pixels * 255).byte().numpy()), captions)
