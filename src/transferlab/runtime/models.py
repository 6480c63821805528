"""Building networks, and telling a classifier from its backbone."""

from typing import Any

import timm
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from .devices import Hardware
from .model_config import ModelConfig
from .swin import speed_up

LINE_CNN = "linecnn"


class _Pool(nn.Module):
    """2x2 max pooling, which a CPU does several times as fast with channels last.

    The convolutions stay as they are, as another layout would round unlike the published run.
    """

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        last = features.contiguous(memory_format=torch.channels_last)
        return nn.functional.max_pool2d(last, 2).contiguous()


class LineCNN(nn.Module):
    """The small network of the synthetic study, with the part of timm's interface in use here."""

    def __init__(self, classes: int, img_size: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *(nn.Conv2d(1, 8, 3, padding=1), _Pool(), nn.ReLU()),
            *(nn.Conv2d(8, 16, 3, padding=1), _Pool(), nn.ReLU()),
            *(nn.Conv2d(16, 24, 3, padding=1), nn.ReLU()),
        )
        self.classifier = nn.Linear(24 * (img_size // 4) ** 2, classes)

    def get_classifier(self) -> nn.Module:
        return self.classifier

    def forward_features(self, images: torch.Tensor) -> torch.Tensor:
        return self.features(images)

    def forward_head(self, features: torch.Tensor) -> torch.Tensor:
        return self.classifier(features.flatten(1))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.forward_head(self.forward_features(images))


def size_arguments(model_name: str, img_size: int) -> dict[str, Any]:
    """Swin and ViT must be told their input size, and ResNet refuses to be."""
    defaults = timm.models.get_pretrained_cfg(model_name)
    return {"img_size": img_size} if defaults and defaults.fixed_input_size else {}


def build(config: ModelConfig, **timm_arguments: Any) -> nn.Module:
    """The stock network for a config."""
    if config.model_name == LINE_CNN:
        return LineCNN(len(config.classes), config.img_size)
    return timm.create_model(
        config.model_name,
        num_classes=len(config.classes),
        **size_arguments(config.model_name, config.img_size),
        **timm_arguments,
    )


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
    if not isinstance(model, LineCNN):
        model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return model


def classifier(model: Any) -> nn.ModuleList:
    """The layers that depend on the classes. Distilled models have two."""
    found = model.get_classifier()
    return nn.ModuleList(found if isinstance(found, tuple | list) else [found])


def output_layers(model: nn.Module) -> list[nn.Linear | nn.Conv2d]:
    """The layers whose outputs are the logits."""
    return [
        [layer for layer in head.modules() if isinstance(layer, nn.Linear | nn.Conv2d)][-1]
        for head in classifier(model)
    ]


def classifier_keys(model: nn.Module) -> set[str]:
    heads = set(classifier(model))
    prefixes = tuple(f"{name}." for name, module in model.named_modules() if module in heads)
    return {key for key in model.state_dict() if key.startswith(prefixes)}


def has_batch_norm(model: nn.Module) -> bool:
    return any(isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in model.modules())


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
