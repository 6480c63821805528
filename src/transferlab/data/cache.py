"""A folder of entries named by their content, with a size limit.

An entry's key is a hash of all that went into it, so it is never stale. Its files are checked
against their checksums before a command uses them, and a damaged entry is made again.
"""

import functools
import json
import os
import shutil
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from transferlab.data import cache_leases
from transferlab.host.paths import cache_dir
from transferlab.runtime.errors import InputError

LIMIT_VARIABLE = "TRANSFERLAB_CACHE_GB"
_SUMS = ".checksums.json"


def path(key: str) -> Path:
    return cache_dir() / "entries" / key


def _lock_file(key: str) -> Path:
    return cache_dir() / "locks" / key


def ensure(key: str, fill: Callable[[Path], None]) -> Path:
    """The entry's folder, made by `fill` unless it is there and sound."""
    entry, limit = path(key), limit_bytes()
    cache_leases.take(key)
    with FileLock(_lock_file(key)):
        if not is_sound(key):
            partial = entry.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            try:
                fill(partial)
                (partial / _SUMS).write_text(_checksums(partial))
                _remove(entry)
                partial.rename(entry)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
            cache_leases.checked(key, _stamp(entry))
            _evict(limit, spare=key)
        os.utime(entry)
    return entry


def is_sound(key: str) -> bool:
    """Whether an entry is as it was made. A command reads it through once, unless it changes."""
    entry = path(key)
    try:
        stamp = _stamp(entry)
        if not cache_leases.was_checked(key, stamp):
            if (entry / _SUMS).read_bytes() != _checksums(entry).encode():
                return False
            cache_leases.checked(key, stamp)
    except OSError:
        return False
    return True


def _files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.rglob("*") if file.is_file())


def _stamp(entry: Path) -> object:
    return [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in _files(entry)]


def _checksums(entry: Path) -> str:
    sums = {}
    for file in _files(entry):
        if file.name != _SUMS:
            crc = 0
            with file.open("rb") as stream:
                while piece := stream.read(2**20):
                    crc = zlib.crc32(piece, crc)
                sums[file.relative_to(entry).as_posix()] = (stream.tell(), crc)
    return json.dumps(sums)


def keys(prefix: str = "") -> list[str]:
    """Of the entries that are whole."""
    names = os.listdir(path("")) if path("").exists() else []
    return [name for name in names if name.startswith(prefix) and "." not in name]


def limit_bytes() -> float:
    try:
        return float(os.environ.get(LIMIT_VARIABLE, 20)) * 1e9
    except ValueError:
        raise InputError(f"{LIMIT_VARIABLE} must be a number of gigabytes.") from None


def size(*folders: Path) -> int:
    """A file that is linked from several places counts once."""
    sizes = {}
    for file in (file for folder in folders for file in _files(folder)):
        with suppress(FileNotFoundError):  # Another command is at work there.
            found = file.stat()
            sizes[found.st_ino or file] = found.st_size
    return sum(sizes.values())


@functools.cache
def _entry_size(folder: Path, key: str) -> int:
    """As its checksums list it, which spares a look at each file. One key has one content."""
    try:
        return sum(length for length, _ in json.loads((folder / key / _SUMS).read_bytes()).values())
    except (OSError, ValueError, TypeError, AttributeError):
        return size(folder / key)


def _evict(limit: float, spare: str) -> None:
    """Remove the least recently used entries that no running command has asked for."""
    folder = path("")
    sizes = {key: _entry_size(folder, key) for key in keys()}
    if (excess := sum(sizes.values()) - limit) <= 0:
        return
    with cache_leases.in_use() as needed:
        used = {}
        for key in sizes:
            with suppress(FileNotFoundError):  # Another command is making it again.
                used[key] = os.path.getmtime(os.path.join(folder, key))
        for key in sorted(used.keys() - needed - {spare}, key=used.__getitem__):
            if excess > 0:
                _remove(path(key))
                excess -= sizes[key]


def _remove(entry: Path) -> None:
    # Renamed first, so that no reader finds half an entry.
    gone = entry.with_suffix(".gone")
    shutil.rmtree(gone, ignore_errors=True)
    try:
        entry.rename(gone)
    except OSError:  # It is absent, or Windows refuses while a process has it open.
        return
    shutil.rmtree(gone, ignore_errors=True)


def clear() -> int:
    """Remove all that no running command needs. Returns how many entries stay."""
    with cache_leases.in_use() as needed:
        for entry in list(path("").glob("*")):
            if entry.stem not in needed:
                _remove(entry)
                _lock_file(entry.stem).unlink(missing_ok=True)
        if not needed:
            shutil.rmtree(cache_dir() / "compiled", ignore_errors=True)
        return len(needed.intersection(keys()))
