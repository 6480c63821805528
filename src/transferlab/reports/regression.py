"""What a model's report says only of numbers. templates/regression.html shows it."""

from typing import Any, cast

import numpy as np

from transferlab.evaluation.model_scores import Score
from transferlab.evaluation.predictions import Predictions
from transferlab.evaluation.statistics import share_of
from transferlab.reports.canvas import grid, png
from transferlab.runtime.tasks import LOSS, Metric, Regression
from transferlab.runtime.tasks.regression import COVERAGE, FEWEST_TO_COVER
from transferlab.runtime.tasks.sums import effective_count
from transferlab.text.wording import images_of

_LISTED = 20
_FITTED_ON = ("cv", "val")  # These set the intervals' width, so they cannot test it.


def sections(scores: Predictions) -> dict[str, Any]:
    """The values for the template."""
    metrics = [each for each in scores.task.metrics if each != LOSS]
    constants = scores.tally().constant_answers()
    return {
        "against_truth": _against_truth(scores),
        "median": float(np.median(scores.targets)),
        "constants": [(each, each.compute(constants)[0]) for each in metrics],
        "largest": varied_mistakes(scores, _LISTED),
    }


def _inside(scores: Predictions) -> np.ndarray:
    _, low, high = scores.predicted.T
    return (low <= scores.targets) & (scores.targets <= high)


def _coverage(scores: Predictions, split: str) -> Score | None:
    return None if split in _FITTED_ON else share_of(scores, _inside(scores))


def facts(scores: Predictions, split: str) -> dict[str, Any]:
    return {"coverage": _coverage(scores, split)}


def remarks(scores: Predictions, split: str, metric: Metric) -> list[str]:
    _, low, high = np.median(scores.predicted, axis=0)
    ends = " to ".join(scores.task.shown(str(end)) for end in (low, high))
    lines = [f"Each answer comes with a {COVERAGE:.0%} interval, such as {ends}."]
    if held := _coverage(scores, split):
        lines.append(
            f"The truth lies in that interval for {held.value:.1%} ({held.interval[0]:.1%} to "
            f"{held.interval[1]:.1%}) of the {images_of(split, len(scores))}."
        )
    return lines


def advice(scores: Predictions, split: str) -> list[str]:
    held = _coverage(scores, split)
    if not held and (count := effective_count(np.bincount(scores.group_numbers))) < FEWEST_TO_COVER:
        return [
            f"Its intervals rest on only {int(count)} independent images, so they may not hold: "
            f"hold out {FEWEST_TO_COVER} or more, with more images or a higher --val-fraction."
        ]
    if not held or held.interval[1] >= COVERAGE:
        return []
    return [
        f"Its intervals hold only {held.value:.1%} of these labels, so these images are unlike "
        "those that it was fitted on: add some of them to its training images."
    ]


def varied_mistakes(scores: Predictions, most: int) -> list[int]:
    """The rows of the largest errors."""
    return np.argsort(-scores.errors, kind="stable")[: min(most, _LISTED)].tolist()


def _against_truth(scores: Predictions) -> bytes:
    figure, ((plot,),) = grid(1, 1, 5.6, 4.4)
    value, low, high = scores.predicted[np.argsort(scores.predicted[:, 0])].T
    plot.fill_betweenx(value, low, high, color="0.9", label=f"{COVERAGE:.0%} interval")
    plot.plot(value, value, ":", color="0.4", label="answer = truth")
    plot.axhline(np.median(scores.targets), color="C1", linewidth=1, label="always the median")
    plot.scatter(scores.targets, scores.predicted[:, 0], 10, alpha=0.5, label="an image")
    plot.set(xlabel="truth", ylabel="answer")
    if cast(Regression, scores.task).scale == "log" and scores.targets.min() > 0:
        plot.set(xscale="log", yscale="log")
    plot.legend(frameon=False, loc="upper left")
    return png(figure)
