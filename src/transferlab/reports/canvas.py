"""Matplotlib figures on which any name stays text."""

import functools
import io
from pathlib import Path
from typing import Any

from matplotlib import font_manager
from matplotlib.figure import Figure

_USUAL = "DejaVu Sans"


def grid(
    rows: int, columns: int, width: float, height: float, **options: Any
) -> tuple[Figure, Any]:
    """A figure with a 2-D array of axes, each of about this size in inches."""
    figure = Figure(figsize=(columns * width, rows * height), dpi=100, layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **options)
    for each in axes.flat:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def png(figure: Figure) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format="png", pil_kwargs={"compress_level": 3})
    return stream.getvalue()


@functools.cache
def _family_with(character: str) -> str | None:
    fonts = [f for f in font_manager.fontManager.ttflist if "last resort" not in f.name.lower()]
    fonts.sort(key=lambda font: (font.name != _USUAL, "Sans" not in font.name, font.name))
    for font in (font for font in fonts if Path(font.fname).exists()):
        if font_manager.get_font(font.fname).get_char_index(ord(character)):
            return font.name
    return None


def literal(text: str) -> tuple[str, dict[str, Any]]:
    """A user's text and the options that draw it as written, in whichever fonts have it.

    A character that no installed font has is spelt as its code point rather than drawn as a box.
    """
    families = {c: _family_with(c) for c in set(text) - {"\n"}}
    shown = "".join(c if c == "\n" or families[c] else f"[U+{ord(c):04X}]" for c in text)
    others = sorted({family for family in families.values() if family} - {_USUAL})
    return shown, {"fontfamily": [_USUAL, *others], "parse_math": False}


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - (most + 1) // 2 :]}"
