"""Reading every file once: its hash, whether it decodes, and a thumbnail to find duplicates by."""

import errno
import stat
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image

from transferlab.data import cached_rows, copies, duplicates
from transferlab.runtime.errors import TransferlabError, UnreadableImage
from transferlab.runtime.images import decode, map_threads, opened
from transferlab.text import console

THUMBNAIL = 32
_BATCH = 16
# Not EINVAL, which a seek to a damaged file's wild offset gives.
_PASSING = {errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EMFILE, errno.ENOMEM}


@dataclass(frozen=True)
class Scan:
    """Of a list of files: why some cannot be read, and the hashes and thumbnails of the rest."""

    errors: dict[int, str]  # By place in the list.
    places: list[int]
    hashes: list[str]
    rows: np.ndarray  # Of `thumbnails`.
    thumbnails: np.ndarray  # (files, 32, 32, 3), uint8, mapped from the cache.


def _hash(path: Path) -> str | OSError:
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # Opening a pipe would wait for ever.
            return OSError(errno.EINVAL, "not a regular file")
        return cached_rows.file_hash(path)
    except OSError as error:
        return error


def _thumbnail(path: Path) -> tuple[np.ndarray, str | None]:
    try:
        image = decode(path, 4 * THUMBNAIL)
    except UnreadableImage as error:
        cause = error.__cause__
        if isinstance(cause, MemoryError) or getattr(cause, "errno", None) in _PASSING:
            # The machine's fault and not the file's, so it must not be remembered.
            raise TransferlabError(f"Could not read {path}: {error}. Try again.") from error
        return np.zeros((THUMBNAIL, THUMBNAIL, 3), np.uint8), str(error)
    return np.asarray(image.resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BILINEAR)), None


def scan(paths: list[Path]) -> Scan:
    # Contents are hashed on every run, since sizes and dates can stay the same through an edit.
    batches = [paths[start : start + _BATCH] for start in range(0, len(paths), _BATCH)]
    hashed = chain.from_iterable(map_threads(lambda batch: [*map(_hash, batch)], batches))
    found = dict(enumerate(console.track(hashed, "Reading", len(paths))))
    errors = {place: str(e.strerror) for place, e in found.items() if isinstance(e, OSError)}
    hashes = {place: each for place, each in found.items() if isinstance(each, str)}
    if not hashes:
        return Scan(errors, [], [], np.empty(0), np.empty(0))
    files = [(paths[place], content) for place, content in hashes.items()]
    key = cached_rows.ensure(("thumbnail", THUMBNAIL), files, _thumbnail)
    errors |= {
        place: why for place, why in zip(hashes, cached_rows.values(key), strict=True) if why
    }
    places = [place for place in hashes if place not in errors]
    rows = np.flatnonzero([place not in errors for place in hashes])
    # As a plain array, since indexing a memmap costs several times as much.
    return Scan(
        errors, places, [hashes[p] for p in places], rows, np.asarray(cached_rows.pixels(key))
    )


def has_16_bits(path: Path) -> bool:
    with opened(path) as image:
        # Pillow gives 16-bit colour as 8, so only the decoder's own mode shows it.
        return image.mode.startswith("I") or any(
            ";16" in str(tile.args) for tile in getattr(image, "tile", ())
        )


def _detail(path: Path) -> tuple[np.ndarray, int]:
    side = duplicates.DETAIL
    # Not decoded smaller, which would shift a JPEG by a part of a pixel and so move its edges.
    image = decode(path)
    pixels = np.asarray(image.resize((side, side), Image.Resampling.BILINEAR))
    return duplicates.detail(pixels), image.width * image.height


def duplicates_among(scanned: Scan, paths: list[Path], labels: list[str]) -> duplicates.Duplicates:
    """`paths` and `labels` are those of the files that could be read."""
    files = list(zip(paths, scanned.hashes, strict=True))

    def details(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A closer look at the few files that may be duplicates."""
        key = cached_rows.ensure(("detail", duplicates.DETAIL), [files[p] for p in places], _detail)
        return np.asarray(cached_rows.pixels(key)), np.array(cached_rows.values(key))

    found = duplicates.find(scanned.thumbnails, scanned.rows, labels, details)
    return copies.join(found, files, labels, scanned.thumbnails, scanned.rows)
