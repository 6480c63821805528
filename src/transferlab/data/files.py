"""Finding the images in a folder, and the names that splits go by."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from transferlab.runtime.errors import InputError
from transferlab.runtime.images import FORMATS, pixel_limit

MAX_IMAGES = 200_000
SPLITS = ("train", "val", "test")
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "eval", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SUFFIXES = "jpg jpeg jpe jfif png webp avif heic heif hif tif tiff bmp gif ppm pgm pbm pnm jp2"
SUFFIXES = tuple(f".{suffix}" for suffix in _SUFFIXES.split())
# mlruns holds this product's own figures when it is run from inside the data folder.
_SYSTEM = {
    "__macosx",
    "__pycache__",
    "thumbs.db",
    "desktop.ini",
    "@eadir",
    "$recycle.bin",
    "mlruns",
}


@dataclass(frozen=True)
class Entry:
    """An image as the user's files describe it."""

    path: Path
    label: str
    split: str | None = None
    group: str = ""


@dataclass
class Listing:
    root: Path
    layout: str
    entries: list[Entry]
    notes: list[str] = field(default_factory=list)


def visible(folder: Path) -> list[Path]:
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}.") from error
    return [folder / n for n in names if not n.startswith(".") and n.lower() not in _SYSTEM]


def is_image(path: Path) -> bool:
    """By its extension, so that a damaged image is reported; failing that, by its content."""
    if path.suffix.lower() in SUFFIXES:
        return True
    if not path.is_file():
        return False
    try:
        with pixel_limit:
            Image.open(path, formats=FORMATS).close()
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return False
    return True


def images_under(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Every image at any depth, in order, following links but not round in circles."""
    real = folder.resolve()
    if real in above:
        return
    for path in visible(folder):
        if path.is_dir():
            yield from images_under(path, (*above, real))
        elif is_image(path):
            yield path


def holds_images(path: Path) -> bool:
    return path.is_dir() and next(images_under(path), None) is not None


def check_count(count: int, where: Path) -> None:
    if count > MAX_IMAGES:
        raise InputError(f"{where} holds more than the limit of {MAX_IMAGES:,} images a set.")


def read_text(file: Path) -> str:
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error
    if "\0" in text:
        raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8 ('CSV UTF-8' in Excel).")
    return text


def as_text(name: str) -> str:
    """File names need not be valid Unicode, but whatever is logged must be."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
