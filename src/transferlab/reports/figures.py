"""The figures of one model, as PNG bytes."""

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from transferlab.evaluation.calibration import reliability
from transferlab.evaluation.metrics import ACCURACY, LOSS, Metric
from transferlab.evaluation.predictions import Predictions
from transferlab.reports.canvas import grid, literal, png, shorten
from transferlab.training.job import TrainingResult


def curves(result: TrainingResult, monitor: Metric) -> bytes:
    """The monitored metric, and then loss and accuracy, which training has too."""
    metrics = list(dict.fromkeys((monitor, LOSS, ACCURACY)))
    figure, axes = grid(1, len(metrics), 9.2 / len(metrics), 2.9)
    history = result.history
    epochs = [each.epoch for each in history]
    frozen = sum(each.frozen for each in history)
    for plot, metric in zip(axes[0], metrics, strict=True):
        if metric in (LOSS, ACCURACY):
            values = [getattr(each, f"train_{metric.name}") for each in history]
            plot.plot(epochs, values, ".-", color="C0", label="training")
        values = [each.value(metric) for each in history]
        plot.plot(epochs, values, ".-", color="C1", label="validation")
        if metric.is_share:
            plot.yaxis.set_major_formatter(PercentFormatter(1))
        if frozen:
            plot.axvspan(0.5, frozen + 0.5, color="0.92", zorder=0, label="backbone frozen")
        plot.axvline(result.best.epoch, color="0.4", linestyle=":", label="epoch kept")
        plot.set(xlabel="epoch", ylabel=metric.label, xlim=(0.5, len(epochs) + 0.5))
        plot.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes[0, metrics.index(LOSS)].legend(frameon=False)
    return png(figure)


def precision_recall(scores: Predictions) -> bytes | None:
    """For two classes: the curve of the costlier one, or else of the rarer."""
    tally = scores.tally()
    if len(scores.classes) != 2 or not tally.actual.all():
        return None
    sought = max((1, 0), key=lambda c: (tally.at_stake[c] / tally.actual[c], -tally.actual[c]))
    order = np.argsort(-scores.probabilities[:, sought], kind="stable")
    # A threshold cannot part images of equal probability.
    ends = np.flatnonzero(np.diff(scores.probabilities[order, sought], append=-1))
    found = np.cumsum(scores.labels[order] == sought)[ends]
    figure, ((plot,),) = grid(1, 1, 4.8, 3.6)
    plot.step(found / tally.actual[sought], found / (ends + 1), label="every threshold")
    plot.axhline(tally.actual[sought] / len(scores), color="0.5", linestyle=":", label="guessing")
    if tally.chosen[sought]:
        plot.plot(tally.recall[sought], tally.precision[sought], "o", label="the model's answers")
    name, options = literal(shorten(scores.classes[sought], 30))
    plot.set_xlabel(f"recall of {name}", **options)
    plot.set(ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.03))
    for axis in (plot.xaxis, plot.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    plot.legend(frameon=False, loc="lower left")
    return png(figure)


def calibration(stages: dict[str, Predictions]) -> bytes:
    figure, ((plot,),) = grid(1, 1, 4.4, 3.6)
    plot.plot([0, 1], [0, 1], ":", color="0.5", label="confidence = accuracy")
    for name, predictions in stages.items():
        sizes, confidence, accuracy = reliability(predictions).T
        plot.scatter(confidence, accuracy, 10 + 300 * sizes / sizes.sum(), alpha=0.7, label=name)
    plot.set(xlabel="confidence (larger dots hold more images)", ylabel="accuracy")
    plot.legend(frameon=False, markerscale=0.6)
    return png(figure)
