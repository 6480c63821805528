"""Measuring what a model's decisions come to on labelled images."""

import numpy as np

from transferlab.evaluation.metrics import ACCURACY, COST
from transferlab.evaluation.model_scores import Cost, Decisions, Review
from transferlab.evaluation.predictions import Predictions
from transferlab.evaluation.statistics import model_interval
from transferlab.runtime.model_config import ModelConfig
from transferlab.runtime.review_reasons import UNCERTAIN, UNFAMILIAR


def cost_of(scores: Predictions) -> Cost | None:
    if scores.miss_costs is None:
        return None
    constants = COST.compute(scores.tally().constant_answers())
    return Cost(
        value=scores.metrics[COST.name],
        interval=model_interval(scores, COST),
        constant_answer=scores.classes[constants.argmin()],
        constant_cost=constants.min(),
    )


def _review_of(scores: Predictions, config: ModelConfig) -> Review | None:
    if scores.reasons is None:
        return None
    error = interval = None
    if len(rest := scores.subset(np.flatnonzero(scores.reasons == 0))):
        low, high = model_interval(rest, ACCURACY)
        error, interval = 1 - rest.metrics[ACCURACY.name], (1 - high, 1 - low)
    return Review(
        share=np.mean(scores.reasons > 0).item(),
        uncertain=np.mean(scores.reasons == UNCERTAIN),
        unfamiliar=np.mean(scores.reasons == UNFAMILIAR),
        error_of_rest=error,
        error_interval=interval,
        max_error=config.max_error,
        min_confidence=config.min_confidence,
    )


def outcome(split: str, scores: Predictions, config: ModelConfig) -> Decisions:
    return Decisions(split=split, cost=cost_of(scores), review=_review_of(scores, config))
