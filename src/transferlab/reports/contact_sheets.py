"""Figures made of pictures."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from transferlab.reports.canvas import literal, png, shorten


def overlay(pixels: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """A picture under its heat map, as uint8 with channels first."""
    colours = colormaps["inferno"](heat)[..., :3].transpose(2, 0, 1)
    return (0.45 * pixels + 0.55 * 255 * colours).astype(np.uint8)


def contact_sheet(
    pictures: Sequence[np.ndarray], captions: Sequence[str], columns: int = 6, side: float = 1.9
) -> bytes:
    """Pictures (uint8, channels first) in rows, each under its caption."""
    columns = min(columns, len(pictures))
    rows = math.ceil(len(pictures) / columns)
    side = side if len(pictures) > 2 else 3.2
    above = 0.1 + 0.15 * max(caption.count("\n") + 1 for caption in captions)
    width, height = columns * (side + 0.1) + 0.1, rows * (side + above) + 0.1
    # Placed by hand on one canvas: a set of axes for each picture takes ten times as long.
    figure = Figure(figsize=(width, height), dpi=100)
    canvas = figure.add_axes((0, 0, 1, 1))
    for index, (picture, caption) in enumerate(zip(pictures, captions, strict=True)):
        left, top = 0.1 + index % columns * (side + 0.1), index // columns * (side + above) + above
        rgb = np.broadcast_to(picture, (3, *picture.shape[1:])).transpose(1, 2, 0)
        canvas.imshow(rgb, extent=(left, left + side, top + side, top), aspect="auto")
        text, options = literal(
            "\n".join(shorten(line, int(17 * side)) for line in caption.split("\n"))
        )
        canvas.text(left + side / 2, top - 0.03, text, ha="center", va="bottom", size=8, **options)
    canvas.set(xlim=(0, width), ylim=(height, 0))
    canvas.set_axis_off()
    return png(figure)
