"""What `auto` decides from scores and timings: whether to fine-tune, and how large and long."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from transferlab.evaluation import statistics
from transferlab.evaluation.predictions import Predictions
from transferlab.runtime.tasks import LOSS, Metric
from transferlab.training.finetune.timing import Pace

SIZES = (224, 192, 160, 128, 112, 96, 64)
# A smaller size beats fewer epochs than this. More than the most gain nothing.
_ENOUGH_EPOCHS, _FEWEST_EPOCHS, _MOST_EPOCHS = 6, 2, 12
FIRST_TIMED = 112


def could_show_a_gain(val: Predictions, metric: Metric) -> bool:
    """Whether these images would show a model that mends half the mistakes to be better."""
    mended = np.flatnonzero(~val.correct)[::2]
    values, answers = val.values.copy(), val.predicted.copy()
    values[mended] = val.task.exact_values(val.targets[mended])
    answers[mended] = val.task.decide(values[mended])
    better = replace(val, values=values, answers=answers)
    metric = val.task.metrics[0] if metric == LOSS else metric
    sides = [statistics.SeedRuns("", {0: each}, metric) for each in (better, val)]
    return statistics.compare([(sides[0], sides[1])])[0].verdict == "better"


def far_short(scores: Predictions) -> bool:
    """Whether a probe is left with a third of the best constant answer's shortfall, or more.

    The images are then unlike what backbones were trained on, so another frozen one will not help.
    """
    metric = scores.task.metrics[0]
    best = max(metric.bounds, key=metric.signed)
    own = scores.decided(costs=()).metrics[metric.name]
    return abs(best - own) > abs(best - statistics.best_constant(scores, metric)) / 3


def size_and_epochs(
    pace_at: Callable[[int], Pace], seconds_left: Callable[[Pace], float], train: int, val: int
) -> tuple[int, int] | None:
    """The largest size at which enough epochs fit, and as many as fit; None if too few do.

    One size is timed and the others are scaled from it. The size chosen is then timed too.
    """
    timed = {FIRST_TIMED: pace_at(FIRST_TIMED)}

    def epochs_at(size: int) -> int:
        nearest = min(timed, key=lambda known: abs(known - size))
        pace = timed[nearest].scaled((size / nearest) ** 2)
        return int(seconds_left(pace) / pace.epoch(train, val))

    while True:
        size = next((size for size in SIZES if epochs_at(size) >= _ENOUGH_EPOCHS), SIZES[-1])
        if epochs_at(size) < _FEWEST_EPOCHS:
            return None
        if size in timed:
            return size, min(epochs_at(size), _MOST_EPOCHS)
        timed[size] = pace_at(size)
