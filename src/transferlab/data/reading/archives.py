"""Zip archives, unpacked once into the cache."""

import errno
import shutil
import zipfile
import zlib
from pathlib import Path

from transferlab.data import cache, cached_rows
from transferlab.data.reading import limits
from transferlab.data.reading.tree import MAX_FILES
from transferlab.host.paths import digest
from transferlab.runtime.errors import InputError, first_line

_UNFIT_NAME = {errno.ENAMETOOLONG, errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.EINVAL}
_UNPACKING = 2  # Part of the cache's key. Raise it when the same archive would unpack otherwise.


def unzipped(archive: Path) -> Path:
    def fill(folder: Path) -> None:
        try:
            with zipfile.ZipFile(archive, metadata_encoding="utf-8") as opened:
                _check_size(archive, opened.infolist(), shutil.disk_usage(folder).free)
                _mend_names(archive, opened.infolist())
                # It keeps every member inside the folder.
                opened.extractall(folder / "files", opened.infolist())
        except UnicodeError as error:
            raise InputError(
                f"The names of the files in {archive} are not in UTF-8, so their letters would be "
                "a guess. Unpack it with the program that made it, and give the folder."
            ) from error
        except OSError as error:
            if error.errno not in _UNFIT_NAME:
                raise
            raise InputError(
                f"Cannot unpack {archive}: this disk cannot take the name "
                f"{Path(error.filename or '').name[:60]!r} ({error.strerror}). Rename it there."
            ) from error
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise InputError(
                f"Cannot unpack {archive}: {first_line(error)}. Unpack it and give the folder."
            ) from error
        (folder / "files").mkdir(exist_ok=True)

    key = digest(cached_rows.file_hash(archive), _UNPACKING)
    return cache.ensure(f"unzipped-{key}", fill) / "files"


def _mend_names(archive: Path, members: list[zipfile.ZipInfo]) -> None:
    """Windows PowerShell parts folders by backslashes. One member must not replace another."""
    contents: dict[tuple[str, ...], int] = {}
    for member in members:
        member.filename = member.filename.replace("\\", "/")
        place = tuple(part for part in member.filename.split("/") if part not in ("", ".", ".."))
        if contents.setdefault(place, member.CRC) != member.CRC:
            raise InputError(
                f"{archive} holds different files under the one name {member.filename}. "
                "Give each its own name, and pack them again."
            )


def _check_size(archive: Path, members: list[zipfile.ZipInfo], free: int) -> None:
    if len(members) > MAX_FILES:
        raise InputError(f"{archive} holds more than the limit of {MAX_FILES:,} files.")
    size = sum(member.file_size for member in members)
    if size > min(free, limits.most_unpacked(archive)):
        raise InputError(
            f"{archive} would unpack to {size / 1e9:,.1f} GB, which is more than the cache's disk "
            f"has free or over {limits.MOST_COMPRESSED} times its size. "
            "Unpack it and give the folder."
        )
