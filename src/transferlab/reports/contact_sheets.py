"""Figures made of pictures."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from transferlab.reports.canvas import literal, png, shorten

_DPI, _GAP, _LINE = 100, 10, 15


def contact_sheet(
    pictures: Sequence[np.ndarray], captions: Sequence[str], columns: int = 6, side: float = 1.9
) -> bytes:
    """Pictures (uint8, channels first) in rows, each under its caption. `side` is in inches."""
    columns = min(columns, len(pictures))
    rows = math.ceil(len(pictures) / columns)
    width = round(_DPI * (side if len(pictures) > 2 else 3.2))
    tallest = max(picture.shape[1] / picture.shape[2] for picture in pictures)
    height = math.ceil(width * min(tallest, 1.2))
    above = _GAP + _LINE * max(caption.count("\n") + 1 for caption in captions)
    # Pillow lays out the pictures, as Matplotlib takes many times as long over each.
    size = columns * (width + _GAP) + _GAP, rows * (height + above) + _GAP
    sheet, figure = Image.new("RGB", size, "white"), Figure(dpi=_DPI)
    for index, (pixels, caption) in enumerate(zip(pictures, captions, strict=True)):
        row, column = divmod(index, columns)
        middle, top = _GAP + column * (width + _GAP) + width // 2, row * (height + above) + above
        rgb = np.broadcast_to(pixels, (3, *pixels.shape[1:])).transpose(1, 2, 0)
        picture = ImageOps.contain(Image.fromarray(rgb), (width, height))
        sheet.paste(picture, (middle - picture.width // 2, top))
        text, options = literal("\n".join(shorten(t, width // 6) for t in caption.split("\n")))
        place = middle / sheet.width, 1 - (top - 3) / sheet.height
        figure.text(*place, text, ha="center", va="bottom", size=8, **options)
    figure.figimage(np.asarray(sheet), resize=True, zorder=-1)
    return png(figure)
