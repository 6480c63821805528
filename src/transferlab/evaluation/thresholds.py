"""The confidence below which a person must look, if the other answers are to meet an error rate.

The method is Learn then Test (Angelopoulos and others, 2021). docs/decisions.md states it.
"""

import math

import numpy as np
from scipy import stats

from transferlab.evaluation.predictions import Predictions
from transferlab.runtime.decisions import CONFIDENCE, EVERY_IMAGE, UNFAMILIAR

# A sequence of tests ends at its first failure, so one early mistake would end a lone one.
# Further sequences start where this many mistakes are allowed.
_STARTS = (0, 3, 12, 48, 192)


def images_needed(max_error: float) -> int:
    """The fewest independent answers, all right, that can show this error rate."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-max_error))


def min_confidence(confidence: np.ndarray, correct: np.ndarray, max_error: float) -> float:
    """The lowest threshold found to keep the error rate of the answers that reach it.

    The images must be independent of each other, and new to the model.
    """
    order = np.argsort(-confidence, kind="stable")
    ranked, mistakes = confidence[order], np.cumsum(~correct[order])
    sizes = np.arange(1, len(ranked) + 1)
    reach = stats.binom.cdf(_STARTS, len(ranked), max_error) <= 1 - CONFIDENCE
    starts = np.array(_STARTS)[reach]
    risk = (1 - CONFIDENCE) / max(len(starts), 1)
    # For each number of mistakes allowed, test the fewest images that could pass, and their ties.
    allowed = stats.binom.ppf(risk, sizes, max_error) - 1
    steps = np.flatnonzero(np.diff(allowed, prepend=-1) > 0)
    lasts = np.searchsorted(-ranked, -ranked[steps], "right") - 1
    lasts = np.append(lasts, sizes[-1:] - 1)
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
    """The threshold from one image of each group, among those that are not unfamiliar."""
    by_hash = np.argsort(held_out.hashes)  # An order that knows nothing of labels or answers.
    if held_out.reasons is not None:
        by_hash = by_hash[held_out.reasons[by_hash] != UNFAMILIAR]
    rows = by_hash[np.unique(held_out.group_numbers[by_hash], return_index=True)[1]]
    return min_confidence(held_out.confidence[rows], held_out.correct[rows], max_error)
