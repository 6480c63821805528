"""Reading every file once: its hash, whether it decodes, and a thumbnail to find copies by."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from transferlab import console
from transferlab.data import cache
from transferlab.paths import digest
from transferlab.runtime.errors import UnreadableImage
from transferlab.runtime.images import decode, map_threads

THUMBNAIL = 32
# Part of every key that depends on decoding. Raise it when decoding changes.
DECODER = 1


@dataclass(frozen=True)
class Scan:
    hashes: list[str]
    errors: dict[int, str]
    thumbnails: np.ndarray  # (files, 32, 32, 3), uint8, mapped from the cache.


def _hash(path: Path) -> str | OSError:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        return error


def _thumbnail(path: Path) -> np.ndarray | UnreadableImage:
    try:
        image = decode(path, 4 * THUMBNAIL)
    except UnreadableImage as error:
        return error
    return np.asarray(image.resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BILINEAR))


def scan(paths: list[Path]) -> Scan:
    # Contents are hashed on every run, since sizes and dates can stay the same through an edit.
    found = list(console.track(map_threads(_hash, paths), "Reading", len(paths)))
    hashes = [each if isinstance(each, str) else "" for each in found]

    def fill(folder: Path) -> None:
        errors = {}
        decoded = console.track(map_threads(_thumbnail, paths), "Checking", len(paths))
        shape = (THUMBNAIL, THUMBNAIL, 3)
        with cache.array_writer(folder / "thumbnails.npy", (len(paths), *shape)) as append:
            for index, each in enumerate(decoded):
                if isinstance(each, UnreadableImage):
                    errors[index] = str(each)
                append(np.zeros(shape, np.uint8) if isinstance(each, UnreadableImage) else each)
        (folder / "errors.json").write_text(json.dumps(errors))

    folder = cache.ensure(f"scan-{digest(DECODER, hashes)}", fill)
    errors = {int(k): v for k, v in json.loads((folder / "errors.json").read_text()).items()}
    errors |= {i: str(each.strerror) for i, each in enumerate(found) if isinstance(each, OSError)}
    return Scan(hashes, errors, np.load(folder / "thumbnails.npy", mmap_mode="r"))
