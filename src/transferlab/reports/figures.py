"""The figures of one model, as PNG bytes."""

from matplotlib.ticker import MaxNLocator, PercentFormatter

from transferlab.evaluation.calibration import reliability
from transferlab.evaluation.predictions import Predictions
from transferlab.reports.canvas import grid, png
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
