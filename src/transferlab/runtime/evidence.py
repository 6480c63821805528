"""Where in a network's input its answer comes from, as a grid summed over several depths."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from . import probe_network
from .familiarity import Inspector
from .model_config import ModelConfig
from .probe_network import ProbeNetwork, grid
from .tasks import Classification, Task

_RARE = 0.25


def sought_class(task: Task, targets: np.ndarray) -> str | None:
    """Of two classes, one that is costlier or rare in these targets, as a defect is.

    The other is then its absence, which lies nowhere. Where it was missed, its map still finds it.
    """
    if task.name != Classification.name or len(task.outputs) != 2:
        return None
    if len(set(task.costs)) == 2:
        return task.outputs[np.argmax(task.costs)]
    shares = np.bincount(targets, minlength=2) / len(targets)
    return task.outputs[shares.argmin()] if shares.min() <= _RARE else None


def output_weights(config: ModelConfig, outputs: torch.Tensor) -> torch.Tensor:
    """A map explains the sum of the outputs times these."""
    if config.sought is None:
        return config.task.evidence(outputs)
    signs = [1.0 if name == config.sought else -1.0 for name in config.task.outputs]
    return outputs.new_tensor(signs).expand_as(outputs)


def watch_grids(model: nn.Module, example: torch.Tensor) -> list[str]:
    """Choose and watch the blocks that a model's maps are made from."""
    if isinstance(model, ProbeNetwork):
        return list(model.taps)
    convolutions = [name for name, layer in model.named_modules() if isinstance(layer, nn.Conv2d)]
    for names in (probe_network.block_names(model), convolutions):
        outputs = probe_network.try_blocks(model, names, example)
        if grids := [name for name in outputs if grid(outputs[name], model, example) is not None]:
            break
    taps = probe_network.at_depths(grids)
    probe_network.watch(model, taps)
    return taps


class Explainer(nn.Module):
    """Gives each image's heat map, from 0 to 1, after the inspector's outputs and from its pass."""

    def __init__(
        self, model: nn.Module, inspector: Inspector, config: ModelConfig, taps: Sequence[str]
    ) -> None:
        super().__init__()
        self.model, self.inspector, self.config, self.taps = model, inspector, config, taps

    def forward(
        self, images: torch.Tensor, weights: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """`weights` stand in for `output_weights`."""
        traced = () if isinstance(self.model, ProbeNetwork) else self.taps
        with torch.set_grad_enabled(bool(traced)):
            (logits, novelty), outputs = probe_network.watched(self.inspector, images, traced)
        weights = output_weights(self.config, logits.detach()) if weights is None else weights
        blocks = [outputs[name] for name in self.taps]
        with torch.autocast(images.device.type, enabled=False):
            if isinstance(self.model, ProbeNetwork):
                parts = _of_probe(self.model, blocks, weights, images)
            else:
                parts = _grad_cam(self.model, blocks, logits, weights, images)
            return logits.detach(), novelty.detach(), _combined(parts, images)


def _of_probe(
    probe: ProbeNetwork, blocks: list[torch.Tensor], weights: torch.Tensor, images: torch.Tensor
) -> list[torch.Tensor]:
    """A probe is linear in each block's mean, deviation and skewness: sums over the positions."""
    widths = [probe_network.pooled_width(block, probe.backbone, images) for block in blocks]
    channels = [probe_network.tokens(block, probe.backbone, images).shape[2] for block in blocks]
    shares = (weights @ probe.classifier.weight).split(widths + channels * bool(probe.skews), 1)
    parts = []
    for place, block in enumerate(blocks):
        if (patches := grid(block, probe.backbone, images)) is None:
            continue
        centred = _centred(probe_network.normalised(patches))
        squares = centred.square()
        deviation = (squares.mean((1, 2), keepdim=True) + 1e-6).sqrt()
        of_mean, of_deviation, *_ = shares[place][:, None, None].split(patches.shape[3], 3)
        of_square = of_deviation / (2 * deviation)
        if probe.skews:
            of_skew = shares[len(blocks) + place][:, None, None]
            of_square = of_square + centred * (of_skew / deviation**3)
        parts.append((centred * of_mean + squares * of_square).sum(3))
    return parts


def _grad_cam(
    model: nn.Module,
    blocks: list[torch.Tensor],
    logits: torch.Tensor,
    weights: torch.Tensor,
    images: torch.Tensor,
) -> list[torch.Tensor]:
    """Grad-CAM, plus the positive terms of each position's own gradient times its features.

    The first alone misses the mark in a ViT, and the second in a ResNet. The depths count alike,
    or a coarse grid would pull the peak to the middle of its cell.
    """
    gradients = torch.autograd.grad(logits, blocks, weights, materialize_grads=True)
    parts = []
    for block, gradient in zip(blocks, gradients, strict=True):
        patches: Any = grid(block.detach().float(), model, images)
        slopes: Any = grid(gradient.float(), model, images)
        centred, mean_slopes = _centred(patches), slopes.mean((1, 2), keepdim=True)
        parts.append(_scaled((centred * mean_slopes + (centred * slopes).relu()).sum(3)))
    return parts


def _centred(grids: torch.Tensor) -> torch.Tensor:
    return grids - grids.mean((1, 2), keepdim=True)


def _scaled(heat: torch.Tensor) -> torch.Tensor:
    """From 0, for a place with no more evidence than the average, to 1."""
    heat = _centred(heat).relu()
    return heat / heat.amax((1, 2), keepdim=True).clamp_min(1e-20)


def _combined(parts: list[torch.Tensor], images: torch.Tensor) -> torch.Tensor:
    """Their sum, on the finest of the grids."""
    if not parts:
        return torch.zeros_like(images[:, 0, :1, :1])
    finest = max(part.shape[1:] for part in parts)
    resized = [nn.functional.interpolate(part[:, None], finest, mode="bilinear") for part in parts]
    return _scaled(torch.cat(resized, 1).sum(1))
