"""Random shrinking or crops, and flips, for a whole batch in one resampling."""

import math

import torch
from torch.nn import functional

from transferlab.config import ResolvedSettings, Settings
from transferlab.data import shapes
from transferlab.runtime.view import View

_LOG_RATIO = math.log(4 / 3)
_TRIES = 10


def draw(aspects: torch.Tensor, settings: Settings) -> torch.Tensor:
    """One affine map an image, which names the window that the network is shown.

    `aspects` say how much wider each picture really is than the cache holds it.
    """
    if settings.crop == "whole":
        # Windows around the picture, and never within it: a label may be about its very edge.
        sides = 1 / torch.empty(len(aspects), 2).uniform_(math.sqrt(settings.crop_scale), 1)
    else:
        sides = _crop_sides(aspects, settings)
    centres = (1 - sides) * torch.empty_like(sides).uniform_(-1, 1)
    mirrored = (torch.rand(len(aspects)) < 0.5) & settings.flip
    sides[mirrored, 0] *= -1
    return torch.cat([torch.diag_embed(sides), centres[:, :, None]], dim=2)


def _crop_sides(aspects: torch.Tensor, settings: Settings) -> torch.Tensor:
    """From the distribution of torchvision's RandomResizedCrop."""
    if settings.crop == "none":  # Scoring squeezes the picture, so crops are of the squeezed one.
        aspects = torch.ones_like(aspects)
    area = torch.empty(len(aspects), _TRIES + 1).uniform_(settings.crop_scale, 1)
    ratio = torch.empty_like(area).uniform_(-_LOG_RATIO, _LOG_RATIO).exp()
    # Sides as shares of the picture's own.
    width, height = (
        (area * ratio / aspects[:, None]).sqrt(),
        (area / ratio * aspects[:, None]).sqrt(),
    )
    # The last resort is the largest crop whose shape is allowed.
    allowed = aspects.clamp(3 / 4, 4 / 3)
    width[:, -1], height[:, -1] = (allowed / aspects).clamp_max(1), (aspects / allowed).clamp_max(1)
    first_fit = ((width <= 1) & (height <= 1)).int().argmax(1, keepdim=True)
    return torch.cat([width.gather(1, first_fit), height.gather(1, first_fit)], dim=1)


def apply(pixels: torch.Tensor, maps: torch.Tensor, view: View) -> torch.Tensor:
    """Floats in 0 to 1, of the view's size. Beyond a picture, its edge is repeated."""

    def places(axis: int, count: int, available: int) -> torch.Tensor:
        # The maps only scale and shift, so this needs no matrix product (which TF32 would round).
        steps = (torch.arange(count, device=pixels.device) * 2 + 1) / count - 1
        moved = maps[:, axis, axis, None] * steps + maps[:, axis, 2, None]
        return moved.clamp(1 / available - 1, 1 - 1 / available)

    x, y = places(0, view.width, pixels.shape[3]), places(1, view.height, pixels.shape[2])
    grid = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), dim=-1)
    return functional.grid_sample(pixels.float(), grid, align_corners=False) / 255


def describe(settings: ResolvedSettings) -> str:
    return f"{shapes.describe(settings)}\n{_augmentation(settings)}"


def _augmentation(settings: Settings) -> str:
    if not settings.augment:
        return "Augmentation: none."
    flips = (
        "and horizontal flips (use --flip false if left and right matter)"
        if settings.flip
        else "and no flips"
    )
    change = "random shrinking to" if settings.crop == "whole" else "random crops of"
    return f"Augmentation: {change} {settings.crop_scale:.0%} to 100% of the area, {flips}."
