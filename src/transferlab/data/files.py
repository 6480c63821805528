"""Finding the files in a folder, and telling which are images."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from PIL import Image

from transferlab.runtime.errors import InputError
from transferlab.runtime.images import opened

MAX_IMAGES = 200_000
SPLITS = ("train", "val", "test")
_SUFFIXES = "jpg jpeg jpe jfif png webp avif heic heif hif tif tiff bmp gif ppm pgm pbm pnm jp2"
SUFFIXES = tuple(f".{suffix}" for suffix in _SUFFIXES.split())
_TEXT = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".xml")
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


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as found:
            entries = sorted(found, key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}.") from error
    # Office keeps a ~$ file beside each workbook that is open.
    return [
        e for e in entries if e.name.lower() not in _SYSTEM and not e.name.startswith((".", "~$"))
    ]


def visible(folder: Path) -> list[Path]:
    return [folder / entry.name for entry in _entries(folder)]


def walk(folder: str | Path, prefix: str = "", above: tuple[Path, ...] = ()) -> Iterator[str]:
    """The relative name of every file at any depth, in order. An empty folder's ends in a slash.

    Links are followed, but not back up to a folder that holds them. Pipes and devices are no files.
    """
    above = (*above, Path(folder).resolve())
    entries = _entries(folder)
    if prefix and not entries:
        yield prefix
    for entry in entries:
        if entry.is_symlink():
            is_folder = os.path.isdir(entry)
            if is_folder and any(each.is_relative_to(Path(entry).resolve()) for each in above):
                continue
            is_file = os.path.isfile(entry) or not os.path.exists(entry)  # A broken link counts.
        else:
            is_folder, is_file = entry.is_dir(), entry.is_file()
        if is_folder:
            yield from walk(entry.path, f"{prefix}{entry.name}/", above)
        elif is_file:
            yield prefix + entry.name


def is_image(folder: Path, name: str) -> bool:
    """By its extension, so that a damaged image is reported; failing that, by its content."""
    if name.lower().endswith(SUFFIXES):
        return True
    if name.lower().endswith(_TEXT):
        return False
    try:
        with opened(folder / name):
            return True
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return False


def images_under(folder: Path) -> Iterator[Path]:
    return (folder / name for name in walk(folder) if is_image(folder, name))


def check_count(count: int, where: Path) -> None:
    if count > MAX_IMAGES:
        raise InputError(f"{where} holds more than the limit of {MAX_IMAGES:,} images a set.")


def read_text(file: Path, most_bytes: int = 100_000_000) -> str:
    with _open_text(file) as stream:
        if os.fstat(stream.fileno()).st_size > most_bytes:
            raise InputError(f"{file} is larger than the limit of {most_bytes / 1e6:g} MB.")
        try:
            text = stream.read(most_bytes)
        except UnicodeDecodeError:
            text = "\0"
    if "\0" in text:
        raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8 ('CSV UTF-8' in Excel).")
    return text


def glance(file: Path, characters: int) -> str:
    """The start of a file that may not be UTF-8 or even text, to tell whether it matters."""
    with _open_text(file, "ignore") as stream:
        return stream.read(characters).replace("\0", "")


@contextmanager
def _open_text(file: Path, errors: str = "strict") -> Iterator[TextIO]:
    try:
        with file.open(encoding="utf-8-sig", errors=errors) as stream:
            yield stream
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error


def as_text(name: str) -> str:
    """File names need not be valid Unicode, but whatever is logged must be."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
