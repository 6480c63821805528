"""The figures of one model, as PNG bytes."""

from matplotlib.ticker import MaxNLocator, PercentFormatter

from transferlab.evaluation.calibration import reliability
from transferlab.evaluation.predictions import Predictions
from transferlab.reports.canvas import grid, png
from transferlab.training.job import TrainingResult


def curves(result: TrainingResult) -> bytes:
    figure, axes = grid(1, 2, 4.6, 3.1)
    history = result.history
    epochs = [each.epoch for each in history]
    frozen = sum(each.frozen for each in history)
    for plot, metric in zip(axes[0], ("loss", "accuracy"), strict=True):
        for split in ("train", "val"):
            plot.plot(epochs, [getattr(e, f"{split}_{metric}") for e in history], ".-", label=split)
        if frozen:
            plot.axvspan(0.5, frozen + 0.5, color="0.92", zorder=0, label="backbone frozen")
        plot.axvline(result.best.epoch, color="0.4", linestyle=":", label="kept")
        plot.set(xlabel="epoch", ylabel=metric, xlim=(0.5, len(epochs) + 0.5))
        plot.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes[0, 1].yaxis.set_major_formatter(PercentFormatter(1))
    axes[0, 0].legend(frameon=False)
    return png(figure)


def calibration(stages: dict[str, Predictions]) -> bytes:
    figure, ((plot,),) = grid(1, 1, 4.4, 3.6)
    plot.plot([0, 1], [0, 1], ":", color="0.5", label="honest")
    for name, predictions in stages.items():
        sizes, confidence, accuracy = reliability(predictions).T
        plot.scatter(confidence, accuracy, 10 + 300 * sizes / sizes.sum(), alpha=0.7, label=name)
    plot.set(xlabel="confidence (larger dots hold more images)", ylabel="accuracy")
    plot.legend(frameon=False, markerscale=0.6)
    return png(figure)
