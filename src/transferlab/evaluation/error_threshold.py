"""The confidence below which a person must look, if the other answers are to meet an error rate.

The method is Learn then Test (Angelopoulos and others, 2021). docs/decisions.md states it.
"""

import math

import numpy as np
from scipy import stats

from transferlab.evaluation.predictions import Predictions
from transferlab.runtime.review_reasons import CONFIDENCE, EVERY_IMAGE

# A sequence of tests ends at its first failure, so one early mistake would end a lone one.
# Further sequences start where this many mistakes are allowed.
_STARTS = (0, 3, 12, 48, 192)


def images_needed(max_error: float) -> int:
    """The fewest independent answers, all right, that can show this error rate."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-max_error))


def _effective_counts(groups: np.ndarray) -> np.ndarray:
    """For each number of images from the start, how many independent ones they are worth."""
    order = np.argsort(groups, kind="stable")
    earlier = np.empty(len(groups))  # How many images of its group stand before each.
    earlier[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return (np.arange(1, len(groups) + 1) ** 2 // np.cumsum(2 * earlier + 1)).astype(int)


def min_confidence(
    confidence: np.ndarray, correct: np.ndarray, max_error: float, groups: np.ndarray | None = None
) -> float:
    """The lowest threshold found to keep the error rate of the answers that reach it.

    The images must be new to the model. Every image counts towards the rate, but a group is only
    as much evidence as if all its images were right or wrong together.
    """
    order = np.argsort(-confidence, kind="stable")
    ranked, images = confidence[order], np.arange(1, len(order) + 1)
    sizes = images if groups is None else _effective_counts(groups[order])
    mistakes = np.rint(np.cumsum(~correct[order]) / images * sizes)
    reach = stats.binom.cdf(_STARTS, sizes.max(initial=0), max_error) <= 1 - CONFIDENCE
    starts = np.array(_STARTS)[reach]
    risk = (1 - CONFIDENCE) / max(len(starts), 1)
    # For each number of mistakes allowed, test the fewest images that could pass, and their ties.
    allowed = stats.binom.ppf(risk, sizes, max_error) - 1
    steps = np.flatnonzero(np.diff(np.maximum.accumulate(allowed), prepend=-1) > 0)
    lasts = np.searchsorted(-ranked, -ranked[steps], "right") - 1
    lasts = np.append(lasts, images[-1:] - 1)
    passes = mistakes[lasts] <= allowed[lasts]
    accepted = 0
    for start in starts:
        if passed := int(np.cumprod(passes[start:]).sum()):
            accepted = max(accepted, lasts[start + passed - 1] + 1)
    if accepted in (0, len(ranked)):
        return 0.0 if accepted else EVERY_IMAGE
    # Between two images, so that rounding on another machine moves neither across.
    return float(ranked[accepted - 1 : accepted + 1].mean())


def fit(held_out: Predictions, max_error: float) -> float:
    """The threshold, from the images that are not marked anyway."""
    if held_out.reasons is not None:
        held_out = held_out.subset(np.flatnonzero(held_out.reasons == 0))
    return min_confidence(held_out.confidence, held_out.correct, max_error, held_out.group_numbers)
