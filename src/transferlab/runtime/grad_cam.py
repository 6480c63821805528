"""Heat maps of where a model looked: Grad-CAM for the class that it chose."""

from typing import Any

import numpy as np
import torch
from torch import nn

from .predictor import Predictor

# With fewer cells a side than this, a map peaks in the same corner whatever the picture shows.
FEWEST_CELLS = 5


def heat_maps(predictor: Predictor, pixels: np.ndarray) -> np.ndarray | None:
    """Maps in 0 to 1, one (size, size) an image; None without a fine enough grid of features."""
    if predictor.config.is_probe:  # It pools several depths, so no one grid explains it.
        return None
    maps = []
    for batch in torch.tensor(pixels).split(predictor.hardware.chunk(predictor.config.img_size)):
        coarse = _grad_cam(
            predictor.model, predictor.normalise(batch.to(predictor.hardware.device))
        )
        if coarse is None or coarse.shape[-1] < FEWEST_CELLS:
            return None
        maps.append(nn.functional.interpolate(coarse[:, None], pixels.shape[2:], mode="bilinear"))
    heat = torch.cat(maps)[:, 0].cpu()
    return (heat / heat.amax((1, 2), keepdim=True).clamp_min(1e-12)).numpy()


def _grad_cam(model: Any, images: torch.Tensor) -> torch.Tensor | None:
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
        # Against the other classes: evidence for all of them alike explains nothing.
        margin = logits.amax(1) - logits.mean(1)
        (gradient,) = torch.autograd.grad(margin.sum(), taps)
    both = torch.stack([taps[0].detach(), gradient])
    if both.ndim == 4:  # Tokens.
        side = round((both.shape[2] - prefix) ** 0.5)
        if side**2 != both.shape[2] - prefix:
            return None
        both = both[:, :, prefix:].unflatten(2, (side, side))
    elif both.ndim != 5:
        return None
    elif both.shape[2] != both.shape[3]:  # Channels come before the square grid.
        both = both.movedim(2, -1)
    return (both[0] * both[1].mean((1, 2), keepdim=True)).sum(-1).relu()
