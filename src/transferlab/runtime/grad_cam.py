"""Heat maps of where a model looked: Grad-CAM for its answer."""

from typing import Any

import numpy as np
import torch
from torch import nn

from .predictor import Predictor
from .probe_network import tokens

# With fewer cells a side than this, a map peaks in the same corner whatever the picture shows.
FEWEST_CELLS = 5


def heat_maps(predictor: Predictor, pixels: np.ndarray) -> np.ndarray | None:
    """Maps in 0 to 1, of the images' size; None without a fine enough grid of features."""
    if not hasattr(predictor.model, "forward_features"):  # No one grid explains it.
        return None
    maps = []
    for batch in torch.tensor(pixels).split(predictor.hardware.chunk(predictor.config.view)):
        coarse = _grad_cam(predictor, predictor.normalise(batch.to(predictor.hardware.device)))
        if coarse is None or min(coarse.shape[1:]) < FEWEST_CELLS:
            return None
        maps.append(nn.functional.interpolate(coarse[:, None], pixels.shape[2:], mode="bilinear"))
    heat = torch.cat(maps)[:, 0].cpu()
    return (heat / heat.amax((1, 2), keepdim=True).clamp_min(1e-12)).numpy()


def _grad_cam(predictor: Predictor, images: torch.Tensor) -> torch.Tensor | None:
    model: Any = predictor.model
    taps: list[torch.Tensor] = []

    def tap(features: torch.Tensor) -> torch.Tensor:
        taps.append(features.detach().requires_grad_())
        return taps[-1]

    prefix = getattr(model, "num_prefix_tokens", 0)
    with torch.enable_grad():
        if prefix and hasattr(model, "blocks"):
            # A class token's head ignores the last patch tokens, so look one block earlier.
            with model.blocks[-1].register_forward_pre_hook(lambda _, x: (tap(x[0]), *x[1:])):
                logits = model(images)
        else:
            with torch.no_grad():
                features = model.forward_features(images)
            if not isinstance(features, torch.Tensor):
                return None
            logits = model.forward_head(tap(features))
        (gradient,) = torch.autograd.grad(
            (predictor.config.task.evidence(logits.detach()) * logits).sum(), taps
        )
    if gradient.ndim not in (3, 4):
        return None
    features, gradient = (tokens(each, model, images) for each in (taps[0].detach(), gradient))
    if taps[0].ndim == 3:
        features, gradient = features[:, prefix:], gradient[:, prefix:]
    heat = (features * gradient.mean(1, keepdim=True)).sum(-1).relu()
    rows = round((heat.shape[1] * images.shape[2] / images.shape[3]) ** 0.5)
    return None if heat.shape[1] % rows else heat.unflatten(1, (rows, -1))
