"""A folder of entries named by their content, with a size limit.

An entry's key is a hash of all that went into it, so it can be missing but never stale.
"""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from transferlab.paths import cache_dir
from transferlab.runtime.errors import InputError

LIMIT_VARIABLE = "TRANSFERLAB_CACHE_GB"
# What this process has asked for is never evicted by it, however large.
_in_use: set[str] = set()


def path(key: str) -> Path:
    return cache_dir() / "entries" / key


def ensure(key: str, fill: Callable[[Path], None]) -> Path:
    """The entry's folder, made by `fill` if it is not there."""
    entry, limit = path(key), limit_bytes()
    _in_use.add(key)
    entry.parent.mkdir(exist_ok=True)
    with FileLock(cache_dir() / "locks" / key[-2:]):
        if not entry.exists():
            partial = entry.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            try:
                fill(partial)
                partial.rename(entry)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
            _evict(limit)
        os.utime(entry)
    return entry


def keys(prefix: str = "") -> list[str]:
    """Of the entries that are whole."""
    return [entry.name for entry in path("").glob(f"{prefix}*") if not entry.suffix]


def limit_bytes() -> float:
    try:
        return float(os.environ.get(LIMIT_VARIABLE, 20)) * 1e9
    except ValueError:
        raise InputError(f"{LIMIT_VARIABLE} must be a number of gigabytes.") from None


def size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def _evict(limit: float) -> None:
    with FileLock(cache_dir() / "locks" / "evict"):
        sizes = {entry: size(entry) for entry in sorted(map(path, keys()), key=os.path.getmtime)}
        excess = sum(sizes.values()) - limit
        for entry, used in sizes.items():
            if excess > 0 and entry.name not in _in_use:
                _remove(entry)
                excess -= used


def _remove(entry: Path) -> None:
    # Renamed first, so that no reader finds half an entry.
    gone = entry.with_suffix(".gone")
    shutil.rmtree(gone, ignore_errors=True)
    try:
        entry.rename(gone)
    except OSError:  # Windows refuses while another process has it open.
        return
    shutil.rmtree(gone, ignore_errors=True)


def clear() -> None:
    with FileLock(cache_dir() / "locks" / "evict"):
        for entry in path("").glob("*"):
            _remove(entry)
    shutil.rmtree(cache_dir() / "compiled", ignore_errors=True)
