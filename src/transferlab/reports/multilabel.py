"""What a model's report says only of several labels. templates/multilabel.html shows it."""

from itertools import chain, islice, zip_longest
from typing import Any, cast

import numpy as np

from transferlab.evaluation.model_scores import LabelScore
from transferlab.evaluation.predictions import Predictions
from transferlab.runtime.tasks import Metric, Multilabel
from transferlab.text.wording import images_of

_MOST_LINES = 10
# A label is singled out if it has this many images, and its F1 is this far below the others'.
_FEWEST_TO_JUDGE, _GAP = 10, 0.2


def by_label(scores: Predictions) -> list[LabelScore]:
    task = cast(Multilabel, scores.task)
    tally = scores.statistics(np.zeros(len(scores), int), ranked=True).total()
    return [
        LabelScore(
            name=name,
            images=tally.actual[place],
            given=tally.chosen[place],
            expected=scores.values[:, place].sum(),
            threshold=task.thresholds[place] if task.thresholds else 0.5,
            precision=tally.precision[place],
            recall=tally.recall[place],
            f1=tally.f1[place],
            average_precision=tally.average_precision[place],
        )
        for place, name in enumerate(task.labels)
    ]


def _mistakes(scores: Predictions) -> list[tuple[str, str, int, list[int]]]:
    """The label, what went wrong, its place and the rows, the most confident first."""
    found = []
    for place, name in enumerate(scores.task.outputs):
        present, given = scores.targets[:, place], scores.predicted[:, place]
        rising = np.argsort(scores.values[:, place], kind="stable")
        missed, wrongly = rising[(present & ~given)[rising]], rising[(given & ~present)[rising]]
        found += [(name, "missed", place, missed.tolist())]
        found += [(name, "given wrongly", place, wrongly[::-1].tolist())]
    return sorted((each for each in found if each[3]), key=lambda each: -len(each[3]))


def sections(scores: Predictions) -> dict[str, Any]:
    """The values for the template."""
    return {"labels": by_label(scores), "mistakes": _mistakes(scores)}


def facts(scores: Predictions, split: str) -> dict[str, Any]:
    return {"labels": by_label(scores)}


def remarks(scores: Predictions, split: str, metric: Metric) -> list[str]:
    weakest = sorted((each for each in by_label(scores) if each.images), key=lambda e: e.f1)
    lines = [
        f"For {each.name}, which {each.images:,} of the {images_of(split, len(scores))} have, its "
        f"recall is {each.recall:.1%} and its precision {each.precision:.1%}."
        for each in weakest[:_MOST_LINES]
    ]
    if more := weakest[_MOST_LINES:]:
        lines.append(f"It does better on the other {len(more):,} labels, which --json lists.")
    return lines


def advice(scores: Predictions, split: str) -> list[str]:
    judged = [each for each in by_label(scores) if each.images >= _FEWEST_TO_JUDGE]
    judged.sort(key=lambda each: each.f1)
    if len(judged) < 2 or judged[0].f1 > np.mean([each.f1 for each in judged[1:]]) - _GAP:
        return []
    return [
        f"The weakest label is {judged[0].name}, with an F1 of {judged[0].f1:.1%} on the "
        f"{images_of(split, len(scores))}, so check where it is marked, and add images of it first."
    ]


def varied_mistakes(scores: Predictions, most: int) -> list[int]:
    """Rows taken from each sort of mistake in turn, so that no label crowds out the rest."""
    turns = chain.from_iterable(zip_longest(*(rows for *_, rows in _mistakes(scores))))
    return list(islice(dict.fromkeys(row for row in turns if row is not None), most))
