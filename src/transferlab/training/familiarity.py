"""Summing up the training images' features, so that a model can tell what is unlike them."""

import math
import warnings

import numpy as np
from scipy.cluster.vq import kmeans2

from transferlab.runtime.familiarity import unexplained

# More images than this hardly move the profile, and a fine-tune must run on each of them again.
SAMPLE = 512
_CLUSTERS = 32
# Only means of at least this many images are kept, as one image's features could redraw it.
FEWEST_IMAGES = 5


def sample(strata: np.ndarray) -> np.ndarray:
    """The places of the images to profile. A rare class gets as many as the others."""
    order = np.argsort(strata, kind="stable")
    turn = np.arange(len(strata)) - np.searchsorted(strata[order], strata[order])
    return np.sort(order[np.argsort(turn, kind="stable")[:SAMPLE]])


def profile(features: np.ndarray) -> np.ndarray:
    """The mean, and below it a basis of the plane through the centres of the features' clusters."""
    mean = features.mean(0, keepdims=True)
    # Well under the number of features, or the plane would explain any image.
    count = max(1, min(_CLUSTERS, len(features) // (2 * FEWEST_IMAGES), features.shape[1] // 4))
    starts = features[np.linspace(0, len(features) - 1, count).astype(int)]
    with warnings.catch_warnings(action="ignore"):  # Of empty clusters.
        _, members = kmeans2(features, starts, minit="matrix")
    large = np.flatnonzero(np.bincount(members) >= FEWEST_IMAGES)
    # From each other and not from the mean, which would give away the images of no large cluster.
    centres = np.array([features[members == each].mean(0) for each in large] or mean)
    _, sizes, axes = np.linalg.svd(centres - centres.mean(0), full_matrices=False)
    rows = np.vstack([centres.mean(0), axes[sizes > 1e-4 * np.linalg.norm(mean)]])
    return rows.astype(np.float16).astype(np.float32)  # As a model stores it.


def cross_fitted(features: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each image's distance from a profile that was made without its fold."""
    distances = np.zeros(len(features))
    for fold in np.unique(folds):
        held = folds == fold
        distances[held] = unexplained(
            features[held], profile(features[held if held.all() else ~held])
        )
    return distances


def limit(distances: np.ndarray, share: float) -> float:
    """The distance that a new image like these exceeds with a chance of `share` at most.

    With too few images for that it is the greatest, which 1 in len(distances) + 1 exceeds.
    """
    rank = min(len(distances), math.ceil((len(distances) + 1) * (1 - share)))
    # A little above, so that rounding on another machine does not move that image across.
    return float(np.sort(distances)[rank - 1]) * 1.001 + 1e-3
