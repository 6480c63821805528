"""A linear layer with the task's loss and L2 regularisation, fitted on many subsets at once.

scikit-learn's would hold every feature in memory and fit each fold and strength apart, which takes
minutes on thousands of features. Here the folds share each pass over a mapped file.
"""

import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import torch

from transferlab.runtime.tasks import Task

# From strong to weak. Features are scaled to a mean squared length of 1, to suit any backbone.
STRENGTHS = (5e-3, 1e-3, 2e-4, 4e-5, 8e-6, 1.6e-6, 3e-7, 6e-8)
# The solution lies in the span of the training images. Past this many, that of a sample is used.
_BASIS_IMAGES = 2048
_CHUNK = 2048
_ITERATIONS = 50
# Of all the subsets that are fitted at once. L-BFGS holds some twenty copies of their weights.
_MOST_OUTPUTS = 1024
_STEP_IMAGES = 600  # L-BFGS's own work on the weights takes about as long as so many images.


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
        """From weights (axes, outputs) to a linear layer's, for features less their centre."""
        return (self._axes @ weights).T.contiguous()


class Fit:
    """A classifier per subset: `weights` (axes, subsets, outputs) and `bias` (subsets, outputs)."""

    def __init__(self, design: Design, weights: torch.Tensor, bias: torch.Tensor) -> None:
        self.design, self.weights, self.bias = design, weights, bias

    def logits(self, subset: int, rows: np.ndarray) -> np.ndarray:
        parts = torch.from_numpy(rows).split(_CHUNK)
        products = [self.design.coordinates[part] @ self.weights[:, subset] for part in parts]
        return (torch.cat(products) + self.bias[subset]).numpy()


def pass_seconds(images: int, features: int, outputs: int) -> float:
    """About how long the loss and its gradient take on this machine, for one subset."""
    weights = min(images, features, _BASIS_IMAGES) * outputs
    return 2 * (images + _STEP_IMAGES) * weights * _product_seconds()


@cache
def _product_seconds() -> float:
    """Of one multiplication and addition within a large product of matrices."""
    square, times = torch.ones(1024, 1024), []
    for _ in range(5):
        began = time.perf_counter()
        torch.mm(square, square)
        times.append(time.perf_counter() - began)
    return float(np.median(times)) / 1024**3


def fit_path(
    design: Design,
    task: Task,
    targets: np.ndarray,
    shares: np.ndarray,
    strengths: Sequence[float] = STRENGTHS,
) -> Iterator[Fit]:
    """A fit for each strength, each starting from the last.

    `shares` (images, subsets) is each image's weight in each subset's loss. Columns sum to 1.
    """
    columns = design.coordinates, torch.from_numpy(targets), torch.from_numpy(shares).float()
    chunks = list(zip(*(column.split(_CHUNK) for column in columns), strict=True))
    bias = torch.zeros(shares.shape[1], len(task.outputs))
    weights = torch.zeros(len(design.variances), *bias.shape)
    at_once = max(1, _MOST_OUTPUTS // len(task.outputs))
    for strength in strengths:
        weights, bias = weights.clone(), bias.clone()
        for start in range(0, len(bias), at_once):
            some = slice(start, start + at_once)
            own = [(images, labels, share[:, some]) for images, labels, share in chunks]
            weights[:, some], bias[some] = _fit(
                own, task, design.variances, strength, weights[:, some].contiguous(), bias[some]
            )
        yield Fit(design, weights, bias)


def _fit(
    chunks: Sequence[tuple[torch.Tensor, ...]],
    task: Task,
    variances: torch.Tensor,
    strength: float,
    weights: torch.Tensor,
    bias: torch.Tensor,
) -> tuple[torch.Tensor, torch.Tensor]:
    def outputs(images: torch.Tensor, weights: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        """A row for each image and subset."""
        return (images @ weights.flatten(1) + bias.flatten()).view(-1, bias.shape[1])

    # L-BFGS needs far fewer steps where the loss curves alike in every direction, so each axis is
    # scaled by its curvature at the starting point.
    curvature = 0.0
    for images, _, shares in chunks:
        of_each = task.curvature(outputs(images, weights, bias))
        curvature += float((shares.reshape(-1, 1) * of_each).sum()) / bias.numel()
    scale = (curvature * variances + strength).rsqrt()[:, None, None]
    bias_scale = (curvature + strength) ** -0.5
    free_weights, free_bias = (
        (weights / scale).requires_grad_(),
        (bias / bias_scale).requires_grad_(),
    )
    optimiser = torch.optim.LBFGS(
        [free_weights, free_bias],
        max_iter=_ITERATIONS,
        history_size=8,
        tolerance_change=1e-5,
        line_search_fn="strong_wolfe",
    )

    def loss() -> torch.Tensor:
        """With its gradient, which adds up a chunk at a time."""
        optimiser.zero_grad()
        total = torch.zeros(())
        for images, targets, shares in chunks:
            weights = free_weights * scale
            found = outputs(images, weights, free_bias * bias_scale)
            part = task.loss(found, targets.repeat_interleave(len(bias), 0)) @ shares.flatten()
            part = part + strength / 2 * weights.square().sum() / len(chunks)
            part.backward()
            total += part.detach()
        return total

    optimiser.step(loss)
    return free_weights.detach() * scale, free_bias.detach() * bias_scale
