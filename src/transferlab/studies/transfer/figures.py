"""The figures of a transfer study, as PNG bytes. Arms are keyed by (budget, method)."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from transferlab.reports.canvas import grid, literal, png, shorten
from transferlab.runtime.tasks import METRICS
from transferlab.studies.transfer.arms import Arms
from transferlab.studies.transfer.interface import METHODS, Cell
from transferlab.training.job import TrainingResult

_COLOURS = dict(zip(METHODS, ("#7f7f7f", "#1f77b4", "#d95f02", "#1b9e77"), strict=True))
_NAMED_CLASSES = 20


def scores(cells: Sequence[Cell], arms: Arms) -> bytes:
    metric = arms.metric
    figure, ((plot,),) = grid(1, 1, 6.6, 3.6)
    for method, shift in zip(METHODS, (0.955, 0.985, 1.015, 1.045), strict=True):
        if not (own := [cell for cell in cells if cell.method == method]):
            continue
        means = np.array([cell.judged()[0] for cell in own])
        errors = np.abs(np.array([cell.judged()[1] for cell in own]).T - means)
        budgets = [cell.per_class * shift for cell in own]
        plot.errorbar(
            budgets, means, errors, fmt="o-", capsize=4, color=_COLOURS[method], label=method
        )
        points = [
            (arm.per_class * shift, each.scores["test"].metrics[metric.name])
            for arm, each in arms.finished.items()
            if arm.method == method
        ]
        plot.scatter(*zip(*points, strict=True), s=9, alpha=0.35, color=_COLOURS[method])
    ticks = sorted({cell.per_class for cell in cells})
    plot.set(xscale="log", xlabel=f"labelled images per {arms.per}", ylabel=f"test {metric.label}")
    plot.set_title("Means with 95% intervals; dots are replicates", size=10)
    plot.set_xticks(ticks, map(str, ticks))
    plot.minorticks_off()
    if metric.is_share:
        plot.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    plot.legend(frameon=False)
    return png(figure)


def curves(results: Mapping[tuple[int, str], Sequence[TrainingResult]], arms: Arms) -> bytes:
    first = next(iter(results.values()))[0].history[0]
    names = ("loss", "accuracy" if "accuracy" in first.train else arms.metric.name)
    budgets = sorted({budget for budget, _ in results})
    figure, axes = grid(2, len(budgets), 4.4, 2.7, sharex=True, sharey="row")
    for (budget, method), replicates in results.items():
        # Only as far as the shortest replicate went.
        epochs = list(zip(*(each.history for each in replicates), strict=False))
        numbers, colour = range(1, len(epochs) + 1), _COLOURS[method]
        for plot, metric in zip(axes[:, budgets.index(budget)], names, strict=True):
            styles = {"val": ".-", "train": ".:"} if metric in first.train else {"val": ".-"}
            for split, style in styles.items():
                means = [np.mean([getattr(e, split)[metric] for e in each]) for each in epochs]
                plot.plot(numbers, means, style, color=colour, label=f"{method}, {split}")
            plot.set(ylabel=METRICS[metric].label)
            plot.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    for column, budget in enumerate(budgets):
        axes[0, column].set_title(f"{budget} images per {arms.per}", size=10)
        axes[1, column].set_xlabel("epoch")
    axes[0, 0].legend(frameon=False, fontsize=7)
    return png(figure)


def confusions(matrices: Mapping[tuple[int, str], np.ndarray], classes: Sequence[str]) -> bytes:
    budgets = sorted({budget for budget, _ in matrices})
    methods = [method for method in METHODS if any(method in cell for cell in matrices)]
    figure, axes = grid(len(budgets), len(methods), 3.5, 3.4, sharex=True, sharey=True)
    text, options = literal("\n".join(shorten(name.replace("\n", " "), 20) for name in classes))
    for (budget, method), counts in matrices.items():
        plot = axes[budgets.index(budget), methods.index(method)]
        shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
        plot.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        plot.set_title(f"{method}, {budget} per class", size=10)
        if len(classes) <= _NAMED_CLASSES:
            names = text.split("\n")
            plot.set_xticks(range(len(names)), names, size=7, rotation=45, ha="right", **options)
            plot.set_yticks(range(len(names)), names, size=7, **options)
        if len(classes) <= 8:
            for (row, column), share in np.ndenumerate(shares):
                colour = "white" if share > 0.55 else "black"
                plot.text(
                    column, row, f"{share:.0%}", ha="center", va="center", size=8, color=colour
                )
    figure.supxlabel("predicted class", size=10)
    figure.supylabel("true class", size=10)
    return png(figure)
