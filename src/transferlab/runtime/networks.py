"""Building networks, and telling a classifier from its backbone."""

from typing import Any

import timm
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from .devices import Hardware
from .errors import InvalidSettings, suggestion
from .linecnn import LineCNN
from .model_config import ModelConfig
from .probe_network import ProbeNetwork
from .swin import speed_up

# The networks that are not timm's. They keep PyTorch's initial weights and memory layout.
_OWN = {"linecnn": LineCNN}
_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


def is_timm(model_name: str) -> bool:
    return model_name not in _OWN


def defaults(model_name: str) -> timm.models.PretrainedCfg:
    """The input size and normalisation that a network and its published weights expect."""
    if not is_timm(model_name):
        return _OWN[model_name].defaults
    if not timm.is_model(model_name):
        near = suggestion(model_name, timm.list_models())
        raise InvalidSettings(
            f"Unknown model '{model_name}'.{near} timm.list_models() gives the names."
        )
    try:
        return timm.models.get_pretrained_cfg(model_name) or timm.models.PretrainedCfg()
    except RuntimeError:
        tags = ", ".join(timm.list_pretrained(f"{model_name.partition('.')[0]}.*"))
        raise InvalidSettings(
            f"Unknown model '{model_name}'. Its weights are named: {tags}."
        ) from None


def size_arguments(config: ModelConfig) -> dict[str, Any]:
    """Swin and ViT must be told their input size, and ResNet refuses to be."""
    fixed = defaults(config.model_name).fixed_input_size
    return {"img_size": config.view.img_size} if fixed else {}


def build(config: ModelConfig, **timm_arguments: Any) -> nn.Module:
    """The stock network that a model's config describes."""
    name, outputs = config.model_name, len(config.task.outputs)
    if not is_timm(name):
        return _OWN[name](outputs, *config.view.size)
    arguments = size_arguments(config) | timm_arguments
    if config.taps:
        backbone = timm.create_model(name, num_classes=0, **arguments)
        return ProbeNetwork(backbone, config.taps, config.features, outputs, config.skews)
    return timm.create_model(name, num_classes=outputs, **arguments)


class _NoRandomStart(TorchFunctionMode):
    _SKIPPED = frozenset({"uniform_", "normal_", "erfinv_", "kaiming_uniform_", "kaiming_normal_"})

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        target = args[0] if args else kwargs.get("tensor")
        if isinstance(target, nn.Parameter) and getattr(func, "__name__", "") in self._SKIPPED:
            return target
        return func(*args, **kwargs)


def blank(config: ModelConfig, **timm_arguments: Any) -> nn.Module:
    """A network whose parameters must all be loaded before use. Drawing them is most of `build`."""
    with _NoRandomStart():
        return build(config, **timm_arguments)


def place(model: nn.Module, hardware: Hardware) -> nn.Module:
    """Move a network to its device and swap in the faster modules. The state dict is unchanged."""
    speed_up(model, hardware.device)
    model.to(hardware.device)
    # On MPS before torch 2.14, BatchNorm's gradient is wrong with channels last.
    if type(model) not in _OWN.values() and hardware.device.type != "mps":
        model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return model


def classifier(model: Any) -> nn.ModuleList:
    """The layers that depend on the classes. Distilled and multi-scale models have several."""
    # timm leaves VOLO's second head out of its classifier.
    return nn.ModuleList(_flattened([model.get_classifier(), getattr(model, "aux_head", None)]))


def _flattened(heads: Any) -> list[nn.Module]:
    if isinstance(heads, tuple | list | nn.ModuleList):
        return [head for each in heads for head in _flattened(each)]
    return [] if heads is None else [heads]


def output_layers(model: nn.Module) -> list[nn.Linear | nn.Conv2d]:
    """The layers whose outputs add up to the logits: each head's last, and any twin of that."""
    found = []
    for head in classifier(model):
        layers = [layer for layer in head.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
        found += [layer for layer in layers if layer.weight.shape == layers[-1].weight.shape]
    return found


def classifier_keys(model: nn.Module) -> set[str]:
    heads = set(classifier(model))
    prefixes = tuple(f"{name}." for name, module in model.named_modules() if module in heads)
    return {key for key in model.state_dict() if key.startswith(prefixes)}


def has_batch_norm(model: nn.Module) -> bool:
    return any(isinstance(layer, _BATCH_NORMS) for layer in model.modules())


class Normalise(nn.Module):
    """From stored pixels (uint8, or floats in 0 to 1) to the network's input."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(config.mean).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(config.std).view(-1, 1, 1))

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        unit = pixels / 255 if pixels.dtype == torch.uint8 else pixels
        return (unit - self.mean) / self.std


@torch.no_grad()
def infer(
    model: nn.Module, normalise: Normalise, hardware: Hardware, pixels: torch.Tensor
) -> torch.Tensor:
    """Logits in fp32, for a batch of preprocessed images on the device."""
    with hardware.autocast():
        return model(normalise(pixels)).float()
