"""Which images would teach a linear model most: greedy variance reduction.

The model is taken as a Gaussian process on the features. Each pick is the image whose label
would most reduce the variance over the whole pool, with uncertain images counting most. So picks
are typical of what the model cannot tell, and unlike each other and the labelled images.
"""

import numpy as np
import torch

# Of a label, against features of length 1.
_NOISE = 0.1
# With fewer labels per class than this, a model's doubts say little, so they count for less.
_TRUSTED = 25


def weights_of(uncertainty: np.ndarray, labelled: int, outputs: int) -> np.ndarray:
    """How much each image counts. They are more even while labels are few."""
    return np.maximum(uncertainty, 1e-6) ** min(1, labelled / (_TRUSTED * outputs))


def choose(pool: np.ndarray, weights: np.ndarray, labelled: np.ndarray, count: int) -> list[int]:
    """Rows of `pool`, the most useful first. It and `labelled` hold a row of features an image."""
    features = torch.from_numpy(np.concatenate([pool, labelled]))
    unit = torch.nn.functional.normalize(features - features.mean(0))
    size, kernel, weight = len(pool), (unit @ unit.T).double(), torch.from_numpy(weights)
    known = kernel[size:, size:] + _NOISE * torch.eye(len(labelled))
    explained = kernel[:size, size:] @ torch.linalg.solve(known, kernel[size:, :size])
    covariance = kernel[:size, :size] - explained
    gains, chosen = weight @ covariance**2, list[int]()
    for _ in range(min(count, size)):
        variances = covariance.diag() + _NOISE
        worth = gains / variances
        worth[chosen] = -torch.inf
        chosen.append(pick := int(worth.argmax()))
        change = covariance[pick] / variances[pick].sqrt()
        gains += change * (change * (weight @ change**2) - 2 * covariance @ (weight * change))
        covariance.addr_(change, change, alpha=-1)
    return chosen
