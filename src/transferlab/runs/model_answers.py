"""A saved model's decisions on labelled images, by the rules that it carries."""

from dataclasses import replace

import numpy as np

from transferlab.data.dataset import Item
from transferlab.evaluation.predictions import Predictions
from transferlab.runtime.model_config import ModelConfig
from transferlab.runtime.predictor import Predictor
from transferlab.training.methods import METHODS


def measure(predictor: Predictor, items: list[Item]) -> tuple[Predictions, np.ndarray]:
    """The values and the novelty of each image, before any rule."""
    return METHODS[predictor.config.method].measure(predictor, items)


def decide(scores: Predictions, novelty: np.ndarray, config: ModelConfig) -> Predictions:
    scores = replace(scores, task=config.task).decided(config.task.costs)
    if not config.familiar and not config.makes_promises:
        return scores
    return replace(scores, reasons=config.reasons(scores.values, scores.predicted, novelty))


def score(predictor: Predictor, items: list[Item]) -> Predictions:
    return decide(*measure(predictor, items), predictor.config)
