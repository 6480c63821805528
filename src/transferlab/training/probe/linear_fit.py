"""L2-regularised logistic regression, fitted on many subsets of the same images at once.

scikit-learn's would hold every feature in memory and fit each fold and strength apart, which takes
minutes on thousands of features. Here the folds share each pass over a mapped file.
"""

import tempfile
from collections.abc import Iterator

import numpy as np
import torch

# From strong to weak. Features are scaled to a mean squared length of 1, to suit any backbone.
STRENGTHS = (5e-3, 1e-3, 2e-4, 4e-5, 8e-6, 1.6e-6, 3e-7, 6e-8)
# The solution lies in the span of the training images. Past this many, that of a sample is used.
_BASIS_IMAGES = 2048
_CHUNK = 2048
_ITERATIONS = 50


class Design:
    """Standardised features, turned into coordinates along their own principal axes."""

    def __init__(self, features: np.ndarray, rows: np.ndarray) -> None:
        sample = torch.tensor(
            features[
                rows[np.unique(np.linspace(0, len(rows) - 1, _BASIS_IMAGES).round().astype(int))]
            ]
        )
        self.centre, deviation = sample.mean(0), sample.std(0, correction=0)
        # A feature that hardly varies is mostly rounding, which must not be blown up.
        scale = 1 / (
            deviation.clamp_min(0.05 * float(deviation.mean()) + 1e-6) * len(deviation) ** 0.5
        )
        sample.sub_(self.centre).mul_(scale)
        wide = len(sample) <= len(scale)
        values, vectors = torch.linalg.eigh(sample @ sample.T if wide else sample.T @ sample)
        kept = values > max(1e-6 * float(values[-1]), 1e-12)
        axes = sample.T @ (vectors[:, kept] * values[kept].rsqrt()) if wide else vectors[:, kept]
        self._axes, self.variances = axes.mul_(scale[:, None]), values[kept] / len(sample)
        with tempfile.TemporaryFile() as file:
            for start in range(0, len(rows), _CHUNK):
                chunk = torch.from_numpy(features[rows[start : start + _CHUNK]])
                file.write((chunk.sub_(self.centre) @ self._axes).numpy().data)
            file.write(bytes(4))  # An empty file cannot be mapped.
            file.flush()
            shape = (len(rows), len(self.variances))
            self.coordinates = torch.from_numpy(np.memmap(file, np.float32, "r+", shape=shape))

    def feature_weights(self, weights: torch.Tensor) -> torch.Tensor:
        """From weights (axes, classes) to a linear layer's, for features less their centre."""
        return (self._axes @ weights).T.contiguous()


class Fit:
    """A classifier per subset: `weights` (axes, subsets, classes) and `bias` (subsets, classes)."""

    def __init__(self, design: Design, weights: torch.Tensor, bias: torch.Tensor) -> None:
        self._design, self.weights, self.bias = design, weights, bias

    def logits(self, subset: int, rows: np.ndarray) -> np.ndarray:
        parts = torch.from_numpy(rows).split(_CHUNK)
        products = [self._design.coordinates[part] @ self.weights[:, subset] for part in parts]
        return (torch.cat(products) + self.bias[subset]).numpy()


def fit_path(design: Design, labels: np.ndarray, classes: int, shares: np.ndarray) -> Iterator[Fit]:
    """A fit for each of STRENGTHS, each starting from the last.

    `shares` (images, subsets) is each image's weight in each subset's loss. Columns sum to 1.
    """
    subsets = shares.shape[1]
    weights, bias = (
        torch.zeros(len(design.variances), subsets, classes),
        torch.zeros(subsets, classes),
    )
    for strength in STRENGTHS:
        weights, bias = _fit(design, labels, shares, strength, weights, bias)
        yield Fit(design, weights, bias)


@torch.no_grad()
def _fit(
    design: Design,
    labels: np.ndarray,
    shares: np.ndarray,
    strength: float,
    weights: torch.Tensor,
    bias: torch.Tensor,
) -> tuple[torch.Tensor, torch.Tensor]:
    columns = (design.coordinates, torch.from_numpy(labels), torch.from_numpy(shares).float())
    chunks = list(zip(*(column.split(_CHUNK) for column in columns), strict=True))

    def chunk_errors(
        weights: torch.Tensor, bias: torch.Tensor
    ) -> Iterator[tuple[torch.Tensor, ...]]:
        for images, targets, share in chunks:
            logits = (images @ weights.flatten(1)).view(len(images), *bias.shape) + bias
            yield images, targets, share[..., None], logits.log_softmax(2)

    # L-BFGS needs far fewer steps where the loss curves alike in every direction, so each axis is
    # scaled by its curvature at the starting point.
    curvature = (
        sum(
            float((share * log.exp() * (1 - log.exp())).sum())
            for _, _, share, log in chunk_errors(weights, bias)
        )
        / bias.numel()
    )
    scale = (curvature * design.variances + strength).rsqrt()[:, None, None]
    bias_scale = (curvature + strength) ** -0.5
    free_weights, free_bias = weights / scale, bias / bias_scale
    optimiser = torch.optim.LBFGS(
        [free_weights, free_bias],
        max_iter=_ITERATIONS,
        history_size=8,
        tolerance_change=1e-5,
        line_search_fn="strong_wolfe",
    )

    def loss() -> torch.Tensor:
        weights, bias = free_weights * scale, free_bias * bias_scale
        total = strength / 2 * weights.square().sum()
        of_weights, of_bias = strength * weights.flatten(1), torch.zeros_like(bias)
        for images, targets, share, log in chunk_errors(weights, bias):
            places = torch.arange(len(images))
            total -= (share[..., 0] * log[places, :, targets]).sum()
            errors = log.exp_()
            errors[places, :, targets] -= 1
            errors *= share
            of_weights.addmm_(images.T, errors.flatten(1))
            of_bias += errors.sum(0)
        free_weights.grad, free_bias.grad = (
            of_weights.view_as(weights) * scale,
            of_bias * bias_scale,
        )
        return total

    optimiser.step(loss)
    return free_weights * scale, free_bias * bias_scale
