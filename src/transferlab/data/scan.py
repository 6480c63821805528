"""Reading every file once: its hash, whether it decodes, and a thumbnail to find copies by."""

import errno
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from transferlab import console
from transferlab.data import decoded
from transferlab.runtime.errors import TransferlabError, UnreadableImage
from transferlab.runtime.images import decode, map_threads

THUMBNAIL = 32
# Not EINVAL, which a seek to a damaged file's wild offset gives.
_PASSING = {errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EMFILE, errno.ENOMEM}


@dataclass(frozen=True)
class Scan:
    errors: dict[Path, str]
    hashes: dict[Path, str]
    rows: dict[Path, int]  # Of `thumbnails`.
    thumbnails: np.ndarray  # (files, 32, 32, 3), uint8, mapped from the cache.


def _hash(path: Path) -> str | OSError:
    try:
        return decoded.file_hash(path)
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
    hashed = console.track(map_threads(_hash, paths), "Reading", len(paths))
    found = dict(zip(paths, hashed, strict=True))
    errors = {path: str(each.strerror) for path, each in found.items() if isinstance(each, OSError)}
    hashes = {path: each for path, each in found.items() if isinstance(each, str)}
    if not hashes:
        return Scan(errors, {}, {}, np.empty(0))
    key = decoded.ensure(("thumbnail", THUMBNAIL), list(hashes.items()), _thumbnail)
    errors |= {path: why for path, why in zip(hashes, decoded.values(key), strict=True) if why}
    return Scan(errors, hashes, {path: row for row, path in enumerate(hashes)}, decoded.pixels(key))
