"""A linear probe: a frozen backbone's features from several depths, and a linear classifier."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import nn


class ProbeNetwork(nn.Module):
    """`taps` name the backbone's blocks whose outputs are pooled into `features` numbers."""

    def __init__(self, backbone: Any, taps: Sequence[str], features: int, outputs: int) -> None:
        super().__init__()
        self.backbone, self.taps = backbone, tuple(taps)
        self.centre = nn.Parameter(torch.zeros(features), requires_grad=False)
        self.classifier = nn.Linear(features, outputs)
        watch(backbone, taps)

    def get_classifier(self) -> nn.Module:
        return self.classifier

    def features(self, images: torch.Tensor) -> torch.Tensor:
        outputs = block_outputs(self.backbone, images)
        return torch.cat([pool(outputs[name], self.backbone, images) for name in self.taps], dim=1)

    def classify(self, features: torch.Tensor) -> torch.Tensor:
        # Thousands of small terms add up here, which is no place for a short number format.
        with torch.autocast(features.device.type, enabled=False):
            return self.classifier(features - self.centre)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.classify(self.features(images))


# For each thread, as a served model answers several requests at once.
_pass = threading.local()


def _tap(name: str, _block: nn.Module, _inputs: object, output: object) -> None:
    if hasattr(_pass, "outputs"):
        _pass.outputs[name] = output


def watch(network: nn.Module, taps: Sequence[str]) -> None:
    for name in taps:
        network.get_submodule(name).register_forward_hook(partial(_tap, name))


def watch_input(layer: nn.Module, name: str) -> None:
    layer.register_forward_pre_hook(lambda _, inputs: _tap(name, layer, inputs, inputs[0]))


def watched(forward: Callable[..., Any], images: torch.Tensor) -> tuple[Any, dict[str, Any]]:
    """The result of one pass, and what each watched block gave in it."""
    _pass.outputs = {}
    try:
        return forward(images), _pass.outputs
    finally:
        del _pass.outputs


def block_outputs(backbone: Any, images: torch.Tensor) -> dict[str, Any]:
    return watched(backbone.forward_features, images)[1]


def tokens(output: torch.Tensor, backbone: Any, images: torch.Tensor) -> torch.Tensor:
    """A block's output as (images, positions, channels). Its grid has the images' proportions."""
    if output.ndim == 3:
        return output
    (_, first, second, third), (height, width) = output.shape, images.shape[2:]

    def is_grid(rows: int, columns: int) -> bool:
        return abs(rows * width - columns * height) < max(height, width)  # Up to rounding.

    declared = getattr(backbone, "output_fmt", "NCHW") == "NHWC"
    channels_last = is_grid(first, second) and (declared or not is_grid(second, third))
    return output.flatten(1, 2) if channels_last else output.flatten(2).transpose(1, 2)


def pool(output: torch.Tensor, backbone: Any, images: torch.Tensor) -> torch.Tensor:
    """The mean and standard deviation of the normalised positions, and any class token."""
    positions = tokens(output, backbone, images).float()
    positions = nn.functional.layer_norm(positions, positions.shape[-1:])
    prefix = getattr(backbone, "num_prefix_tokens", 0) if output.ndim == 3 else 0
    patches = positions[:, prefix:]
    mean = patches.mean(1)
    deviation = ((patches - mean[:, None]).square().mean(1) + 1e-6).sqrt()
    return torch.cat([mean, deviation, *([positions[:, 0]] if prefix else [])], dim=1)
