"""The metrics of classes. One in METRICS is logged, and can be monitored and compared."""

import numpy as np

from ..metric import LOSS, MACRO_F1, Metric
from ..sums import share
from .tally import Tally

ACCURACY = Metric("accuracy", "accuracy", lambda t: share(t.hits.sum(-1), t.images))
BALANCED_ACCURACY = Metric(
    "balanced_accuracy",
    "balanced accuracy",
    lambda t: share(t.recall.sum(-1), (t.actual > 0).sum(-1)),
)


def _roc_auc(t: Tally) -> np.ndarray:
    """The mean over the classes of each against the rest. With one class there is no ranking."""
    ranked = (t.pairs > 0).sum(-1)
    return np.where(ranked > 0, share(share(t.ordered, t.pairs).sum(-1), ranked), 0.5)


def _kappa(t: Tally) -> np.ndarray:
    """Cohen's, with quadratic weights. It is 0 where labels and answers are all one class."""
    squares = (t.actual + t.chosen) @ t.grades**2
    by_chance = squares - 2 * share((t.actual @ t.grades) * (t.chosen @ t.grades), t.actual.sum(-1))
    return (by_chance - t.squared_steps.sum(-1)) / np.where(by_chance > 0, by_chance, 1)


ROC_AUC = Metric("roc_auc", "ROC AUC", _roc_auc, needs="ranks")
KAPPA = Metric("kappa", "quadratic kappa", _kappa, bounds=(-1.0, 1.0), needs="grades")
COST = Metric(
    "cost",
    "cost per image",
    lambda t: share(t.paid.sum(-1), t.images),
    higher_is_better=False,
    bounds=(0.0, np.inf),
    needs="costs",
    steady=False,  # It would reward an early epoch that gives the cheapest answer to all.
)
METRICS = (ACCURACY, BALANCED_ACCURACY, MACRO_F1, LOSS, ROC_AUC, KAPPA, COST)
