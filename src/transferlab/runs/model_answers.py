"""A saved model's decisions on labelled images, by the rules that it carries."""

from dataclasses import replace

import numpy as np
import torch

from transferlab.data import cached_splits
from transferlab.data.dataset import Item
from transferlab.evaluation.predictions import Predictions
from transferlab.runtime import review_reasons
from transferlab.runtime.model_config import ModelConfig
from transferlab.runtime.predictor import Predictor
from transferlab.training.probe.features import FeatureCache

_ROWS = 2048


def cached_novelty(predictor: Predictor, split: cached_splits.CachedSplit) -> np.ndarray:
    """For a probe, whose features are in the cache."""
    if not predictor.config.familiar:
        return np.zeros(len(split))
    features, device = split.pixels, predictor.hardware.device
    parts = np.array_split(split.rows, len(split) // _ROWS + 1)
    found = [predictor.inspector.novelty(torch.tensor(features[p], device=device)) for p in parts]
    return torch.cat(found).cpu().numpy()


def measure(predictor: Predictor, items: list[Item]) -> tuple[Predictions, np.ndarray]:
    """The probabilities and the novelty of each image, before any rule."""
    if predictor.config.is_probe:
        features = FeatureCache(predictor)
        return features.score(items), cached_novelty(predictor, features.split(items))
    images = cached_splits.cache_images(items, predictor.config)
    logits, novelty = predictor.outputs(images.pixels)
    return images.predictions(logits), novelty


def decide(scores: Predictions, novelty: np.ndarray, config: ModelConfig) -> Predictions:
    scores = scores.decided(config.costs)
    if not config.familiar and config.max_error is None:
        return scores
    reasons = review_reasons.reasons(scores.confidence, novelty, config.min_confidence)
    return replace(scores, reasons=reasons)


def score(predictor: Predictor, items: list[Item]) -> Predictions:
    return decide(*measure(predictor, items), predictor.config)
