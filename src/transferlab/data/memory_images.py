"""Images that were given from memory, as files in the cache."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import Image

from transferlab.data import cache, in_memory
from transferlab.host.paths import digest
from transferlab.runtime.errors import InputError, UnreadableImage
from transferlab.runtime.images import decode, map_threads

PREFIX = "memory-"
_FULL_SIZE = 2**16


def as_files(cells: Sequence[Any]) -> tuple[str, list[str]]:
    """The key of the entry that holds the pictures among these, if any, and a path for each cell.

    They are written without loss, so that their run can be resumed and evaluated.
    """
    places = [place for place, cell in enumerate(cells) if in_memory.is_picture(cell)]
    marks = list(map_threads(lambda place: _mark(place, cells[place]), places))
    names = {place: f"{place}-{mark}.png" for place, mark in zip(places, marks, strict=True)}

    def fill(folder: Path) -> None:
        known = _known(set(marks))

        def write(place: int) -> None:
            with suppress(KeyError, OSError):  # The folds of a cross-validation share their files.
                return os.link(known[_mark_in(names[place])], folder / names[place])
            try:
                picture = decode(in_memory.as_source(cells[place]), _FULL_SIZE)
            except UnreadableImage:  # The audit reports it, as it does any damaged file.
                (folder / names[place]).write_bytes(cells[place])
            else:
                picture.save(folder / names[place], "PNG", compress_level=1)

        list(map_threads(write, places))

    if not places:
        return "", [*map(_absolute, cells)]
    folder = cache.ensure(f"{PREFIX}{digest(names)}", fill)
    paths = [folder / names[p] if p in names else cell for p, cell in enumerate(cells)]
    return folder.name, [*map(_absolute, paths)]


def _absolute(cell: Any) -> str:
    if not in_memory.is_missing(cell) and not isinstance(cell, str | os.PathLike):
        raise InputError(f"Cannot take {cell!r:.60} for an image or its path.")
    return "" if in_memory.is_missing(cell) else os.path.abspath(cell)


def _mark(place: int, cell: Any) -> str:
    """A hash of its content, which is far quicker to make than its file."""
    try:
        source = in_memory.as_source(cell)
        picture = source if isinstance(source, bytes) else decode(source, _FULL_SIZE)
    except InputError as error:
        raise InputError(f"Cannot read image {place}: {str(error).rstrip('.')}.") from None
    if isinstance(picture, Image.Image):
        picture = f"{picture.mode}{picture.size}".encode() + picture.tobytes()
    return hashlib.sha256(picture).hexdigest()[:24]


def _mark_in(name: str) -> str:
    return name.removesuffix(".png").partition("-")[2]


def _known(wanted: set[str]) -> dict[str, Path]:
    """The files that other entries have for these marks."""
    known: dict[str, Path] = {}
    for key in cache.keys(PREFIX):
        with suppress(OSError):  # Another process may have just evicted it.
            names = {_mark_in(name): name for name in os.listdir(cache.path(key))}
            shared = (wanted & names.keys()) - known.keys()
            if shared and cache.is_sound(key):
                known |= {mark: cache.path(key) / names[mark] for mark in shared}
    return known


def hold(table: Path) -> None:
    """If this table's images are from memory, keep them for as long as the command runs."""

    def refuse(_: Path) -> None:
        raise ValueError(
            "its images were given from memory, and are no longer in the cache. To put them "
            "back, give the same images to transferlab.check"
        )

    for folder in table.parents[1:2]:
        if folder.name.startswith(PREFIX) and folder.parent.name == "frames":
            cache.ensure(folder.name, refuse)
