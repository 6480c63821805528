"""Zip archives, unpacked once into the cache."""

import shutil
import zipfile
import zlib
from pathlib import Path

from transferlab.data import cache, cached_rows
from transferlab.data.reading.tree import MAX_FILES
from transferlab.host.paths import digest
from transferlab.runtime.errors import InputError, first_line

# Photos hardly compress, and flat bitmaps by some hundreds.
_MOST_COMPRESSED, _ALWAYS_UNPACKED = 500, 100_000_000


def unzipped(archive: Path) -> Path:
    def fill(folder: Path) -> None:
        try:
            with zipfile.ZipFile(archive, metadata_encoding="utf-8") as opened:
                _check_size(archive, opened.infolist(), shutil.disk_usage(folder).free)
                opened.extractall(folder / "files")  # It keeps every member inside the folder.
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError) as error:
            raise InputError(
                f"Cannot unpack {archive}: {first_line(error)}. Unpack it and give the folder."
            ) from error
        (folder / "files").mkdir(exist_ok=True)

    return cache.ensure(f"unzipped-{digest(cached_rows.file_hash(archive))}", fill) / "files"


def _check_size(archive: Path, members: list[zipfile.ZipInfo], free: int) -> None:
    if len(members) > MAX_FILES:
        raise InputError(f"{archive} holds more than the limit of {MAX_FILES:,} files.")
    size = sum(member.file_size for member in members)
    if size > min(free, max(_ALWAYS_UNPACKED, _MOST_COMPRESSED * archive.stat().st_size)):
        raise InputError(
            f"{archive} would unpack to {size / 1e9:,.1f} GB, which is more than the cache's disk "
            f"has free or over {_MOST_COMPRESSED} times its size. Unpack it and give the folder."
        )
