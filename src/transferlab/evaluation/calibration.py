"""Temperature scaling, and measuring how honest confidences are."""

from dataclasses import replace

import numpy as np

from transferlab.evaluation.predictions import Predictions

_BINS = 10
_FOLDS = 5


def fit_temperature(predictions: Predictions) -> float:
    return predictions.task.calibrate(predictions.values, predictions.targets)


def decided(scores: dict[str, Predictions], costs: tuple[float, ...]) -> dict[str, Predictions]:
    """With the answers of least expected cost that the model will give once it is calibrated.

    Expected costs are only as good as the probabilities, so a training must not be judged by its
    raw ones. The temperature is fitted on the first split.
    """
    if not costs:
        return scores
    temperature = fit_temperature(next(iter(scores.values())))
    return {split: each.decided(costs, temperature) for split, each in scores.items()}


def cross_fitted(predictions: Predictions) -> Predictions:
    """Each image's probabilities under a temperature fitted without it or its group."""
    folds = predictions.group_numbers % _FOLDS
    calibrated = predictions.values.copy()
    for fold in np.unique(folds):
        held = folds == fold
        if not held.all():
            fitted = fit_temperature(predictions.subset(np.flatnonzero(~held)))
            calibrated[held] = predictions.tempered(fitted).values[held]
    return replace(predictions, values=calibrated)


def reliability(predictions: Predictions) -> np.ndarray:
    """Rows of (images, mean confidence, accuracy) for each occupied bin of confidence."""
    predictions = predictions.decided(costs=())
    bins = np.minimum((predictions.confidence * _BINS).astype(int), _BINS - 1)
    members = [bins == each for each in np.unique(bins)]
    confidence, correct = predictions.confidence, predictions.correct
    return np.array([(m.sum(), confidence[m].mean(), correct[m].mean()) for m in members])


def calibration_error(predictions: Predictions) -> float:
    """Expected calibration error: the mean gap between confidence and accuracy."""
    sizes, confidence, accuracy = reliability(predictions).T
    return float(np.average(np.abs(confidence - accuracy), weights=sizes))
