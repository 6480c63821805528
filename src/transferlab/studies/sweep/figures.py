"""The figures of a sweep, as PNG bytes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from transferlab.reports.canvas import grid, literal, png, shorten
from transferlab.runtime.tasks import Metric
from transferlab.studies.sweep.interface import Ranked, TrialRow
from transferlab.text import wording

_RANKED = 10


def ranking(ranked: Sequence[Ranked], metric: Metric) -> bytes:
    shown = ranked[:_RANKED][::-1]
    figure, ((plot,),) = grid(1, 1, 8.5, 1 + 0.3 * len(shown))
    values = np.array([each.value for each in shown])
    errors = np.abs(np.array([each.interval for each in shown]).T - values)
    plot.errorbar(values, range(len(shown)), xerr=errors, fmt="o", capsize=3)
    text, options = literal("\n".join(shorten(each.name, 75) for each in shown))
    plot.set_yticks(range(len(shown)), text.split("\n"), size=8, **options)
    plot.set(xlabel=f"validation {metric.label}, with 95% intervals", ylim=(-0.6, len(shown) - 0.4))
    if len(shown) < len(ranked):
        plot.set_title(f"The best {len(shown)} of {len(ranked)} settings", size=10)
    if metric.is_share:
        plot.xaxis.set_major_formatter(PercentFormatter(1))
    return png(figure)


def history(trials: Sequence[TrialRow], metric: Metric) -> bytes:
    figure, ((plot,),) = grid(1, 1, 4.8, 3.4)
    for state, marker in (("COMPLETE", "o"), ("PRUNED", "x")):
        points = [(t.number, t.value) for t in trials if t.state == state and t.value is not None]
        if points:
            numbers, values = np.array(points).T
            plot.plot(numbers, values, marker, label=state.lower())
            if state == "COMPLETE":
                best = (np.maximum if metric.higher_is_better else np.minimum).accumulate(values)
                plot.step(numbers, best, where="post", color="0.4", label="best so far")
    plot.set(xlabel="trial", ylabel=f"validation {metric.label}")
    if metric.is_share:
        plot.yaxis.set_major_formatter(PercentFormatter(1))
    plot.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    plot.legend(frameon=False)
    return png(figure)


def batch_by_rate(points: Sequence[tuple[int, float, float]], metric: Metric) -> bytes:
    """`points` are (batch size, learning rate, value). Those that coincide are averaged."""
    cells = defaultdict(list)
    for batch, rate, value in points:
        cells[batch, rate].append(value)
    batches, rates = np.array(list(cells)).T
    means = [float(np.mean(values)) for values in cells.values()]
    figure, ((plot,),) = grid(1, 1, 4.8, 3.4)
    colours = "viridis" if metric.higher_is_better else "viridis_r"
    dots = plot.scatter(rates, batches, 130, means, cmap=colours, edgecolors="0.3")
    figure.colorbar(dots, label=f"validation {metric.label}")
    plot.set(xscale="log", yscale="log", xlabel="learning rate", ylabel="batch size")
    for axis, values in ((plot.xaxis, sorted(set(rates))), (plot.yaxis, sorted(set(batches)))):
        ticks = values[:1]
        for value in values[1:]:  # One too near the last would overprint it, and gets no label.
            if np.log(value / ticks[-1]) > np.log(values[-1] / values[0]) / 10:
                ticks.append(value)
        axis.set_ticks(ticks, [wording.decimal(float(value)) for value in ticks], size=8)
        axis.minorticks_off()
    plot.tick_params("x", labelrotation=90)
    plot.margins(0.12)
    return png(figure)


def importance(shares: Mapping[str, float]) -> bytes:
    figure, ((plot,),) = grid(1, 1, 4.8, 1 + 0.3 * len(shares))
    plot.barh([wording.setting_label(name) for name in shares][::-1], list(shares.values())[::-1])
    plot.set(xlabel="share of the effect on the score (rough with few trials)")
    return png(figure)
