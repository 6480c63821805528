"""What a model's report says only of classes and grades. templates/classification.html shows it."""

from collections import defaultdict
from itertools import chain, islice, zip_longest
from typing import Any, cast

import numpy as np
from matplotlib.ticker import PercentFormatter
from scipy import stats

from transferlab.evaluation.predictions import Predictions
from transferlab.evaluation.statistics import ALPHA, score_of
from transferlab.reports.canvas import grid, literal, png, shorten
from transferlab.runtime.tasks import Classification, Metric
from transferlab.runtime.tasks.ordinal import FAR_ERRORS, Ordinal
from transferlab.text.console import abbreviate
from transferlab.text.wording import images_of

# Fewer images of a class than this cannot single it out.
_FEWEST_TO_JUDGE = 10


def sections(scores: Predictions) -> dict[str, Any]:
    """The values for the template."""
    return {
        "classes": scores.task.outputs,
        "tally": scores.tally(),
        "confusion": confusion(scores).tolist(),
        "pairs": confused_pairs(scores),
        "precision_recall": precision_recall(scores),
    }


def facts(scores: Predictions, split: str) -> dict[str, Any]:
    """Further fields of a result, from one split."""
    return {}


def remarks(scores: Predictions, split: str, metric: Metric) -> list[str]:
    task, lines = cast(Classification, scores.task), []
    if FAR_ERRORS in scores.telling_metrics(metric):
        far, images = score_of(scores, FAR_ERRORS), images_of(split, len(scores))
        share = FAR_ERRORS.with_interval(far.value, far.interval)
        lines.append(f"Its answer is two or more grades off for {share} of the {images}.")
    if lines or metric.needs == "grades":
        order = task.decode(np.argsort(task.grades))
        lines.append(f"Kappa takes the grades in this order: {abbreviate(order, 20)}.")
    if metric.needs == "grades" and task.name != Ordinal.name and task.classes[2:]:
        lines.append("For a model that prefers a near miss to a far one, give --task ordinal.")
    return lines


def advice(scores: Predictions, split: str) -> list[str]:
    """Advice on a class that does worse than the rest by more than chance, among so many."""
    if scores.task.weighs_probabilities:  # It trades one class's recall for another's on purpose.
        return []
    tally = scores.tally()
    others = (tally.hits.sum() - tally.hits) / np.maximum(len(scores) - tally.actual, 1)
    chance = stats.binom.cdf(tally.hits, tally.actual, others) * len(scores.task.outputs)
    weak = (tally.actual >= _FEWEST_TO_JUDGE) & (chance < ALPHA)
    weak &= tally.recall < others - 0.1
    if not weak.any():
        return []
    place = int(np.where(weak, tally.recall, np.inf).argmin())
    return [
        f"The weakest class is {scores.task.outputs[place]}, with {tally.hits[place]:.0f} of its "
        f"{images_of(split, int(tally.actual[place]))} right, so check its labels and add images "
        "of it first."
    ]


def confusion(scores: Predictions) -> np.ndarray:
    """Rows are true classes, columns predicted ones."""
    size = len(scores.task.outputs)
    cells = scores.targets * size + scores.predicted
    return np.bincount(cells, minlength=size**2).reshape(size, size)


def confused_pairs(scores: Predictions) -> list[tuple[str, str, list[int]]]:
    """Label, answer and rows. The farthest and then the commonest pair is first.

    Within a pair, the most confident row is first.
    """
    pairs = defaultdict(list)
    for row in np.argsort(-scores.confidence, kind="stable").tolist():
        if scores.targets[row] != scores.predicted[row]:
            pairs[scores.targets[row], scores.predicted[row]].append(row)
    ranked = sorted(
        pairs.items(), key=lambda pair: (-scores.errors[pair[1][0]], -len(pair[1]), pair[0])
    )
    names = scores.task.outputs
    return [(names[label], names[said], rows) for (label, said), rows in ranked]


def varied_mistakes(scores: Predictions, most: int) -> list[int]:
    """Rows taken from each confused pair in turn, so that no class crowds out the rest."""
    turns = chain.from_iterable(zip_longest(*(rows for _, _, rows in confused_pairs(scores))))
    return list(islice((row for row in turns if row is not None), most))


def precision_recall(scores: Predictions) -> bytes | None:
    """For two classes: the curve of the costlier one, or else of the rarer."""
    tally = scores.tally()
    if len(scores.task.outputs) != 2 or not tally.actual.all():
        return None
    sought = max((1, 0), key=lambda c: (tally.at_stake[c] / tally.actual[c], -tally.actual[c]))
    order = np.argsort(-scores.values[:, sought], kind="stable")
    # A threshold cannot part images of equal probability.
    ends = np.flatnonzero(np.diff(scores.values[order, sought], append=-1))
    found = np.cumsum(scores.targets[order] == sought)[ends]
    figure, ((plot,),) = grid(1, 1, 4.8, 3.6)
    plot.step(found / tally.actual[sought], found / (ends + 1), label="every threshold")
    plot.axhline(tally.actual[sought] / len(scores), color="0.5", linestyle=":", label="guessing")
    if tally.chosen[sought]:
        plot.plot(tally.recall[sought], tally.precision[sought], "o", label="the model's answers")
    name, options = literal(shorten(scores.task.outputs[sought], 30))
    plot.set_xlabel(f"recall of {name}", **options)
    plot.set(ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.03))
    for axis in (plot.xaxis, plot.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    plot.legend(frameon=False, loc="lower left")
    return png(figure)
