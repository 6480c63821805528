"""Fitting the rules by which a final model marks an image for a person."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from transferlab.config import ModelOptions
from transferlab.data.dataset import Dataset, Item
from transferlab.data.targets import names_of
from transferlab.evaluation import costs, error_threshold, gates, task_options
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


def check(dataset: Dataset, options: ModelOptions, cross_validates: bool = False) -> None:
    """Refuse, before any training, a promise that these images are too few to make."""
    task, splits = dataset.task, dataset.splits
    task_options.check(task, dict(options))
    items = splits.get("val") or splits["train"]
    kind = "validation images" if "val" in splits else "images to cross-validate"
    if options.max_error:
        _check_count("--max-error ", options.max_error, items, kind, 1 - options.unfamiliar_share)
    if options.max_review:
        _check_count("--max-review ", options.max_review, items, kind)
        if options.max_review <= options.unfamiliar_share:
            raise InputError(
                f"About {options.unfamiliar_share:.0%} of images are marked as unfamiliar, which "
                f"leaves nothing of --max-review {options.max_review:g}. Lower --unfamiliar-share."
            )
    if cross_validates:
        items, kind = splits["train"] + splits.get("val", []), "training and validation images"
    for name, limit in costs.named(options.max_missed, task.outputs, "--max-missed").items():
        own = [item for item in items if name in names_of(task.name, item.label)]
        _check_count(f"--max-missed {name}=", limit, own, f"{kind} of {name}")


def _check_count(
    option: str, limit: float, items: list[Item], kind: str, usable: float = 1
) -> None:
    sizes = Counter(item.unit for item in items)
    have = int(effective_count(np.array(list(sizes.values())))) if items else 0
    needed = math.ceil(error_threshold.images_needed(limit) / usable)
    if have >= needed:
        return
    there = f"there are {have:,}"
    if have < len(items):
        there = f"the {len(items):,} here come in groups, and are worth {have:,}"
    least = math.ceil(1000 * gates.least_promise(int(have * usable))) / 1000
    raise InputError(
        f"To promise {option}{limit:g} with {CONFIDENCE:.0%} confidence takes at least "
        f"{needed:,} {kind}, and {there}. "
        + (f"Hold out more, or ask for {least:g} or above." if least < 1 else "Hold out more.")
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
            self._distances[OUT_OF_FOLD] = predictor.novelty(method.features(predictor, train)[1])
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
            distances = np.concatenate([self._distances.get("val", []), self._of_sample])
            limit = familiarity.limit(distances, options.unfamiliar_share)
            predictor.adopt(familiar=familiar | {"limit": limit})

        def decided(split: str) -> Predictions:
            if split == OUT_OF_FOLD and "val" in scores:  # Its novelty is not measured.
                return replace(scores[split], task=task).decided(task.costs)
            novelty = self._distances.get(split, np.zeros(len(scores[split]))) / limit
            return model_answers.decide(scores[split], novelty, predictor.config)

        basis = "val" if "val" in scores else OUT_OF_FOLD
        # Images of a rare class are precious, so a probe's cross-validated ones count too.
        held_out = [decided(split) for split in (OUT_OF_FOLD, "val") if split in scores]
        if limits := costs.named(options.max_missed, task.outputs, "--max-missed"):
            predictor.adopt(max_missed=limits, suspicion=gates.suspicion(held_out, limits))
        if options.max_error:
            threshold = error_threshold.fit(decided(basis), options.max_error)
            predictor.adopt(max_error=options.max_error, min_confidence=threshold)
        if share := options.max_review:
            if not (limits or options.max_error):
                predictor.adopt(min_confidence=gates.confidence_within(held_out[-1], share))
            predictor.adopt(max_review=share)
            final = decided(basis)
            bound = gates.upper_bound(final.group_numbers, gates.marked(final))
            predictor.adopt(review_bound=bound)
            if limits and bound > share:
                predictor.adopt(affordable=gates.affordable(held_out, limits, share))
        return {split: decided(split) for split in scores}
