"""The figures of one model, as PNG bytes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from transferlab.evaluation import gates
from transferlab.evaluation.calibration import reliability
from transferlab.evaluation.predictions import Predictions
from transferlab.reports.canvas import grid, literal, png, shorten
from transferlab.runtime.review_reasons import UNFAMILIAR
from transferlab.runtime.tasks import LOSS, METRICS, Metric
from transferlab.training.job import TrainingResult


def curves(result: TrainingResult, monitor: Metric) -> bytes | None:
    """The monitored metric, and then those that training has too; nothing if it had no epochs."""
    if not result.best:
        return None
    metrics = [METRICS[name] for name in dict.fromkeys([monitor.name, *result.best.train])]
    figure, axes = grid(1, len(metrics), 9.2 / len(metrics), 2.9)
    history = result.history
    epochs = [each.epoch for each in history]
    frozen = sum(each.frozen for each in history)
    for plot, metric in zip(axes[0], metrics, strict=True):
        if metric.name in result.best.train:
            values = [each.train[metric.name] for each in history]
            plot.plot(epochs, values, ".-", color="C0", label="training")
        values = [each.val[metric.name] for each in history]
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


def calibration(stages: dict[str, Predictions]) -> bytes:
    figure, ((plot,),) = grid(1, 1, 4.4, 3.6)
    plot.plot([0, 1], [0, 1], ":", color="0.5", label="confidence = accuracy")
    for name, predictions in stages.items():
        sizes, confidence, accuracy = reliability(predictions).T
        plot.scatter(confidence, accuracy, 10 + 300 * sizes / sizes.sum(), alpha=0.7, label=name)
    plot.set(xlabel="confidence (larger dots hold more images)", ylabel="accuracy")
    plot.legend(frameon=False, markerscale=0.6)
    return png(figure)


def escapes(scores: Predictions, names: Sequence[str], images: str) -> bytes:
    """What each threshold on a class's probability would let escape, and send to a person."""
    figure, ((plot,),) = grid(1, 1, 6.4, 3.8)
    unfamiliar, marked = np.asarray(scores.reasons) == UNFAMILIAR, gates.marked(scores)
    widest = 0.05  # Far enough to show each rule, and where its class's last escape is caught.
    for name in names:
        present, given = gates.present_and_given(scores, name)
        unseen, count = ~given & ~unfamiliar, max(1, present.sum())
        chances = scores.values[unseen, scores.task.outputs.index(name)]
        found = np.cumsum([0, *present[unseen][np.argsort(-chances, kind="stable")]])
        sent = (unfamiliar.sum() + np.arange(len(found))) / len(scores)
        label, options = literal(f" {shorten(name, 30)}")
        (line,) = plot.step(sent, (found[-1] - found) / count, where="post")
        chosen = marked.mean(), (present & ~given & ~marked).sum() / count
        widest = max(widest, chosen[0], sent[found.argmax()])
        plot.plot(*chosen, "o", color=line.get_color(), clip_on=False)
        plot.annotate(label, chosen, va="bottom", color=line.get_color(), **options)
    plot.set_title(f"On the {images}. A dot is this model's rule.", size=10)
    plot.set(xlabel="share of images sent to a person", ylabel="escapes, as a share of the class")
    plot.set(xlim=(0, min(1, 1.2 * widest)), ylim=(0, None))
    for axis in (plot.xaxis, plot.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return png(figure)
