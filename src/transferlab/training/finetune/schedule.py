"""A training's phases, learning rates and batches."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch.utils.data import DataLoader

from transferlab.config import Settings


@dataclass(frozen=True)
class Phase:
    frozen: bool
    epochs: range  # Counted from 1, straight through both phases.
    lr: float
    weight_decay: float


def phases(settings: Settings) -> list[Phase]:
    thaw = settings.freeze_epochs + 1
    unfrozen_lr = settings.lr * settings.unfrozen_lr_factor
    both = [
        Phase(True, range(1, thaw), settings.lr, settings.frozen_weight_decay),
        Phase(False, range(thaw, thaw + settings.epochs), unfrozen_lr, settings.weight_decay),
    ]
    return [phase for phase in both if phase.epochs]


def rate_factor(settings: Settings, step: int, steps: int) -> float:
    """What the phase's learning rate is multiplied by at one of its steps, counted from 0."""
    if settings.schedule == "constant":
        return 1.0
    warm = int(settings.warmup * steps)
    if step < warm:
        return (step + 1) / warm
    return (1 + math.cos(math.pi * (step - warm) / (steps - warm))) / 2


def settling_epochs(settings: Settings) -> int:
    """The epochs up to the end of warm-up, in which a score says little about a setting."""
    warm = math.ceil(settings.warmup * settings.epochs) if settings.schedule == "cosine" else 0
    return settings.freeze_epochs + warm


def batch_sizes(settings: Settings, images: int) -> list[int]:
    """The batches of one epoch."""
    full, rest = divmod(images, settings.batch_size)
    sizes = [settings.batch_size] * full + [rest] * bool(rest)
    if full and rest == 1:  # BatchNorm cannot train on one image alone.
        sizes[-2:] = [settings.batch_size + 1]
    steps = len(sizes) * settings.total_epochs
    return sizes * max(1, math.ceil(settings.min_steps / steps))


def orders(settings: Settings, images: int) -> Iterator[torch.Tensor]:
    """Each epoch's order of images: that of a shuffling DataLoader, as in the published runs."""
    seed = settings.seed if settings.shuffle_seed is None else settings.shuffle_seed
    loader = DataLoader(
        range(images),  # type: ignore[arg-type, var-annotated]
        batch_size=images,
        shuffle=True,
        generator=torch.Generator().manual_seed(seed),
    )
    passes = sum(batch_sizes(settings, images)) // images
    while True:
        yield torch.cat([order for _ in range(passes) for order in loader])
