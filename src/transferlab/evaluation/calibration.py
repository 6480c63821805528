"""Temperature scaling, and measuring how honest confidences are."""

from dataclasses import replace

import numpy as np

from transferlab.evaluation.predictions import Predictions
from transferlab.runtime.tasks import Task

_BINS = 10
_FOLDS = 5


def fit_temperature(predictions: Predictions) -> float:
    return predictions.task.calibrate(predictions.values, predictions.targets)


def decided(scores: dict[str, Predictions], task: Task) -> dict[str, Predictions]:
    """With the answers that a model of this task will give once it is finished.

    Its rules are fitted on the first split. Answers that weigh probabilities are only as good as
    those, so a training must not be judged by its raw ones.
    """
    first = next(iter(scores.values()))
    temperature = fit_temperature(first) if task.weighs_probabilities else 1
    task = task.fitted(first.tempered(temperature).values, first.targets, first.group_numbers)
    return {
        split: replace(each, task=task).decided(task.costs, temperature)
        for split, each in scores.items()
    }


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
    """Rows of (forecasts, their mean, the share that came true) for each occupied bin."""
    stated, true = predictions.task.forecasts(predictions.values, predictions.targets)
    bins = np.minimum((stated * _BINS).astype(int), _BINS - 1)
    members = [bins == each for each in np.unique(bins)]
    return np.array([(m.sum(), stated[m].mean(), true[m].mean()) for m in members])


def calibration_error(predictions: Predictions) -> float:
    """Expected calibration error: the mean gap between confidence and accuracy."""
    sizes, confidence, accuracy = reliability(predictions).T
    return float(np.average(np.abs(confidence - accuracy), weights=sizes))
