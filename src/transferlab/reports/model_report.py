"""The report on one model: its verdict, its advice and its page."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from transferlab.data import augment, cached_splits
from transferlab.evaluation import comparisons, decision_scores, statistics
from transferlab.evaluation.calibration import calibration_error
from transferlab.evaluation.decision_scores import Decisions
from transferlab.evaluation.model_scores import Assessed, Score
from transferlab.evaluation.predictions import Predictions
from transferlab.reports import figures, pages
from transferlab.reports.contact_sheets import contact_sheet
from transferlab.reports.galleries import Galleries
from transferlab.results import Verdict
from transferlab.runtime.model_config import ModelConfig
from transferlab.runtime.tasks import METRICS, Metric
from transferlab.text.wording import images_of
from transferlab.training.job import Job, TrainingResult

_FITTED_ON = {"cv": "the cross-validated predictions", "val": "the validation images"}


@dataclass(frozen=True)
class Calibration:
    basis: str
    temperature: float
    before: float
    after: float
    figure: bytes

    @classmethod
    def of(
        cls, split: str, temperature: float, before: Predictions, after: Predictions
    ) -> Self | None:
        """Nothing for a task that gives no probabilities."""
        if "calibrate" in before.task.meaningless:
            return None
        errors = calibration_error(before), calibration_error(after)
        figure = figures.calibration({"before": before, "after": after})
        return cls(_FITTED_ON.get(split, "these images"), temperature, *errors, figure)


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
    run_id: str = ""  # These two are of a published model.
    model_uri: str = ""
    model_config: ModelConfig | None = None  # Of a finished model, which has its rules.
    otherwise: str = ""  # What to do next, if there is no advice.
    in_study: bool = False  # Whether it is one training among many, which needs no advice.
    stopped: str = ""  # Why its study ended it before its last epoch.

    @cached_property
    def outcomes(self) -> list[Decisions]:
        """For each split on which there is a cost or a marked share to report."""
        if not self.model_config:
            return []
        found = (decision_scores.outcome(*each, self.model_config) for each in self.scores.items())
        return [each for each in found if each.cost or each.review]

    @property
    def decisions(self) -> Decisions | None:
        """On the last split, which is the best evidence."""
        return self.outcomes[-1] if self.outcomes else None

    @property
    def escapes_figure(self) -> bytes:
        """On the first split whose images can be marked."""
        assert self.model_config
        split, scores = next(each for each in self.scores.items() if each[1].reasons is not None)
        names = decision_scores.guarded(self.model_config)
        return figures.escapes(scores, names, images_of(split, len(scores)))

    @property
    def metric(self) -> Metric:
        monitor = self.params.get("monitor")
        return METRICS[monitor] if monitor else self._final.task.metrics[0]

    @property
    def _final(self) -> Predictions:
        """On the last split, which is the best evidence."""
        return list(self.scores.values())[-1]

    def rule_metrics(self) -> dict[str, float]:
        """How its calibration and its marks for a person turned out."""
        found = {"temperature": self.calibration.temperature if self.calibration else 1.0}
        if self.calibration:
            found["calibration_error_before"] = self.calibration.before
            found["calibration_error_after"] = self.calibration.after
        return found | (self.decisions.metrics() if self.decisions else {})

    @cached_property
    def summary(self) -> dict[str, Score]:
        return {
            split: statistics.score_of(each, self.metric) for split, each in self.scores.items()
        }

    @property
    def standing(self) -> str:
        """A clause on its score. An error in the labels' unit says nothing without a yardstick."""
        (split, score), metric = list(self.summary.items())[-1], self.metric
        images = images_of(split, score.images)
        said = f"{metric.label} is {metric.format(score.value)} on the {images}"
        if not metric.yardstick:
            return said
        constant = metric.format(statistics.best_constant(self._final, metric))
        return f"{said}, against {constant} for always answering {metric.yardstick}"

    @cached_property
    def verdict(self) -> Verdict:
        """The score on the last split, how sure it is, and what to do next."""
        (split, score), metric = list(self.summary.items())[-1], self.metric
        low, high = map(metric.format, score.interval)
        found = f"The model's {self.standing}."
        sure = f"On new images of the same kind, expect {low} to {high} (the 95% interval)"
        if split == "val":
            chosen = "epoch" if self.training and self.training.history else "model"
            sure += f", or a little worse, as these images also chose the {chosen}"
        if split == "train":
            sure = "The model has learnt these images, so this says little about new ones"
        then = next(iter(self._steps), self.otherwise)
        if self.stopped and self.training:
            ended = f"This training was stopped after epoch {len(self.training.history)}"
            return Verdict(found=f"{ended}, as {self.stopped}.", sure=found, next=then)
        return Verdict(found=found, sure=f"{sure}.", next=then)

    def fields(self) -> dict[str, Any]:
        """Those of an `Assessed` result."""
        final, metric = self._final, self.metric
        kind, split = pages.detail_of(final), list(self.scores)[-1]
        return kind.facts(final, split) | {
            "conclusion": self.verdict,
            "task": final.task.name,
            "monitor": metric.name,
            "scores": self.summary,
            "metrics": {
                name: {m.name: each.metrics[m.name] for m in each.telling_metrics(metric)}
                for name, each in self.scores.items()
            },
            "constant": statistics.best_constant(final, metric),
            "advice": self._steps + kind.remarks(final, split, metric),
            "decisions": self.decisions,
        }

    @cached_property
    def _steps(self) -> list[str]:
        """What would improve the model, the most pressing first. Each is one sentence."""
        if self.in_study:
            return []
        split, detail = next(iter(self.scores.items()))
        constant = statistics.guessing(statistics.SeedRuns("", {0: self._final}, self.metric))
        steps = comparisons.like_guessing(self.metric, constant)
        steps += self.galleries.warnings
        steps += self.decisions.warnings() if self.decisions else []
        if split != "test":
            steps += pages.detail_of(detail).advice(detail, split)
        if not (self.training and self.training.best):
            return steps
        plain = detail.decided(costs=()).metrics  # As training counts.
        learnt = self.training.history[-1].train
        if any(learnt[name] - plain[name] > 0.1 for name in learnt if METRICS[name].is_share):
            steps.append(
                "It does far better on its training images than on others, so more labels would "
                "probably help, which `transferlab transfer` can test."
            )
        if self.training.best.epoch == len(self.training.history):
            steps.append(
                "The last epoch was the best, so more epochs (finetune --epochs) may help."
            )
        return steps

    def write(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        if self.curves:
            (folder / "curves.png").write_bytes(self.curves)
        split, detail = next(iter(self.scores.items()))
        if detail.reasons is None and self.model_config and self.model_config.makes_promises:
            # Cross-validated images beside a validation split: only their novelty is unknown.
            uncertain = self.model_config.reasons(
                detail.values, detail.predicted, np.zeros(len(detail))
            )
            detail = replace(detail, reasons=uncertain)
        pages.write(
            folder / "report.html",
            detail.task.report,
            report=self,
            split=split,
            detail=detail,
            others=[each for each in detail.telling_metrics(self.metric) if each != self.metric],
            remarks=Assessed(run_id=self.run_id, **self.fields()).remarks(),
            **pages.detail_of(detail).sections(detail),
        )


def augmented(job: Job) -> bytes:
    """A figure of three draws each of eight training images."""
    images = cached_splits.ImageTensor(job.train.key, torch.device("cpu"))
    places = np.unique(np.linspace(0, len(job.train) - 1, 8).astype(int)).repeat(3)
    rows = torch.tensor(job.train.rows[places])
    torch.manual_seed(job.settings.seed)
    maps = augment.draw(images.aspects[rows], job.settings)
    pixels = augment.apply(images.take(rows), maps, job.model_config.view)
    captions = [job.train.task.shown(job.train.items[place].label) for place in places]
    return contact_sheet(list((pixels * 255).byte().numpy()), captions)
