"""Cache entries with one row of pixels for each file, and one JSON value beside it."""

import functools
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
import PIL

from transferlab.data import cache
from transferlab.host.paths import digest, write_whole
from transferlab.runtime.errors import InputError, UnreadableImage
from transferlab.runtime.images import map_threads
from transferlab.text import console

Row = tuple[np.ndarray, Any]
# Part of every key. Raise it when decoding changes.
_DECODER = 2
# An entry's hashes as sorted numbers, which tell at a glance whether its index is worth reading.
_MARKS = "marks.bin"


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _family(view: tuple[object, ...]) -> str:
    return f"images-{digest(_DECODER, PIL.__version__, view)}"


def count_missing(view: tuple[object, ...], hashes: list[str]) -> int:
    """How many of these files no entry of this view holds."""
    return len(set(hashes) - _known(_family(view), set(hashes)).keys())


def ensure(
    view: tuple[object, ...],
    files: list[tuple[Path, str]],
    prepare: Callable[[Path], Row],
    finish: Callable[[Iterator[Row]], Iterator[Row]] | None = None,
) -> str:
    """The key of an entry for these files, each given with its hash.

    `view` names `prepare`, which runs on all cores, and `finish`, which takes its rows in order.
    Rows that another entry of this view holds are copied, so only new files are decoded.
    """
    family, hashes = _family(view), [content for _, content in files]

    def row(file: tuple[Path, str]) -> Row:
        path, content = file
        try:
            made = prepare(path)
        except UnreadableImage as error:
            raise InputError(f"Cannot read {path} any more: {error}.") from error
        if file_hash(path) != content:
            raise InputError(f"{path} changed while it was in use. Run the command again.")
        return made

    def fill(folder: Path) -> None:
        known = _known(family, set(hashes))
        new = [file for file in files if file[1] not in known]
        made = map_threads(row, new)
        made = finish(made) if finish else console.track(made, "Decoding", len(new))
        with closing(made):  # type: ignore[type-var]
            write(folder, hashes, (known.get(content) or next(made) for content in hashes))

    key = f"{family}-{digest(hashes)}"
    cache.ensure(key, fill)
    return key


def write(folder: Path, hashes: list[str], rows: Iterable[Row]) -> None:
    """Row by row, and not through a mapping, where a full disk would be a crash."""
    values: list[Any] = []
    with (folder / "pixels.npy").open("wb") as stream:
        for row, value in rows:
            if not values:
                shape = (len(hashes), *row.shape)
                header = {"descr": row.dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(stream, header)
            stream.write(row.tobytes())
            values.append(value)
        stream.flush()
        os.fsync(stream.fileno())
    (folder / _MARKS).write_bytes(_marks(hashes).tobytes())
    write_whole(folder / "rows.json", json.dumps({"hashes": hashes, "values": values}))


def _index(key: str) -> dict[str, list[Any]]:
    return dict(json.loads((cache.path(key) / "rows.json").read_text()))


def values(key: str) -> list[Any]:
    return _index(key)["values"]


def pixels(key: str) -> np.ndarray:
    """Mapped read-only, which unlike copy-on-write reserves no memory, however large it is."""
    return np.load(cache.path(key) / "pixels.npy", mmap_mode="r")


def _marks(hashes: Iterable[str]) -> np.ndarray:
    starts = "".join(content[:16] for content in hashes)
    return np.sort(np.frombuffer(bytes.fromhex(starts), "<u8"))


@functools.lru_cache(maxsize=8192)
def _marks_of(folder: Path, key: str) -> np.ndarray:
    return np.fromfile(folder / key / _MARKS, "<u8")


def _known(family: str, wanted: set[str]) -> dict[str, Row]:
    known: dict[str, Row] = {}
    folder, sought = cache.path(""), _marks(wanted)
    for key in cache.keys(family):
        # It may be damaged, or another process may have just evicted it.
        with suppress(OSError, ValueError, KeyError, TypeError, IndexError):
            fewer, more = sorted((sought, _marks_of(folder, key)), key=len)
            if not (more.take(more.searchsorted(fewer), mode="clip") == fewer).any():
                continue
            index = _index(key)
            shared = wanted.intersection(index["hashes"]) - known.keys()
            if shared and cache.is_sound(key):
                rows = zip(index["hashes"], pixels(key), index["values"], strict=True)
                known |= {name: (row, value) for name, row, value in rows if name in shared}
                sought = _marks(wanted - known.keys())
    return known
