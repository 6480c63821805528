"""Images decoded once into arrays in the cache, and batches drawn from them."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from transferlab.data import cache, cached_rows
from transferlab.data.dataset import Item, labels_of, predictions_on
from transferlab.evaluation.predictions import Predictions
from transferlab.host.paths import digest
from transferlab.runtime.images import decode_for, preprocess, to_array
from transferlab.runtime.model_config import ModelConfig

# A whole picture is kept this much larger than the input, so that crops of it keep their detail.
_HEADROOM = 4 / 3
_DEVICE_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class CachedSplit:
    """Images whose pixels are in the cache. It names them by key, so it can be sent to a worker."""

    key: str
    rows: np.ndarray
    items: list[Item]
    classes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def labels(self) -> np.ndarray:
        return labels_of(self.items, self.classes)

    def predictions(self, logits: np.ndarray) -> Predictions:
        return predictions_on(self.items, self.classes, logits)

    @property
    def pixels(self) -> np.ndarray:
        """The whole cache entry, mapped from disk. `rows` says which images are this split's."""
        return cached_rows.pixels(self.key)

    def subset(self, places: np.ndarray) -> "CachedSplit":
        return CachedSplit(
            self.key, self.rows[places], [self.items[p] for p in places], self.classes
        )


def _view(config: ModelConfig, whole: bool) -> tuple[object, ...]:
    return "whole" if whole else "scored", *config.preprocessing


def count_missing(items: list[Item], config: ModelConfig, whole: bool = False) -> int:
    return cached_rows.count_missing(_view(config, whole), [item.hash for item in items])


def cache_images(items: list[Item], config: ModelConfig, whole: bool = False) -> CachedSplit:
    """The exact scoring crops or, to be augmented, whole pictures squeezed into squares."""
    side = round(_HEADROOM * config.img_size) if whole else config.img_size

    def prepare(path: Path) -> tuple[np.ndarray, float]:
        """The pixels, and the picture's width over its height."""
        if not whole:
            return preprocess(config, path), 1.0
        image = decode_for(config, path)
        square = image.resize((side, side), Image.Resampling.BILINEAR)
        return to_array(square), image.width / image.height

    key = cached_rows.ensure(
        _view(config, whole), [(item.path, item.hash) for item in items], prepare
    )
    return CachedSplit(key, np.arange(len(items)), items, config.classes)


def cache_array(pixels: np.ndarray, items: list[Item], classes: tuple[str, ...]) -> CachedSplit:
    """Generated images, kept exactly as they are."""
    hashes = [item.hash for item in items]
    key = f"generated-{digest(hashes)}"
    cache.ensure(key, lambda folder: cached_rows.write(folder, hashes, ((p, 1.0) for p in pixels)))
    return CachedSplit(key, np.arange(len(items)), items, classes)


class ImageTensor:
    """An open cache entry: on the GPU where it fits with ease, else mapped from disk."""

    def __init__(self, key: str, device: torch.device) -> None:
        self.device = device
        self.aspects = torch.tensor(cached_rows.values(key))
        with warnings.catch_warnings(
            action="ignore"
        ):  # That it is read-only. Nothing writes to it.
            self.pixels = torch.from_numpy(cached_rows.pixels(key))
        if (
            device.type == "cuda"
            and self.pixels.nbytes < _DEVICE_SHARE * torch.cuda.mem_get_info()[0]
        ):
            self.pixels = self.pixels.to(device)

    def take(self, rows: torch.Tensor) -> torch.Tensor:
        """A batch on the device. `rows` must be where `pixels` is."""
        batch = self.pixels.index_select(0, rows)
        if batch.is_cpu and self.device.type == "cuda":
            return batch.pin_memory().to(self.device, non_blocking=True)
        return batch.to(self.device)
