"""Temperature scaling, and measuring how honest confidences are."""

from dataclasses import replace

import numpy as np
from scipy import optimize, special

from transferlab.evaluation.predictions import Predictions
from transferlab.evaluation.tally import TINY

_BINS = 10
_FOLDS = 5


def fit_temperature(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """The temperature with the least cross-entropy against cautious targets.

    As in Platt's method, n images support a confidence of (n + 1) / (n + 2) at most, so a set
    that is tiny or has no mistake cannot drive the temperature to zero.
    """
    size, classes = probabilities.shape
    logits = np.log(np.maximum(probabilities, TINY))
    doubt = 1 / (size + 2)
    targets = np.full(probabilities.shape, doubt / (classes - 1))
    targets[np.arange(size), labels] = 1 - doubt

    def loss(log_temperature: float) -> float:
        scaled = special.log_softmax(logits / np.exp(log_temperature), axis=1)
        return float(-(targets * scaled).sum())

    return float(np.exp(optimize.minimize_scalar(loss, bounds=(-3, 5), method="bounded").x))


def decided(scores: dict[str, Predictions], costs: tuple[float, ...]) -> dict[str, Predictions]:
    """With the answers of least expected cost that the model will give once it is calibrated.

    Expected costs are only as good as the probabilities, so a training must not be judged by its
    raw ones. The temperature is fitted on the first split.
    """
    if not costs:
        return scores
    first = next(iter(scores.values()))
    temperature = fit_temperature(first.labels, first.probabilities)
    return {split: each.decided(costs, temperature) for split, each in scores.items()}


def cross_fitted(predictions: Predictions) -> Predictions:
    """Each image's probabilities under a temperature fitted without it or its group."""
    folds = predictions.group_numbers % _FOLDS
    calibrated = predictions.probabilities.copy()
    for fold in np.unique(folds):
        held = folds == fold
        if not held.all():
            fitted = fit_temperature(predictions.labels[~held], predictions.probabilities[~held])
            calibrated[held] = predictions.tempered(fitted).probabilities[held]
    return replace(predictions, probabilities=calibrated)


def reliability(predictions: Predictions) -> np.ndarray:
    """Rows of (images, mean confidence, accuracy) for each occupied bin of confidence."""
    predictions = replace(predictions, answers=None)  # The likeliest class, whatever the costs.
    bins = np.minimum((predictions.confidence * _BINS).astype(int), _BINS - 1)
    members = [bins == each for each in np.unique(bins)]
    confidence, correct = predictions.confidence, predictions.correct
    return np.array([(m.sum(), confidence[m].mean(), correct[m].mean()) for m in members])


def calibration_error(predictions: Predictions) -> float:
    """Expected calibration error: the mean gap between confidence and accuracy."""
    sizes, confidence, accuracy = reliability(predictions).T
    return float(np.average(np.abs(confidence - accuracy), weights=sizes))
