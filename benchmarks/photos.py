"""Generated photos of any number and size, for the benchmarks that need no accuracy."""

from pathlib import Path

import numpy as np
from PIL import Image


def write(folder: Path, count: int, classes: int, size: tuple[int, int]) -> Path:
    """JPEGs in class folders, all different, with grain that makes them as slow as real ones."""
    rng, grain = np.random.default_rng(0), Image.effect_noise(size, 60).convert("RGB")
    for index in range(count):
        home = folder / str(index % classes)
        home.mkdir(parents=True, exist_ok=True)
        blotches = Image.fromarray(rng.integers(0, 256, (6, 8, 3), dtype=np.uint8))
        image = Image.blend(blotches.resize(size, Image.Resampling.BILINEAR), grain, 0.08)
        image.save(home / f"{index}.jpg", quality=90)
    return folder
