"""Whether a new model deserves the place of the one in use."""

import numpy as np

from transferlab.evaluation import statistics
from transferlab.evaluation.comparisons import ClassScore, Comparison, Promotion
from transferlab.evaluation.predictions import Predictions
from transferlab.runtime.tasks import METRICS, Metric, Ordinal, Regression
from transferlab.runtime.tasks.classification.metrics import ACCURACY, COST
from transferlab.text.console import abbreviate

# How much more of the images a new model may send to a person, unasked.
_MORE_REVIEW = 0.1


def verdict_on(comparison: Comparison, margin: float | None) -> Promotion:
    """A margin is met only if the whole interval lies within it."""
    least_gain = min(map(METRICS[comparison.metric].signed, comparison.interval))
    if comparison.verdict != "better" and margin and least_gain > -margin:
        return "no_worse"
    return comparison.verdict


def by_class(new: Predictions, holder: Predictions) -> list[ClassScore]:
    if isinstance(new.task, Regression):
        return []
    ours, theirs = new.tally(), holder.tally()
    return [
        ClassScore(name=name, images=ours.actual[c], new=ours.hits[c], holder=theirs.hits[c])
        for c, name in enumerate(new.task.outputs)
    ]


def review_share(scores: Predictions) -> float:
    return 0.0 if scores.reasons is None else float(np.mean(scores.reasons > 0))


def objections(new: Predictions, holder: Predictions, metric: Metric) -> list[str]:
    """What speaks against the new model, though its score would pass."""
    found = []
    ours, theirs = review_share(new), review_share(holder)
    if ours > theirs + _MORE_REVIEW:
        found.append(f"it sends {ours:.1%} of the images to a person, and the holder {theirs:.1%}")
    constant, holders = (
        statistics.guessing(statistics.SeedRuns("", {0: each}, metric)) for each in (new, holder)
    )
    if constant is not None and holders is None:
        found.append(
            f"its {metric.label} is not clearly better than the {metric.format(constant)} of one "
            "constant answer"
        )
    # Costs say what each class is worth, and on a scale a near miss is no loss of a class.
    apart = metric != COST and not isinstance(new.task, Ordinal | Regression)
    if apart and (classes := _clearly_worse_classes(new, holder)):
        found.append(f"it clearly finds fewer of the images of {abbreviate(classes)}")
    return found


def _clearly_worse_classes(new: Predictions, holder: Predictions) -> list[str]:
    task, worse = new.task, []
    present = task.exact_values(new.targets) > 0
    given = [task.exact_values(each.predicted) > 0 for each in (new, holder)]
    for place, name in enumerate(task.outputs):
        rows = np.flatnonzero(present[:, place])
        ours, theirs = (each[rows, place] for each in given)
        if ours.sum() < theirs.sum():
            a, b = (
                statistics.SeedRuns("", {0: statistics.as_answers(s.subset(rows), found)}, ACCURACY)
                for s, found in ((new, ours), (holder, theirs))
            )
            if statistics.compare([(a, b)], family=int(present.any(0).sum()))[0].verdict == "worse":
                worse.append(name)
    return worse
