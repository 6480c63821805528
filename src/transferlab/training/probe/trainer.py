"""Fitting a probe's classifier, with its regularisation chosen by cross-validation."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations

import numpy as np
import torch

from transferlab.data.cached_splits import CachedSplit
from transferlab.evaluation.predictions import all_metrics, softmax
from transferlab.evaluation.tally import TINY
from transferlab.host.paths import digest
from transferlab.runtime.tensorfile import Tensors
from transferlab.training.job import CrossValidation, Epoch, Job, TrainingResult
from transferlab.training.probe import features, linear_fit

FOLDS = 5
OUT_OF_FOLD = "cv"  # The name of the out-of-fold predictions among a result's splits.


def assign_folds(labels: Sequence[object], units: Sequence[str], seed: int) -> np.ndarray:
    """A fold for each image: stratified, with the images of one unit together.

    Each unit, the largest first, goes to the fold that has least of its classes.
    """
    contents: dict[str, Counter[object]] = defaultdict(Counter)
    for label, unit in zip(labels, units, strict=True):
        contents[unit][label] += 1
    sizes, placed = Counter(labels), {}
    folds: list[Counter[object]] = [Counter() for _ in range(min(FOLDS, len(contents)))]
    for unit in sorted(contents, key=lambda unit: (-contents[unit].total(), digest(seed, unit))):
        held = [sum(fold[c] / sizes[c] * n for c, n in contents[unit].items()) for fold in folds]
        placed[unit] = min(range(len(folds)), key=lambda f: (held[f], folds[f].total()))
        folds[placed[unit]].update(contents[unit])
    return np.array([placed[unit] for unit in units])


def folds_of(split: CachedSplit, seed: int) -> np.ndarray:
    items = split.items
    return assign_folds([i.label for i in items], [i.group or i.hash for i in items], seed)


class ProbeTrainer:
    """Trains a job whose splits hold features. To the runner, the whole fit is one epoch.

    With no validation images, the out-of-fold predictions are the model's only score. Each fold's
    strength is then chosen without that fold, so that the choice cannot flatter it.
    """

    def __init__(self, job: Job) -> None:
        self.job = job
        self.history: list[Epoch] = []

    def epochs(self) -> Iterator[Epoch]:
        began, job = time.perf_counter(), self.job
        labels, everything = job.train.labels, np.arange(len(job.train))
        design = linear_fit.Design(job.train.pixels, job.train.rows)
        fit, out_of_fold = self._cross_validate(design)
        self._head = {
            "centre": design.centre,
            "classifier.weight": design.feature_weights(fit.weights[:, 0]),
            "classifier.bias": fit.bias[0].clone(),
        }
        held_out = {"val": job.val, "test": job.test}
        self._scores = {
            OUT_OF_FOLD: replace(job.train.predictions(out_of_fold), cross_validated=True)
        }
        self._scores |= {name: s.predictions(self._logits(s)) for name, s in held_out.items() if s}
        self._scores = job.decided(self._scores)
        train = all_metrics(labels, softmax(fit.logits(0, everything)))
        val = self._scores.get("val", self._scores[OUT_OF_FOLD])
        seconds = time.perf_counter() - began
        self.history.append(
            Epoch(
                epoch=1,
                frozen=True,
                train_loss=train["loss"],
                train_accuracy=train["accuracy"],
                **{f"val_{name}": value for name, value in val.metrics.items()},
                lr=0,
                epoch_seconds=seconds,
                images_per_second=len(labels) / seconds,
            )
        )
        yield self.history[0]

    def _cross_validate(self, design: linear_fit.Design) -> tuple[linear_fit.Fit, np.ndarray]:
        """The best strength's fit, whose subset 0 is all the images; and out-of-fold logits."""
        job, labels, classes = self.job, self.job.train.labels, len(self.job.train.classes)
        folds = folds_of(job.train, job.settings.seed)
        rows = [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]
        numbers = range(len(rows))
        nested = not job.val and len(rows) > 2
        # The folds that each subset leaves out. A pair serves the inner loop of both its folds.
        left_out = [(), *combinations(numbers, 1), *(combinations(numbers, 2) if nested else ())]
        weight = np.ones(len(labels))
        if job.settings.class_weight == "balanced":
            weight /= np.bincount(labels)[labels]
        shares = np.stack([weight * ~np.isin(folds, out) for out in left_out], axis=1)

        def loss(fit: linear_fit.Fit, fold: int, also_out: int | None = None) -> float:
            out = tuple(sorted({fold, fold if also_out is None else also_out}))
            shares = softmax(fit.logits(left_out.index(out), rows[fold]))
            right = np.maximum(shares[np.arange(len(shares)), labels[rows[fold]]], TINY)
            return float(-(weight[rows[fold]] * np.log(right)).sum() / weight.sum())

        # Row 0 chooses for the model. Row 1 + k chooses for fold k, from the other folds if nested.
        best = np.full(1 + len(rows), np.inf)
        chosen: dict[int, tuple[float, linear_fit.Fit]] = {}
        path = linear_fit.fit_path(design, labels, classes, shares / shares.sum(0))
        for strength, fit in zip(linear_fit.STRENGTHS, path, strict=True):
            overall = sum(loss(fit, fold) for fold in numbers)
            inner = [
                sum(loss(fit, j, k) for j in numbers if j != k) if nested else overall
                for k in numbers
            ]
            losses = np.array([overall, *inner])
            if not (losses < best).any():  # Weaker still would only overfit more.
                break
            chosen |= dict.fromkeys(np.flatnonzero(losses < best), (strength, fit))
            best = np.minimum(best, losses)
        logits = np.empty((len(labels), classes), np.float32)
        for fold in numbers:
            logits[rows[fold]] = chosen[1 + fold][1].logits(1 + fold, rows[fold])
        self._found = CrossValidation(
            strength=chosen[0][0], loss=best[0], fold_losses=best[1:].tolist()
        )
        return chosen[0][1], logits

    def _logits(self, split: CachedSplit) -> np.ndarray:
        centre, weight, bias = self._head.values()
        parts = np.array_split(split.rows, len(split) // 2048 + 1)
        logits = [
            (torch.from_numpy(split.pixels[rows]) - centre) @ weight.T + bias for rows in parts
        ]
        return torch.cat(logits).numpy()

    @cached_property
    def best_weights(self) -> Tensors:
        assert self.job.backbone
        return features.probe_weights(self.job.model_config, self.job.backbone) | self._head

    def result(self) -> TrainingResult:
        (epoch,), settings = self.history, self.job.settings
        trained = sum(self._head[f"classifier.{name}"].numel() for name in ("weight", "bias"))
        return TrainingResult(
            history=self.history,
            best=epoch,
            train_size=len(self.job.train),
            seconds=epoch.epoch_seconds,
            trainable_parameters=trained,
            total_parameters=sum(tensor.numel() for tensor in self.best_weights.values()),
            feature_change=0,
            device=settings.device,
            precision=settings.precision,
            scores=self._scores,
            cross_validation=self._found,
        )
