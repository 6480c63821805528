"""Fitting the rules by which a final model marks an image for a person."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import torch

from transferlab.config import ModelOptions
from transferlab.data.dataset import Dataset
from transferlab.evaluation import error_threshold, task_options
from transferlab.evaluation.predictions import Predictions
from transferlab.runs import model_answers
from transferlab.runtime.errors import InputError
from transferlab.runtime.familiarity import describe
from transferlab.runtime.predictor import Predictor
from transferlab.runtime.review_reasons import CONFIDENCE
from transferlab.runtime.tasks.sums import effective_count
from transferlab.training import familiarity
from transferlab.training.job import Job
from transferlab.training.methods import METHODS
from transferlab.training.probe.trainer import OUT_OF_FOLD, folds_of

# With fewer validation images than this, training images help to set the limit of the familiar.
_ENOUGH = 100


def check(dataset: Dataset, options: ModelOptions) -> None:
    """Refuse, before any training, an error rate that these images are too few to promise."""
    task_options.check(dataset.task, dict(options))
    if options.max_error is None:
        return
    items = dataset.splits.get("val") or dataset.splits["train"]
    sizes = Counter(item.unit for item in items)
    have = int(effective_count(np.array(list(sizes.values()))))
    familiar = 1 - options.unfamiliar_share
    needed = math.ceil(error_threshold.images_needed(options.max_error) / familiar)
    if have < needed:
        kind = "validation images" if "val" in dataset.splits else "images to cross-validate"
        there = f"there are {have:,}"
        if have < len(items):
            there = f"the {len(items):,} here come in groups, and are worth {have:,}"
        least = 1 - (1 - CONFIDENCE) ** (1 / max(1, int(have * familiar)))
        raise InputError(
            f"To promise --max-error {options.max_error:g} with {CONFIDENCE:.0%} "
            f"confidence takes at least {needed:,} {kind}, and {there}. "
            f"Hold out more, or ask for {math.ceil(1000 * least) / 1000:g} or above."
        )


class RuleFitter:
    """Gives a predictor its rules, from its own scores on images that it did not learn.

    Call `measure` for each held-out split, and then `finish` once the model is calibrated.
    """

    def __init__(self, predictor: Predictor, job: Job, options: ModelOptions) -> None:
        self._predictor, self._job, self._options = predictor, job, options
        self._distances: dict[str, np.ndarray] = {}
        self._of_sample = np.empty(0)
        if options.unfamiliar_share and len(job.train) >= 2 * familiarity.FEWEST_IMAGES:
            self._profile()

    def _profile(self) -> None:
        predictor, train = self._predictor, self._job.train
        method, places = METHODS[predictor.config.method], familiarity.sample(train.strata)
        sample = train.subset(places)
        taps, features = method.features(predictor, sample)
        # At a limit of 1, novelty is the plain distance.
        predictor.adopt(familiar=describe(taps, familiarity.profile(features), limit=1))
        if len(self._job.val) < _ENOUGH:
            folds = folds_of(sample, self._job.settings.seed)
            self._of_sample = familiarity.cross_fitted(features, folds)
        if not self._job.val:
            everything = torch.tensor(method.features(predictor, train)[1]).to(
                predictor.hardware.device
            )
            self._distances[OUT_OF_FOLD] = predictor.inspector.novelty(everything).cpu().numpy()
            self._distances[OUT_OF_FOLD][places] = self._of_sample

    def measure(self, split: str, dataset: Dataset) -> Predictions:
        scores, self._distances[split] = model_answers.measure(
            self._predictor, dataset.splits[split]
        )
        return scores

    def finish(self, scores: dict[str, Predictions]) -> dict[str, Predictions]:
        """The same splits, with the finished model's decisions."""
        predictor, options, limit = self._predictor, self._options, 1.0
        first = next(iter(scores.values()))
        task = predictor.config.task.fitted(first.values, first.targets, first.group_numbers)
        predictor.adopt(task=task)
        if familiar := predictor.config.familiar:
            held_out = np.concatenate([self._distances.get("val", []), self._of_sample])
            limit = familiarity.limit(held_out, options.unfamiliar_share)
            predictor.adopt(familiar=familiar | {"limit": limit})

        def decided(split: str) -> Predictions:
            if split == OUT_OF_FOLD and "val" in scores:  # Its novelty is not measured.
                return replace(scores[split], task=task).decided(task.costs)
            novelty = self._distances.get(split, np.zeros(len(scores[split]))) / limit
            return model_answers.decide(scores[split], novelty, predictor.config)

        if options.max_error is not None:
            basis = decided("val" if "val" in scores else OUT_OF_FOLD)
            threshold = error_threshold.fit(basis, options.max_error)
            predictor.adopt(max_error=options.max_error, min_confidence=threshold)
        return {split: decided(split) for split in scores}
