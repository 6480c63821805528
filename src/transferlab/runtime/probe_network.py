"""A linear probe: a frozen backbone's features from several depths, and a linear classifier."""

import math
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils.hooks import RemovableHandle

# How far through the backbone's blocks the features are taken. Earlier ones add little.
_DEPTHS = (2 / 6, 3 / 6, 4 / 6, 5 / 6, 1)


class ProbeNetwork(nn.Module):
    """`taps` name the backbone's blocks whose outputs are pooled into `features` numbers.

    The last `skews` of those are each channel's skewness.
    """

    def __init__(
        self, backbone: Any, taps: Sequence[str], features: int, outputs: int, skews: int = 0
    ) -> None:
        super().__init__()
        self.backbone, self.taps, self.skews = backbone, tuple(taps), skews
        self.centre = nn.Parameter(torch.zeros(features), requires_grad=False)
        self.classifier = nn.Linear(features, outputs)
        watch(backbone, taps)

    def get_classifier(self) -> nn.Module:
        return self.classifier

    def features(self, images: torch.Tensor) -> torch.Tensor:
        outputs = block_outputs(self.backbone, images)
        pooled = [_moments(outputs[name], self.backbone, images) for name in self.taps]
        usual, skews = zip(*pooled, strict=True)
        return torch.cat(usual + skews if self.skews else usual, dim=1)

    def classify(self, features: torch.Tensor) -> torch.Tensor:
        # Thousands of small terms add up here, which is no place for a short number format.
        with torch.autocast(features.device.type, enabled=False):
            return self.classifier(features - self.centre)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.classify(self.features(images))


# For each thread, as a served model answers several requests at once.
_pass = threading.local()


def _tap(name: str, _block: nn.Module, _inputs: object, output: Any) -> Any:
    if not hasattr(_pass, "outputs"):
        return output
    several = type(output) in (tuple, list)
    parts = [*output] if several else [output]
    # Some blocks also pass on sizes, states or finer branches.
    place = max(range(len(parts)), key=lambda each: (getattr(parts[each], "ndim", 0), each))
    if name in _pass.traced and not parts[place].requires_grad:
        # Gradients are recorded from here on, and the earlier blocks keep nothing for them.
        parts[place] = parts[place] + parts[place].new_zeros((), requires_grad=True)
    _pass.outputs[name] = parts[place]
    return type(output)(parts) if several else parts[0]


def watch(network: nn.Module, taps: Sequence[str]) -> list[RemovableHandle]:
    return [network.get_submodule(name).register_forward_hook(partial(_tap, name)) for name in taps]


def watch_input(layer: nn.Module, name: str) -> None:
    layer.register_forward_pre_hook(lambda _, inputs: _tap(name, layer, inputs, inputs[0]))


def watched(
    forward: Callable[..., Any], images: torch.Tensor, traced: Sequence[str] = ()
) -> tuple[Any, dict[str, Any]]:
    """The result of one pass, and what each watched block gave in it.

    The result can be differentiated by the outputs of the `traced` blocks.
    """
    if hasattr(_pass, "outputs"):  # It is part of a pass that is being watched.
        return forward(images), _pass.outputs
    _pass.outputs, _pass.traced = {}, traced
    try:
        return forward(images), _pass.outputs
    finally:
        del _pass.outputs


def block_outputs(backbone: Any, images: torch.Tensor) -> dict[str, Any]:
    return watched(backbone.forward_features, images)[1]


def block_names(backbone: Any) -> list[str]:
    """The blocks of each stage that timm declares as giving features, in order.

    Some families declare stages that are no modules of their own. Their blocks are known by type.
    """
    declared = getattr(backbone, "feature_info", [])
    stages = [each["module"] for each in getattr(declared, "info", declared)]
    modules, names = dict(backbone.named_modules()), []
    if len(modules.keys() & stages) < len(stages):
        kinds = ("Block", "Bottleneck")
        if blocks := [n for n, each in modules.items() if type(each).__name__.endswith(kinds)]:
            return blocks
    for stage in stages:
        holder = next((n for n in (f"{stage}.blocks", stage) if n in modules), "")
        if isinstance(modules[holder], nn.Sequential | nn.ModuleList) and len(modules[holder]):
            names += [f"{holder}.{name}" for name, _ in modules[holder].named_children()]
        elif holder:
            names.append(stage)
    return list(dict.fromkeys(names))


