"""Fitting a probe's classifier, with its features and regularisation chosen by cross-validation."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations

import numpy as np
import torch

from transferlab.config import ProbeSettings
from transferlab.data.cached_splits import CachedSplit
from transferlab.host.paths import digest
from transferlab.runtime.tasks import Classification, Task
from transferlab.runtime.tensorfile import Tensors
from transferlab.training.job import CrossValidation, Epoch, Job, TrainingResult
from transferlab.training.probe import features, linear_fit

FOLDS = 5
OUT_OF_FOLD = "cv"  # The name of the out-of-fold predictions among a result's splits.
SAMPLED_CLASSES = 64  # With over twice as many, the strength is chosen on these alone.


def has_many_classes(task: Task) -> bool:
    return task.name == Classification.name and len(task.outputs) > 2 * SAMPLED_CLASSES


def assign_folds(strata: Sequence[object], units: Sequence[str], seed: int) -> np.ndarray:
    """A fold for each image: stratified, with the images of one unit together.

    Each unit, the largest first, goes to the fold that has least of its strata.
    """
    contents: dict[str, Counter[object]] = defaultdict(Counter)
    for stratum, unit in zip(strata, units, strict=True):
        contents[unit][stratum] += 1
    sizes, placed = Counter(strata), {}
    folds: list[Counter[object]] = [Counter() for _ in range(min(FOLDS, len(contents)))]
    for unit in sorted(contents, key=lambda unit: (-contents[unit].total(), digest(seed, unit))):
        held = [sum(fold[c] / sizes[c] * n for c, n in contents[unit].items()) for fold in folds]
        placed[unit] = min(range(len(folds)), key=lambda f: (held[f], folds[f].total()))
        folds[placed[unit]].update(contents[unit])
    return np.array([placed[unit] for unit in units])


def folds_of(split: CachedSplit, seed: int) -> np.ndarray:
    return assign_folds(split.strata.tolist(), [item.unit for item in split.items], seed)


class ProbeTrainer:
    """Fits a job whose splits hold features. It has no epochs, and nothing to save meanwhile.

    With no validation images, the out-of-fold predictions are the model's only score. Each fold's
    strength is then chosen without that fold, so that the choice cannot flatter it. With many
    classes that takes too long, and one choice, from a small share of the images, serves all folds.
    """

    def __init__(self, job: Job[ProbeSettings]) -> None:
        self.job = job
        self.history: list[Epoch] = []

    def advance(self) -> None:
        return None

    def close(self, finished: bool) -> None:
        pass

    def result(self) -> TrainingResult:
        began, job = time.perf_counter(), self.job
        skews = job.model_config.skews
        # Skewness finds a small defect, and is noise beside the rest where there is none.
        choices = [slice(-skews), slice(-skews, None)] if skews else [slice(None)]
        strengths: Sequence[float] = linear_fit.STRENGTHS
        nested = not job.val
        if has_many_classes(job.train.task):
            choices, strengths, nested = choices[:1], (self._sampled_strength(choices[0]),), False
        fit, columns, out_of_fold, found = self._cross_validate(
            job.train, choices, strengths, nested
        )
        centre, bias = torch.zeros(job.train.array.shape[1]), fit.bias[0].clone()
        weight = torch.zeros(len(bias), len(centre))
        centre[columns] = fit.design.centre
        weight[:, columns] = fit.design.feature_weights(fit.weights[:, 0])
        self._head = {"centre": centre, "classifier.weight": weight, "classifier.bias": bias}
        scores = {OUT_OF_FOLD: replace(job.train.predictions(out_of_fold), cross_validated=True)}
        for name, split in {"val": job.val, "test": job.test}.items():
            if split:
                parts = np.array_split(split.rows, len(split) // 2048 + 1)
                centred = (torch.from_numpy(split.array[rows]) - centre for rows in parts)
                outputs = torch.cat([each @ weight.T + bias for each in centred])
                scores[name] = split.predictions(outputs.numpy())
        return TrainingResult(
            scores=job.decided(scores),
            cross_validation=found,
            train_size=len(job.train),
            seconds=time.perf_counter() - began,
            trainable_parameters=weight.numel() + bias.numel(),
            total_parameters=sum(tensor.numel() for tensor in self.best_weights.values()),
            device=job.settings.device,
            precision=job.settings.precision,
        )

    @cached_property
    def best_weights(self) -> Tensors:
        assert self.job.backbone
        return features.probe_weights(self.job.model_config, self.job.backbone) | self._head

    def _sampled_strength(self, columns: slice) -> float:
        train, classes = self.job.train, self.job.train.task.outputs
        places = np.linspace(0, len(classes) - 1, SAMPLED_CLASSES).round().astype(int)
        sample = train.subset(np.flatnonzero(np.isin(train.targets, places)))
        sample = replace(sample, task=Classification(tuple(classes[place] for place in places)))
        found = self._cross_validate(sample, [columns], linear_fit.STRENGTHS, nested=False)[-1]
        # The loss is a mean, so this keeps the penalty's weight against that of each image.
        return max(found.strength * len(sample) / len(train), linear_fit.STRENGTHS[-1])

    def _cross_validate(
        self, train: CachedSplit, choices: list[slice], strengths: Sequence[float], nested: bool
    ) -> tuple[linear_fit.Fit, slice, np.ndarray, CrossValidation]:
        """The best fit, whose subset 0 is all the images, its columns, and out-of-fold outputs."""
        settings, task = self.job.settings, train.task
        targets = task.for_loss(train.targets)
        folds = folds_of(train, settings.seed)
        rows = [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]
        numbers = range(len(rows))
        nested = nested and len(rows) > 2
        # The folds that each subset leaves out. A pair serves the inner loop of both its folds.
        left_out = [(), *combinations(numbers, 1), *(combinations(numbers, 2) if nested else ())]
        weight = train.weights(settings.class_weight)
        shares = np.stack([weight * ~np.isin(folds, out) for out in left_out], axis=1)

        def loss(fit: linear_fit.Fit, fold: int, also_out: int | None = None) -> float:
            out = tuple(sorted({fold, fold if also_out is None else also_out}))
            outputs = torch.from_numpy(fit.logits(left_out.index(out), rows[fold])).double()
            losses = task.loss(outputs, torch.from_numpy(targets[rows[fold]])).numpy()
            return float(weight[rows[fold]] @ losses / weight.sum())

        # Row 0 chooses for the model. Row 1 + k chooses for fold k, from the other folds if nested.
        best = np.full(1 + len(rows), np.inf)
        chosen: dict[int, tuple[float, linear_fit.Fit, slice]] = {}
        for columns in choices:
            design = linear_fit.Design(train.array[:, columns], train.rows)
            path = linear_fit.fit_path(design, task, targets, shares / shares.sum(0), strengths)
            lowest = np.full_like(best, np.inf)
            for strength, fit in zip(strengths, path, strict=True):
                overall = sum(loss(fit, fold) for fold in numbers)
                inner = [
                    sum(loss(fit, j, k) for j in numbers if j != k) if nested else overall
                    for k in numbers
                ]
                losses = np.array([overall, *inner])
                if not (losses < lowest).any():  # Weaker still would only overfit more.
                    break
                chosen |= dict.fromkeys(np.flatnonzero(losses < best), (strength, fit, columns))
                best, lowest = np.minimum(best, losses), np.minimum(lowest, losses)
        logits = np.empty((len(targets), len(task.outputs)), np.float32)
        for fold in numbers:
            logits[rows[fold]] = chosen[1 + fold][1].logits(1 + fold, rows[fold])
        found = CrossValidation(strength=chosen[0][0], loss=best[0], fold_losses=best[1:].tolist())
        return *chosen[0][1:], logits, found
