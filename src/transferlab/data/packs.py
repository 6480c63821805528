"""Images decoded once into arrays in the cache, and batches drawn from them."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from transferlab import console
from transferlab.data import cache
from transferlab.data.dataset import Item, labels_of
from transferlab.data.scan import DECODER
from transferlab.paths import digest
from transferlab.runtime.card import ModelCard
from transferlab.runtime.errors import InputError
from transferlab.runtime.images import decode_for, map_threads, preprocess, to_array

# A whole picture is kept this much larger than the input, so that crops of it keep their detail.
_HEADROOM = 4 / 3
_DEVICE_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Part:
    """Some rows of a pack, with their labels. Small enough to send to a worker."""

    key: str
    rows: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def subset(self, places: np.ndarray) -> "Part":
        return Part(self.key, self.rows[places], self.labels[places])


def pack(items: list[Item], card: ModelCard, whole: bool = False) -> Part:
    """The exact scoring crops or, to be augmented, whole pictures squeezed into squares."""
    side = round(_HEADROOM * card.img_size) if whole else card.img_size

    def prepare(item: Item) -> tuple[np.ndarray, float]:
        content = item.path.read_bytes()
        if hashlib.sha256(content).hexdigest() != item.hash:
            raise InputError(f"{item.path} changed while it was in use. Run the command again.")
        if not whole:
            return preprocess(card, content), 1.0
        image = decode_for(card, content)
        square = image.resize((side, side), Image.Resampling.BILINEAR)
        return to_array(square), image.width / image.height

    def fill(folder: Path) -> None:
        aspects = []
        shape = (len(items), card.channels, side, side)
        with cache.array_writer(folder / "pixels.npy", shape) as append:
            for pixels, aspect in console.track(
                map_threads(prepare, items), "Decoding", len(items)
            ):
                append(pixels)
                aspects.append(aspect)
        np.save(folder / "aspects.npy", np.array(aspects, np.float32))

    view = ("whole" if whole else card.crop, card.img_size, card.channels)
    key = f"pack-{digest(DECODER, view, [item.hash for item in items])}"
    cache.ensure(key, fill)
    return Part(key, np.arange(len(items)), labels_of(items, card.classes))


def pack_array(pixels: np.ndarray, items: list[Item], classes: tuple[str, ...]) -> Part:
    """A pack of generated images, kept exactly as they are."""

    def fill(folder: Path) -> None:
        np.save(folder / "pixels.npy", pixels)
        np.save(folder / "aspects.npy", np.ones(len(pixels), np.float32))

    key = f"pack-{digest([item.hash for item in items])}"
    cache.ensure(key, fill)
    return Part(key, np.arange(len(items)), labels_of(items, classes))


def pixels_of(key: str) -> np.ndarray:
    return np.load(cache.path(key) / "pixels.npy", mmap_mode="r")


class Bank:
    """An open pack: on the GPU where it fits with ease, else mapped from disk."""

    def __init__(self, key: str, device: torch.device) -> None:
        self.device = device
        self.aspects = torch.tensor(np.load(cache.path(key) / "aspects.npy"))
        # Copy-on-write, as torch wants a writable array. Nothing writes to it.
        self.pixels = torch.from_numpy(np.load(cache.path(key) / "pixels.npy", mmap_mode="c"))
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
