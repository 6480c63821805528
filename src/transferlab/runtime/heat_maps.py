"""From a heat map of a network's input to one of the picture, as a viewer shows it."""

from typing import Any

import numpy as np
from PIL import Image

from .appearance import size_as_seen
from .images import ImageSource, decode_for, opened, preprocess
from .view import View


def prepare(view: View, source: ImageSource) -> tuple[np.ndarray, tuple[int, int]]:
    """What the model is shown, and the picture's full width and height."""
    picture = decode_for(view, source)
    size = picture.size
    if not isinstance(source, Image.Image):
        with opened(source) as image:
            if image.format in ("JPEG", "MPO"):  # Only these are decoded at a reduced scale.
                size = size_as_seen(image)
    return preprocess(view, picture), size


def _shares_seen(view: View, size: tuple[int, int]) -> np.ndarray:
    """How much of the picture's width and height the input shows, about the centre."""
    if view.fit == "none":
        return np.ones(2)
    scale = (np.array(view.resized[::-1]) / size).max()
    return np.array(view.size[::-1]) / scale / size


def on_picture(heat: np.ndarray, view: View, size: tuple[int, int]) -> dict[str, Any]:
    """An answer's `heatmap` and `peak`. What a crop left out is 0."""
    shares, cells = _shares_seen(view, size), np.array(heat.shape[::-1])
    if view.fit != "none":
        # Cells of the same size are added evenly on both sides, but no more than there are pixels.
        added = np.round(cells * (1 / shares - 1) / 2)
        columns, rows = np.minimum(cells + 2 * added, np.maximum(cells, size)).astype(int)
        box = np.r_[cells * (1 - 1 / shares) / 2, cells * (1 + 1 / shares) / 2]
        laid = Image.fromarray(heat).transform(
            (columns, rows), Image.Transform.EXTENT, box.tolist(), Image.Resampling.BILINEAR
        )
        heat = np.asarray(laid) / (np.asarray(laid).max() or 1)
    row, column = np.unravel_index(heat.argmax(), heat.shape)
    peak = (np.array([column, row]) + 0.5) / heat.shape[::-1] * size
    return {"heatmap": heat.astype(float).round(5).tolist(), "peak": peak.astype(int).tolist()}
