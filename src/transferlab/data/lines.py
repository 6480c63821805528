"""The synthetic study's images: one stroke in one of four directions."""

import hashlib
from pathlib import Path

import numpy as np
from PIL import Image

from transferlab.data import cache
from transferlab.data.dataset import Item

SIZE = 24
CLASSES = ("horizontal", "vertical", "falling diagonal", "rising diagonal")
REPLICATE_STRIDE = 10_000
# Images a class and seed.
SETS = {
    "source-train": (180, 901),
    "source-val": (40, 902),
    "target-train": (64, 911),
    "target-val": (40, 912),
    "target-test": (80, 913),
}

_DIAGONAL = 0.5**0.5
_DIRECTIONS = ((1.0, 0.0), (0.0, 1.0), (_DIAGONAL, _DIAGONAL), (_DIAGONAL, -_DIAGONAL))
_ROWS, _COLUMNS = np.mgrid[:SIZE, :SIZE].astype(np.float32)


def _image(rng: np.random.Generator, direction: tuple[float, float], target: bool) -> np.ndarray:
    # The order of these draws is part of the published experiment.
    (dx, dy), (cx, cy) = direction, rng.uniform(8, 16, size=2)
    length, width = rng.uniform(13, 21), rng.uniform(0.75, 1.45)
    along = (_COLUMNS - cx) * dx + (_ROWS - cy) * dy
    across = (_ROWS - cy) * dx - (_COLUMNS - cx) * dy
    stroke = np.exp(-0.5 * (across / width) ** 2) * (np.abs(along) < length / 2)
    if not target:
        return 0.10 + 0.80 * stroke + rng.normal(0, 0.07, stroke.shape)
    image = 0.25 + 0.48 * stroke + rng.normal(0, 0.21, stroke.shape)
    for _ in range(3):
        x, y = rng.integers(1, SIZE - 1, size=2)
        image[y - 1 : y + 1, x - 1 : x + 1] += rng.uniform(0.2, 0.55)
    if rng.random() < 0.45:
        image[(np.abs(along - rng.uniform(-4, 4)) < 1.2) & (np.abs(across) < 2.2)] *= 0.55
    return image


def generate(name: str, replicate: int = 0) -> tuple[np.ndarray, list[Item]]:
    """Float32 images of shape (n, 1, 24, 24), class by class. Only training sets vary."""
    per_class, seed = SETS[name]
    if name.endswith("train"):
        seed += REPLICATE_STRIDE * replicate
    rng = np.random.default_rng(seed)
    target = name.startswith("target")
    drawn = [_image(rng, direction, target) for direction in _DIRECTIONS for _ in range(per_class)]
    pixels = np.clip(drawn, 0, 1).astype(np.float32)[:, None]
    items = []
    for index, image in enumerate(pixels):
        label = CLASSES[index // per_class]
        path = f"{name.partition('-')[2]}/{label}/{index % per_class:03}.png"
        items.append(Item(Path(path), path, label, hashlib.sha256(image.tobytes()).hexdigest()))
    return pixels, items


def to_bytes(pixels: np.ndarray) -> np.ndarray:
    return np.rint(pixels * 255).astype(np.uint8)


def write(folder: Path) -> None:
    """The target sets as PNG files in split and class folders."""
    for name in ("target-train", "target-val", "target-test"):
        pixels, items = generate(name)
        for image, item in zip(to_bytes(pixels), items, strict=True):
            (folder / item.path).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image[0]).save(folder / item.path)


def folder() -> Path:
    return cache.ensure("generated-lines", write)
