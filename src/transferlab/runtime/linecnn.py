"""The small network of the synthetic study."""

import torch
from timm.models import PretrainedCfg
from torch import nn


class _Pool(nn.Module):
    """2x2 max pooling, which a CPU does several times as fast with channels last.

    The convolutions stay as they are, as another layout would round unlike the published run.
    """

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        last = features.contiguous(memory_format=torch.channels_last)
        return nn.functional.max_pool2d(last, 2).contiguous()


class LineCNN(nn.Module):
    """Three convolutions and a linear layer, with the part of timm's interface in use here."""

    defaults = PretrainedCfg(input_size=(1, 24, 24), mean=(0.0,), std=(1.0,))

    def __init__(self, outputs: int, height: int, width: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *(nn.Conv2d(1, 8, 3, padding=1), _Pool(), nn.ReLU()),
            *(nn.Conv2d(8, 16, 3, padding=1), _Pool(), nn.ReLU()),
            *(nn.Conv2d(16, 24, 3, padding=1), nn.ReLU()),
        )
        self.classifier = nn.Linear(24 * (height // 4) * (width // 4), outputs)

    def get_classifier(self) -> nn.Module:
        return self.classifier

    def forward_features(self, images: torch.Tensor) -> torch.Tensor:
        return self.features(images)

    def forward_head(self, features: torch.Tensor) -> torch.Tensor:
        return self.classifier(features.flatten(1))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.forward_head(self.forward_features(images))
