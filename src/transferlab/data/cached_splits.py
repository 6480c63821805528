"""Images whose pixels or features are in the cache, and batches drawn from them."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from transferlab.data import cache, cached_rows
from transferlab.data.dataset import Item, predictions_on, strata_of
from transferlab.evaluation.predictions import Predictions
from transferlab.host.paths import digest
from transferlab.runtime.images import decode_for, preprocess, to_array
from transferlab.runtime.model_config import ModelConfig
from transferlab.runtime.tasks import Task
from transferlab.runtime.view import View

# A whole picture is kept this much larger than the input, so that crops of it keep their detail.
_HEADROOM = 4 / 3
_DEVICE_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class CachedSplit:
    """Images with a row each in a cache entry. It goes by key, so it can be sent to a worker."""

    key: str
    rows: np.ndarray
    items: list[Item]
    task: Task

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def targets(self) -> np.ndarray:
        return self.task.encode(item.label for item in self.items)

    @cached_property
    def strata(self) -> np.ndarray:
        return strata_of(self.items, self.task)

    def weights(self, class_weight: str) -> np.ndarray:
        """Each image's weight in the loss. With `balanced`, each stratum counts alike."""
        if class_weight == "none":
            return np.ones(len(self))
        sizes = np.bincount(self.strata)
        return (sizes.mean() / sizes)[self.strata]

    def predictions(self, outputs: np.ndarray) -> Predictions:
        return predictions_on(self.items, self.task, outputs)

    @property
    def array(self) -> np.ndarray:
        """The whole cache entry, mapped from disk. `rows` says which images are this split's."""
        return cached_rows.pixels(self.key)

    def subset(self, places: np.ndarray) -> "CachedSplit":
        return replace(self, rows=self.rows[places], items=[self.items[p] for p in places])


def _kind(view: View, whole: bool) -> tuple[object, ...]:
    return "whole" if whole else "scored", *view.key


def count_missing(items: list[Item], view: View, whole: bool = False) -> int:
    return cached_rows.count_missing(_kind(view, whole), [item.hash for item in items])


def cache_images(items: list[Item], config: ModelConfig, whole: bool = False) -> CachedSplit:
    """The exact scoring crops or, to be augmented, whole pictures squeezed to the view's shape."""
    view = config.view
    larger = round(_HEADROOM * view.width), round(_HEADROOM * view.height)

    def prepare(path: Path) -> tuple[np.ndarray, float]:
        """The pixels, and how much wider the picture is than the view."""
        if not whole:
            return preprocess(view, path), 1.0
        image = decode_for(view, path)
        stretch = image.width * view.height / (image.height * view.width)
        return to_array(image.resize(larger, Image.Resampling.BILINEAR)), stretch

    key = cached_rows.ensure(
        _kind(view, whole), [(item.path, item.hash) for item in items], prepare
    )
    return CachedSplit(key, np.arange(len(items)), items, config.task.with_costs(()))


def cache_array(pixels: np.ndarray, items: list[Item], task: Task) -> CachedSplit:
    """Generated images, kept exactly as they are."""
    hashes = [item.hash for item in items]
    key = f"generated-{digest(hashes)}"
    cache.ensure(key, lambda folder: cached_rows.write(folder, hashes, ((p, 1.0) for p in pixels)))
    return CachedSplit(key, np.arange(len(items)), items, task)


class ImageTensor:
    """An open cache entry: on the GPU where it fits with ease, else mapped from disk."""

    def __init__(self, key: str, device: torch.device) -> None:
        self.device = device
        self.aspects = torch.tensor(cached_rows.values(key))
        # Torch warns that it is read-only. Nothing writes to it.
        with warnings.catch_warnings(action="ignore"):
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
