"""Pictures under their heat maps."""

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageOps

from transferlab.runtime.images import ImageSource, decode

SIDE = 448  # Of a picture in a page, which shows it smaller until it is clicked.


def side_among(pictures: int) -> int:
    """Many pictures are each kept smaller, so that their page stays quick to open."""
    return SIDE if pictures <= 120 else SIDE * 5 // 8


def thumbnail(source: ImageSource, side: int = SIDE) -> Image.Image:
    """The whole picture, with its longer side this long."""
    picture = decode(source, side)
    size = [max(1, round(side * each / max(picture.size))) for each in picture.size]
    return picture.resize((size[0], size[1]), Image.Resampling.BILINEAR, reducing_gap=2)


def coloured(heat: ArrayLike, size: tuple[int, int]) -> Image.Image:
    """From dark blue at 0, through red, to yellow at 1."""
    levels = Image.fromarray(np.rint(255 * np.asarray(heat)).astype(np.uint8))
    levels = levels.resize(size, Image.Resampling.BILINEAR)
    return ImageOps.colorize(levels, black="#00002c", mid="#d02850", white="#ffff40")


def overlay(picture: Image.Image, heat: ArrayLike) -> Image.Image:
    return Image.blend(picture, coloured(heat, picture.size), 0.55)
