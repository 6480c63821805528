"""The thresholds that limit the escapes of a class, and the share of images that people see.

An escape is an image of the class that gets another answer, and is not marked for a person. Each
threshold is an order statistic of held-out images. docs/decisions.md states the method.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import stats

from transferlab.evaluation.predictions import Predictions
from transferlab.runtime.review_reasons import CONFIDENCE, NO_SUSPICION, suspected
from transferlab.runtime.tasks.sums import effective_count

# A little under an image's own probability, so that rounding on another machine keeps it marked.
_UNDER = 0.999


def least_promise(images: int) -> float:
    """The lowest share that so many independent images can show, if none of them fails."""
    return 1 - (1 - CONFIDENCE) ** (1 / images) if images else 1.0


def _worth(groups: np.ndarray) -> int:
    return int(effective_count(np.bincount(groups)) + 1e-9) if len(groups) else 0


def allowed(groups: np.ndarray, share: float) -> int:
    """How many of these images may fail, for at most this share of new ones to; -1 if too few.

    A group is only as much evidence as if all its images failed together.
    """
    worth = _worth(groups)
    units = int(stats.binom.ppf(1 - CONFIDENCE, worth, share)) - 1 if worth else -1
    return units * len(groups) // worth if units >= 0 else -1


def upper_bound(groups: np.ndarray, failed: np.ndarray) -> float:
    """The least share of new images that can be promised to fail, after Clopper and Pearson."""
    worth = _worth(groups)
    units = np.ceil(failed.mean() * worth - 1e-9)
    return float(stats.beta.ppf(CONFIDENCE, units + 1, worth - units)) if units < worth else 1.0


def marked(scores: Predictions) -> np.ndarray:
    return np.zeros(len(scores), bool) if scores.reasons is None else scores.reasons > 0


def present_and_given(scores: Predictions, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Which images have a class or a label, and which were given it."""
    task, place = scores.task, scores.task.outputs.index(name)
    present, given = (
        task.exact_values(each)[:, place] for each in (scores.targets, scores.predicted)
    )
    return present > 0, given > 0


def suspicion(held_out: Sequence[Predictions], limits: Mapping[str, float]) -> tuple[float, ...]:
    """For each class, the probability from which a person must look, to keep its limit.

    `held_out` are sets of images that share no group.
    """
    outputs = held_out[0].task.outputs
    thresholds = dict.fromkeys(outputs, NO_SUSPICION)
    for name, limit in limits.items():
        chances, groups = [], []
        for place, scores in enumerate(held_out):
            present, given = present_and_given(scores, name)
            own = scores.values[:, outputs.index(name)]
            chances.append(np.where(given | marked(scores), np.inf, _UNDER * own)[present])
            groups.append(len(held_out) * scores.group_numbers[present] + place)
        escapes = allowed(np.concatenate(groups), limit)
        lowest = np.sort(np.concatenate(chances))[escapes] if escapes >= 0 else 0
        thresholds[name] = float(min(lowest, NO_SUSPICION))
    return tuple(thresholds.values())


def confidence_within(held_out: Predictions, share: float) -> float:
    """The highest confidence under which images can be marked, for this share at most to be."""
    ranked = np.sort(np.where(marked(held_out), 0, held_out.confidence))
    count = allowed(held_out.group_numbers, share)
    return float(_UNDER * ranked[count]) if count >= 0 else 0.0


def affordable(
    held_out: Sequence[Predictions], limits: Mapping[str, float], share: float
) -> dict[str, float]:
    """The limits, loosened alike until at most this share of the last set is marked."""
    scores = held_out[-1]
    while max(limits.values()) < 1:
        marks = suspected(scores.values, scores.predicted, suspicion(held_out, limits))
        if upper_bound(scores.group_numbers, marks | marked(scores)) <= share:
            return dict(limits)
        limits = {name: float(f"{1.1 * limit:.2g}") for name, limit in limits.items()}
    return {}
