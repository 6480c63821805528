"""Generated photos, and samples of real ones in a layout that every contender can read."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from transferlab.data import audit
from transferlab.data.dataset import Item
from transferlab.data.options import DataOptions

Size = tuple[int, int]


def grain(size: Size) -> Image.Image:
    return Image.effect_noise(size, 60).convert("RGB")


def save_grainy(image: Image.Image, noise: Image.Image, file: Path) -> None:
    """The noise makes a smooth JPEG as slow to decode as a real photo."""
    Image.blend(image, noise, 0.08).save(file, quality=90)


def generate(folder: Path, count: int, classes: int, size: Size, seed: int = 0) -> Path:
    """JPEGs in class folders, all different, with labels that the pictures do not show."""
    rng, noise = np.random.default_rng(seed), grain(size)
    for index in range(count):
        file = folder / str(index % classes) / f"{seed * 1000 + index}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        blotches = Image.fromarray(rng.integers(0, 256, (6, 8, 3), dtype=np.uint8))
        save_grainy(blotches.resize(size, Image.Resampling.BILINEAR), noise, file)
    return folder


def splits(root: Path, duplicates: Any = "keep", **options: Any) -> dict[str, list[Item]]:
    return audit.load(DataOptions(data_root=root, duplicates=duplicates, **options)).splits


def link(items: list[Item], count: int | None, folder: Path) -> Path:
    """An even sample of the images, or all of them, as class folders."""
    count = min(count or len(items), len(items))
    for index in range(count):
        item = items[index * len(items) // count]
        (folder / item.label).mkdir(parents=True, exist_ok=True)
        (folder / item.label / f"{index}{item.path.suffix}").symlink_to(item.path)
    return folder
