"""How unlike the training images a picture is, judged from features at several depths.

A model stores their mean and a few directions in which they vary. An image's novelty is the part
of its features that those cannot explain, scaled so that above 1 it is unfamiliar.
"""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from . import networks, probe_network
from .model_config import ModelConfig


def describe(taps: Sequence[str], profile: np.ndarray, limit: float) -> dict[str, Any]:
    """For `ModelConfig.familiar`. Row 0 of `profile` is the mean, and the rest are orthonormal."""
    packed = base64.b64encode(profile.astype("<f2").tobytes()).decode()
    return {"taps": list(taps), "width": profile.shape[1], "profile": packed, "limit": limit}


def unexplained(features: Any, profile: Any) -> Any:
    """The distance of each row from the profile's plane, for arrays or tensors."""
    centred, axes = features - profile[0], profile[1:]
    return ((centred - centred @ axes.T @ axes) ** 2).sum(1) ** 0.5


class FeatureReader(nn.Module):
    """Runs a network, and gives the pooled features of that pass beside its logits.

    With no taps, the features are the input of the classifier.
    """

    def __init__(self, model: nn.Module, taps: Sequence[str]) -> None:
        super().__init__()
        self.model, self.taps = model, tuple(taps)
        if not isinstance(model, probe_network.ProbeNetwork):
            probe_network.watch(model, taps)
        if not taps:
            probe_network.watch_input(networks.output_layers(model)[0], "")

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        if isinstance(self.model, probe_network.ProbeNetwork):
            features = self.model.features(images)
            return self.model.classify(features), features
        logits, outputs = probe_network.watched(self.model, images)
        pooled = [probe_network.pool(outputs[name], self.model, images) for name in self.taps]
        return logits.float(), torch.cat(pooled or [outputs[""].flatten(1).float()], dim=1)


class Inspector(nn.Module):
    """Runs a network, and gives each image's novelty beside its logits: 0 if it has no profile."""

    profile: torch.Tensor

    def __init__(self, model: nn.Module, config: ModelConfig) -> None:
        super().__init__()
        familiar = config.familiar
        self.limit = familiar.get("limit")
        self.network = FeatureReader(model, familiar["taps"]) if familiar else model
        if familiar:
            values = np.frombuffer(base64.b64decode(familiar["profile"]), "<f2")
            profile = values.reshape(-1, familiar["width"]).astype(np.float32)
            self.register_buffer("profile", torch.from_numpy(profile))

    def novelty(self, features: torch.Tensor) -> torch.Tensor:
        if self.limit is None:
            return torch.zeros_like(features[:, 0])
        with torch.autocast(features.device.type, enabled=False):
            # A probe's skews, at the end of its features, are not profiled.
            return unexplained(features[:, : self.profile.shape[1]], self.profile) / self.limit

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        if self.limit is None:
            logits = self.network(images).float()
            return logits, self.novelty(logits)
        logits, features = self.network(images)
        return logits, self.novelty(features)
