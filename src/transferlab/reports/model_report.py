"""The report on one model: its verdict, its advice and its page."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from scipy import stats

from transferlab.data import augment, cached_splits
from transferlab.evaluation import comparisons, cost_and_review, statistics
from transferlab.evaluation.calibration import calibration_error
from transferlab.evaluation.metrics import ACCURACY, METRICS, Metric
from transferlab.evaluation.model_scores import Decisions, Score, images_of, not_in
from transferlab.evaluation.predictions import Predictions
from transferlab.evaluation.tally import grades_of
from transferlab.reports import figures, pages
from transferlab.reports.contact_sheets import contact_sheet
from transferlab.reports.galleries import Galleries, confused_pairs
from transferlab.runtime.model_config import ModelConfig
from transferlab.text.console import abbreviate
from transferlab.training.job import Job, TrainingResult

SPLIT_WORDS = {"cv": "the cross-validated predictions", "val": "the validation images"}
# Fewer images of a class than this cannot single it out.
_FEWEST_TO_JUDGE = 10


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
    galleries: Galleries = field(default_factory=Galleries)
    commands: dict[str, str] = field(default_factory=dict)
    model_config: ModelConfig | None = None  # Of a finished model, which has its rules.
    otherwise: str = ""  # What to do next, if there is no advice.
    in_study: bool = False  # Whether it is one training among many, which needs no advice.
    stopped: str = ""  # Why its study ended it before its last epoch.

    @cached_property
    def outcomes(self) -> list[Decisions]:
        """For each split on which there is a cost or a marked share to report."""
        config = self.model_config
        found = (
            [cost_and_review.outcome(*each, config) for each in self.scores.items()]
            if config
            else []
        )
        return [each for each in found if each.cost or each.review]

    @property
    def decisions(self) -> Decisions | None:
        """On the last split, which is the best evidence."""
        return self.outcomes[-1] if self.outcomes else None

    @property
    def metric(self) -> Metric:
        return METRICS[self.params.get("monitor", ACCURACY.name)]

    def score(self, split: str) -> Score:
        scores = self.scores[split]
        interval = statistics.model_interval(scores, self.metric)
        return Score(images=len(scores), value=scores.metrics[self.metric.name], interval=interval)

    @cached_property
    def summary(self) -> dict[str, Score]:
        return {split: self.score(split) for split in self.scores}

    def verdict(self) -> str:
        """The score on the last split, how sure it is, and what to do next."""
        (split, score), metric = list(self.summary.items())[-1], self.metric
        low, high = map(metric.format, score.interval)
        chose = "epoch" if self.training and not self.training.cross_validation else "model"
        flattered = f", or a little worse, as these images also chose the {chose}"
        sure = f"On new images of the same kind, expect {low} to {high} (the 95% interval)"
        sure += flattered if split == "val" else ""
        if split == "train":
            sure = "The model has learnt these images, so this says little about new ones"
        lines = [
            f"The model's {metric.label} is {metric.format(score.value)} on the "
            f"{images_of(split, score.images)}.",
            f"{sure}.",
        ]
        if self.stopped and self.training:
            ended = f"This training was stopped after epoch {len(self.training.history)}"
            lines = [f"{ended}, as {self.stopped}.", lines[0]]
        return "\n".join(filter(None, [*lines, next(iter(self._steps), self.otherwise)]))

    def fields(self) -> dict[str, Any]:
        """Those of an `Assessed` result."""
        return {
            "verdict": self.verdict(),
            "monitor": self.metric.name,
            "scores": self.summary,
            "advice": self.advice(),
            "decisions": self.decisions,
        }

    def advice(self) -> list[str]:
        classes = next(iter(self.scores.values())).classes
        if self.metric.needs != "grades":
            return self._steps
        order = abbreviate([classes[place] for place in np.argsort(grades_of(classes))], 20)
        return [*self._steps, f"Kappa takes the classes in this order: {order}."]

    @cached_property
    def _steps(self) -> list[str]:
        """What would improve the model, the most pressing first. Each is one sentence."""
        if self.in_study:
            return []
        (split, detail), final = next(iter(self.scores.items())), list(self.scores.values())[-1]
        constant = statistics.guessing(statistics.SeedRuns("", {0: final}, self.metric))
        steps = comparisons.like_guessing(self.metric, constant)
        steps += self.decisions.warnings() if self.decisions else []
        # Costs trade one class's recall for another's on purpose.
        if split != "test" and detail.miss_costs is None:
            steps += _weakest_class(detail, split)
        if split == "cv" or not self.training:  # A probe has no epochs to advise on.
            return steps
        likeliest = np.mean(detail.probabilities.argmax(1) == detail.labels)  # As training counts.
        if self.training.history[-1].train_accuracy - likeliest > 0.1:
            steps.append(
                "It does far better on its training images than on others, so more labels would "
                "probably help, which `transferlab transfer` can test."
            )
        if self.training.best.epoch == len(self.training.history):
            steps.append("The last epoch was the best, so more epochs (--epochs) may still help.")
        return steps

    def write(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        if self.curves:
            (folder / "curves.png").write_bytes(self.curves)
        split, detail = next(iter(self.scores.items()))
        others = [each for each in detail.telling_metrics(self.metric) if each != self.metric]
        pages.write(
            folder / "report.html",
            "model",
            report=self,
            split=split,
            detail=detail,
            classes=detail.classes,
            tally=detail.tally(),
            confusion=detail.confusion().tolist(),
            pairs=confused_pairs(detail),
            others=others,
            remarks=not_in(self.verdict(), self.decisions, self.metric.name, self.advice()),
            precision_recall=figures.precision_recall(detail),
        )


def _weakest_class(scores: Predictions, split: str) -> list[str]:
    """Advice on a class that does worse than the rest by more than chance, among so many."""
    tally = scores.tally()
    others = (tally.hits.sum() - tally.hits) / np.maximum(len(scores) - tally.actual, 1)
    chance = stats.binom.cdf(tally.hits, tally.actual, others) * len(scores.classes)
    weak = (tally.actual >= _FEWEST_TO_JUDGE) & (chance < statistics.ALPHA)
    weak &= tally.recall < others - 0.1
    if not weak.any():
        return []
    place = int(np.where(weak, tally.recall, np.inf).argmin())
    return [
        f"The weakest class is {scores.classes[place]}, with {tally.hits[place]:.0f} of its "
        f"{images_of(split, int(tally.actual[place]))} right, so check its labels and add images "
        "of it first."
    ]


def augmented(job: Job) -> bytes:
    """A figure of three draws each of eight training images."""
    images = cached_splits.ImageTensor(job.train.key, torch.device("cpu"))
    places = np.unique(np.linspace(0, len(job.train) - 1, 8).astype(int)).repeat(3)
    rows = torch.tensor(job.train.rows[places])
    torch.manual_seed(job.settings.seed)
    maps = augment.draw(images.aspects[rows], job.settings)
    pixels = augment.apply(images.take(rows), maps, job.settings.img_size)
    captions = [job.train.items[place].label for place in places]
    return contact_sheet(list((pixels * 255).byte().numpy()), captions)
