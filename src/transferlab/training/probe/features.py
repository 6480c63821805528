"""Choosing where a probe taps its backbone, and computing its features once for each image."""

import hashlib
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, cast

import numpy as np
import timm
import torch

from transferlab.data import cached_rows
from transferlab.data.cached_splits import CachedSplit
from transferlab.data.dataset import Item
from transferlab.evaluation.predictions import Predictions
from transferlab.runtime import networks, probe_network
from transferlab.runtime.devices import Batcher
from transferlab.runtime.errors import InputError, TrainingFailed
from transferlab.runtime.images import preprocess
from transferlab.runtime.model_config import ModelConfig
from transferlab.runtime.predictor import Predictor
from transferlab.runtime.tensorfile import Tensors
from transferlab.text import console
from transferlab.training import weights

# Each so many images are a cache entry as well, so that an interrupted pass loses no more.
_PIECE = 512
# Part of every key. Raise it when pooling changes.
_POOLING = 1


def choose_taps(config: ModelConfig) -> dict[str, tuple[int, int]]:
    """The blocks to pool, each with its pooled width and its channels; none if none is a grid."""
    backbone, images = networks.blank(config).eval(), torch.zeros(2, *config.view.shape)
    outputs = probe_network.try_blocks(backbone, probe_network.block_names(backbone), images)
    prefix = getattr(backbone, "num_prefix_tokens", 0)
    if not any(
        probe_network.tokens(output, backbone, images).shape[1] > 1 + prefix
        for output in outputs.values()
    ):
        return {}
    taps = probe_network.at_depths([*outputs])
    return {
        name: (
            probe_network.pooled_width(outputs[name], backbone, images),
            probe_network.tokens(outputs[name], backbone, images).shape[2],
        )
        for name in taps
    }


def as_probe(
    config: ModelConfig, backbone_key: str, interpolation: str, skewed: bool
) -> ModelConfig:
    """The description of a probe on this backbone."""
    if not (taps := choose_taps(config)):
        raise InputError(
            f"{config.model_name} has no spatial features that a probe could pool at size "
            f"{config.view}. Choose another --model-name, or use `transferlab finetune`."
        )
    skews = sum(channels for _, channels in taps.values()) if skewed else 0
    content = hashlib.sha256()
    for _, tensor in sorted(weights.read_backbone(backbone_key).items()):
        content.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return replace(
        config,
        view=replace(config.view, interpolation=interpolation, margin=1.0),
        method="probe",
        taps=tuple(taps),
        features=sum(width for width, _ in taps.values()) + skews,
        skews=skews,
        backbone_digest=content.hexdigest()[:32],
    )


def probe_weights(config: ModelConfig, backbone_key: str) -> Tensors:
    """A probe's weights, with a classifier that is still all zeros."""
    network: Any = networks.blank(config)
    start = weights.read_backbone(backbone_key)
    network.backbone.load_state_dict({name: start[name] for name in network.backbone.state_dict()})
    network.classifier.requires_grad_(False).weight.zero_()
    network.classifier.bias.zero_()
    return dict(network.state_dict())


class FeatureCache:
    """A probe's features by image, in the cache. The backbone runs only on images that are new."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self.config = config = predictor.config
        network = (
            timm.__version__,
            config.model_name,
            config.backbone_digest,
            config.taps,
            config.skews,
        )
        pixels = (*config.view.key, config.mean, config.std)
        self._kind = ("features", _POOLING, *network, *pixels, predictor.hardware.precision)
        self._pace = 0.0
        self._batch = predictor.hardware.chunk(config.view)

    def split(self, items: list[Item]) -> CachedSplit:
        """The images as a split whose rows in the cache are their features."""
        config, files = self.config, [(item.path, item.hash) for item in items]
        missing = self.missing(items)
        pieces = range(0, len(files), _PIECE) if missing > _PIECE else ()
        with console.bar(f"Features of {config.model_name}", missing) as advance:
            ensure = partial(
                cached_rows.ensure,
                self._kind,
                prepare=lambda path: (preprocess(config.view, path), 1.0),
                finish=partial(self._rows, advance),
            )
            for start in pieces:
                ensure(files[start : start + _PIECE])
            return CachedSplit(
                ensure(files), np.arange(len(items)), items, config.task.with_costs(())
            )

    def missing(self, items: list[Item]) -> int:
        return cached_rows.count_missing(self._kind, [item.hash for item in items])

    def seconds(self, items: list[Item]) -> float:
        """About how long the features of these images will take, from one timed batch."""
        missing = self.missing(items)
        return missing and missing * self._seconds_per_image(items)

    def _seconds_per_image(self, items: list[Item]) -> float:
        if self._pace:
            return self._pace
        on_cpu = self._predictor.hardware.device.type == "cpu"
        count = min(len(items), max(1, self._batch // 4) if on_cpu else self._batch)
        sample = items[:: len(items) // count][:count]
        began = time.perf_counter()
        pixels = np.stack([preprocess(self.config.view, item.path) for item in sample])
        decoding = (time.perf_counter() - began) / torch.get_num_threads()
        self._compute(pixels)  # The first pass also prepares kernels and memory.
        began = time.perf_counter()
        self._compute(pixels)
        self._pace = (decoding + time.perf_counter() - began) / len(sample)
        return self._pace

    def _rows(
        self, advance: Any, decoded_rows: Iterator[cached_rows.Row]
    ) -> Iterator[cached_rows.Row]:
        while batch := [pixels for pixels, _ in islice(decoded_rows, self._batch)]:
            for row in self._compute(np.stack(batch)):
                advance()
                yield row, 1.0

    def _compute(self, pixels: np.ndarray) -> np.ndarray:
        network = cast(probe_network.ProbeNetwork, self._predictor.model)
        (features,) = self._predictor.run(lambda images: [network.features(images)], pixels)
        if not np.isfinite(features).all():
            raise TrainingFailed(
                f"{self.config.model_name} gives NaN or infinite features. Try --precision fp32."
            )
        return features

    @torch.no_grad()
    def measure(self, items: list[Item]) -> tuple[Predictions, np.ndarray]:
        """The probe's predictions and each image's novelty, from cached features."""
        split, predictor = self.split(items), self._predictor
        network: Any = predictor.model

        def classify(rows: slice) -> torch.Tensor:
            features = torch.tensor(split.array[rows], device=predictor.hardware.device)
            return network.classify(features).cpu()

        outputs = torch.cat(Batcher(_PIECE).map(classify, len(split)))
        return split.predictions(outputs.numpy()), predictor.novelty(split.array)
