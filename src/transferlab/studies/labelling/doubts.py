"""For each kind of target: how likely a label is to be wrong, and how unsure a model is."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from transferlab.evaluation.predictions import Predictions
from transferlab.runtime.tasks import Multilabel, Ordinal, Regression, Task
from transferlab.runtime.tasks.multilabel import names_in
from transferlab.studies.labelling.interface import Label

# A number is disputed past so many times the model's median error, which wrong labels hardly move.
_FAR = 3


@dataclass(frozen=True)
class Dispute:
    row: int  # Of the predictions.
    suggested: str
    score: float  # The higher, the likelier that the label is wrong.
    doubt: str  # The suggestion and the score, in words.
    doubted: tuple[str, ...] = ()  # Of several labels, those that are wrongly given or missing.


def disputes(scores: Predictions, usual: Predictions) -> list[Dispute]:
    """The labels that the model disagrees with, likeliest wrong first. `usual` shows its errors."""
    if isinstance(scores.task, Regression):
        found = _of_numbers(scores, usual)
    elif isinstance(scores.task, Multilabel):
        found = _of_lists(scores)
    else:
        found = _of_classes(scores)
    return sorted(found, key=lambda each: -each.score)


def _of_classes(scores: Predictions) -> list[Dispute]:
    """By the probability of the other classes, or for grades by the expected distance."""
    found, places = [], np.arange(len(scores.task.outputs))
    for row in np.flatnonzero(~scores.correct).tolist():
        suggested = scores.task.outputs[scores.predicted[row]]
        score = float(scores.values[row] @ scores.task.errors(places, scores.targets[row]))
        size = f"the label is {score:.1%} likely to be wrong"
        if isinstance(scores.task, Ordinal):
            size = f"the label is about {score:.1f} grades off"
        found.append(Dispute(row, suggested, score, f"may be {suggested} ({size})"))
    return found


def _of_numbers(scores: Predictions, usual: Predictions) -> list[Dispute]:
    task, usual_errors = scores.task, _errors(usual)
    times = _errors(scores) / (np.median(usual_errors) or usual_errors.mean() or 1)
    found, answers = [], task.decode(scores.predicted)
    for row in np.flatnonzero(times > _FAR).tolist():
        doubt = f"may be {task.shown(answers[row])} (off by {times[row]:.1f} times the usual error)"
        found.append(Dispute(row, answers[row], float(times[row]), doubt))
    return found


def _errors(scores: Predictions) -> np.ndarray:
    """On the scale that the model learns, which may be the root or the logarithm.

    What an image's whole group is off by counts half, as the model may misjudge that one object.
    """
    errors = scores.task.for_loss(scores.values[:, 0]) - scores.task.for_loss(scores.targets)
    shared = pd.Series(errors).groupby(scores.group_numbers).transform("median").to_numpy()
    return np.minimum(np.abs(errors), np.abs(errors - shared / 2))


def _of_lists(scores: Predictions) -> list[Dispute]:
    """By the most doubtful label. A model's thresholds would also dispute likely ones."""
    task, given = scores.task, scores.targets
    wrong = np.where(given, 1 - scores.values, scores.values)
    found, answers = [], task.decode(given ^ (wrong > 0.5))
    for row in np.flatnonzero(wrong.max(1) > 0.5).tolist():
        places = [place for place in np.argsort(-wrong[row]) if wrong[row, place] > 0.5]
        doubt = " and ".join(
            f"may {'not ' if given[row, p] else 'also '}be {task.outputs[p]} ({wrong[row, p]:.1%})"
            for p in places
        )
        names = tuple(task.outputs[place] for place in places)
        found.append(Dispute(row, answers[row], float(wrong[row].max()), doubt, names))
    return found


def uncertainty(task: Task, values: np.ndarray) -> np.ndarray:
    """From 0 to 1 for each image."""
    if isinstance(task, Regression):  # Its interval says nothing of one image against another.
        return np.ones(len(values))
    if isinstance(task, Multilabel):  # Of the label that is nearest to an even chance.
        return 1 - np.abs(2 * values - 1).min(1)
    if isinstance(task, Ordinal):  # The standard deviation, so doubt between far grades is more.
        gaps = task.grades - task.mean_place(values)[:, None]
        return np.sqrt((values * gaps**2).sum(1)) / (task.grades[-1] / 2)
    second, first = np.partition(values, -2, axis=1)[:, -2:].T
    return 1 - (first - second)


def as_json(task: Task, label: str) -> Label:
    if isinstance(task, Regression):
        return float(label)
    return names_in(label) if isinstance(task, Multilabel) else label
