"""Cells that hold several labels with a separator between them, such as rust;scab."""

import re
from collections.abc import Collection

# These part labels wherever they stand. The others are as often within one name.
CLEAR = ("|", ";", ",")
_DOUBTFUL = ("+", "&", "/", " ")


def cut(cell: str, marks: Collection[str]) -> list[str]:
    parts = re.split("|".join(map(re.escape, marks)), cell) if marks else [cell]
    return [part.strip() for part in parts if part.strip()]


def joined(cells: Collection[str], mark: str) -> list[str]:
    """The cells that are made of others, such as 'rust scab' beside 'rust' and 'scab'."""
    found = []
    for cell in sorted(cell for cell in cells if mark in cell):
        known = [part in cells for part in cut(cell, [mark])]
        if len(known) > 1 and (all(known) or (mark in "|;" and any(known))):
            found.append(cell)
    return found


def evident(cells: Collection[str]) -> str | None:
    """The separator by which some cell is made of others."""
    return next((mark for mark in CLEAR + _DOUBTFUL if joined(cells, mark)), None)


def recurring(cells: Collection[str]) -> str | None:
    """A separator whose parts are fewer than the cells that they combine to."""
    for mark in CLEAR + _DOUBTFUL:
        if len({part for cell in cells for part in cut(cell, [mark])}) < len(cells):
            return mark
    return None


def of(cells: set[str], names: set[str]) -> list[str]:
    """The separators of cells that are known to hold sets of labels. `names` are whole labels."""
    cells = cells - names
    marks = [mark for mark in CLEAR if any(mark in cell for cell in cells)][:1]
    parts = names | {part for cell in cells for part in cut(cell, marks)}
    if not marks:
        mark = evident(parts) or recurring(cells)
        return [mark] if mark else []
    return marks + [mark for mark in CLEAR if joined(parts, mark)]
