"""The shape of input that suits a set's pictures, at a budget of pixels."""

import math
import re
from itertools import product
from pathlib import Path

import numpy as np

from transferlab.config import LONGEST_SIDE, ProbeSettings, ResolvedSettings
from transferlab.data import cached_rows
from transferlab.data.dataset import Item
from transferlab.runtime.images import decode

# Of the pixels that its backbone is used to. The rest of that time pays for a report's heat maps.
PROBE_SHARE = 0.85
_SAMPLE = 200


def aspect(items: list[Item]) -> float:
    """Width over height, as a viewer shows the pictures.

    The geometric mean distorts them least: portrait and landscape photos together give a square.
    """

    def measure(path: Path) -> tuple[np.ndarray, float]:
        image = decode(path, 128)
        return np.zeros(1), math.log(image.width / image.height)

    files = [(item.path, item.hash) for item in sorted(items, key=lambda item: item.hash)]
    logs = cached_rows.values(cached_rows.ensure(("aspect",), files[:_SAMPLE], measure))
    return math.exp(np.mean(logs))


def nearest(aspect: float, pixels: float, model_name: str) -> tuple[int, int]:
    """A height and width of about this aspect, within the budget.

    Both are whole patches or strides, since a network drops what is left over.
    """
    patch = re.search(r"patch(14|16|32)", model_name)
    step = int(patch[1]) if patch else 32 if pixels >= 160**2 else 16

    def misfit(size: tuple[int, int]) -> float:
        height, width = size
        return math.hypot(math.log(width / height / aspect), math.log(height * width / pixels))

    lengths = range(step, LONGEST_SIDE + 1, step)
    within = (size for size in product(lengths, lengths) if math.prod(size) <= 1.03 * pixels)
    return min(within, key=misfit, default=(step, step))


def describe(settings: ResolvedSettings | ProbeSettings) -> str:
    part = "the centre of each picture" if settings.crop == "center" else "the whole picture"
    order = " (height by width)" if isinstance(settings.img_size, str) else ""
    return f"Input: {part}, at size {settings.img_size}{order}."
