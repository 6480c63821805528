"""How far a compressed file may expand, so that a small one cannot fill the memory or the disk."""

from pathlib import Path

from transferlab.runtime.errors import InputError

MOST_CELLS, MOST_TEXT = 20_000_000, 300_000_000
# Photos hardly compress, and flat bitmaps by some hundreds.
MOST_COMPRESSED, _ALWAYS_UNPACKED = 500, 100_000_000
_REMEDY = "Keep only the images and the columns that training needs, and save it again."


def most_unpacked(file: Path) -> int:
    return max(_ALWAYS_UNPACKED, MOST_COMPRESSED * file.stat().st_size)


def check_cells(name: str, cells: int) -> None:
    if cells > MOST_CELLS:
        raise InputError(f"{name} spans more than the limit of {MOST_CELLS:,} cells. {_REMEDY}")


def check_bytes(name: str, size: int, most: int = MOST_TEXT) -> None:
    if size > most:
        raise InputError(
            f"{name} expands to more than its limit of {most / 1e6:,.0f} MB. {_REMEDY}"
        )