@torch.no_grad()
def try_blocks(
    backbone: Any, names: Sequence[str], images: torch.Tensor
) -> dict[str, torch.Tensor]:
    """The outputs of those blocks that give positions with channels, for each image."""
    hooks = watch(backbone, names)
    outputs = block_outputs(backbone, images)
    for hook in hooks:
        hook.remove()
    return {
        name: output
        for name in names
        if isinstance(output := outputs.get(name), torch.Tensor)
        and (output.ndim == 4 or (output.ndim == 3 and output.shape[1] > 1))
        and len(output) == len(images)
    }


def at_depths(names: Sequence[str]) -> list[str]:
    chosen = (names[max(0, round(depth * len(names)) - 1)] for depth in _DEPTHS if names)
    return list(dict.fromkeys(chosen))


def _is_grid(rows: int, columns: int, images: torch.Tensor) -> bool:
    """Whether it has the images' proportions, up to rounding."""
    height, width = images.shape[2:]
    return abs(rows * width - columns * height) < max(height, width)


def _channels_last(output: torch.Tensor, backbone: Any, images: torch.Tensor) -> torch.Tensor:
    _, first, second, third = output.shape
    declared = getattr(backbone, "output_fmt", "NCHW") == "NHWC"
    if _is_grid(first, second, images) and (declared or not _is_grid(second, third, images)):
        return output
    return output.permute(0, 2, 3, 1)


def tokens(output: torch.Tensor, backbone: Any, images: torch.Tensor) -> torch.Tensor:
    """A block's output as (images, positions, channels)."""
    return output if output.ndim == 3 else _channels_last(output, backbone, images).flatten(1, 2)


def grid(output: torch.Tensor, backbone: Any, images: torch.Tensor) -> torch.Tensor | None:
    """A block's patches as (images, rows, columns, channels), if they form a grid."""
    if output.ndim == 4:
        return _channels_last(output, backbone, images)
    # Some families have a class token that they do not declare, or add it in their last blocks.
    for prefix in (getattr(backbone, "num_prefix_tokens", 0), 0, 1):
        count, (height, width) = output.shape[1] - prefix, images.shape[2:]
        shapes = [(rows, count // rows) for rows in range(1, count + 1) if count % rows == 0]
        exact = math.sqrt(max(count, 0) * height / width)
        shape = min(shapes, key=lambda shape: abs(math.log(shape[0] / exact)), default=None)
        if shape and _is_grid(*shape, images):
            return output[:, prefix:].unflatten(1, shape)
    return None


def normalised(positions: torch.Tensor) -> torch.Tensor:
    return nn.functional.layer_norm(positions.float(), positions.shape[-1:])


def pool(output: torch.Tensor, backbone: Any, images: torch.Tensor) -> torch.Tensor:
    """The mean and standard deviation of the normalised positions, and any class token."""
    return _moments(output, backbone, images)[0]


def _moments(
    output: torch.Tensor, backbone: Any, images: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """What `pool` gives, and the skewness, which a few odd patches move far more than those."""
    positions = normalised(tokens(output, backbone, images))
    prefix = getattr(backbone, "num_prefix_tokens", 0) if output.ndim == 3 else 0
    patches = positions[:, prefix:]
    mean = patches.mean(1)
    centred = patches - mean[:, None]
    squares = centred.square()
    deviation = (squares.mean(1) + 1e-6).sqrt()
    usual = torch.cat([mean, deviation, *([positions[:, 0]] if prefix else [])], dim=1)
    return usual, (squares * centred).mean(1) / deviation**3


def pooled_width(output: torch.Tensor, backbone: Any, images: torch.Tensor) -> int:
    has_class_token = output.ndim == 3 and getattr(backbone, "num_prefix_tokens", 0) > 0
    return tokens(output, backbone, images).shape[2] * (3 if has_class_token else 2)
