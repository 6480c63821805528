"""Which cache entries the running commands need, so that none is removed from under them.

A process lists its keys in a file and holds a lock beside it, which ends with the process.
"""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from transferlab.host.paths import cache_dir


def _lock(listing: Path) -> FileLock:
    return FileLock(listing.with_suffix(".lock"), timeout=0, thread_local=False)


def _no_removals() -> FileLock:
    return FileLock(cache_dir() / "locks" / "evict")


def _remove(listing: Path) -> None:
    for file in (listing, listing.with_suffix(".lock")):
        with suppress(OSError):
            file.unlink()


class _Lease:
    """This process's keys, each with the state in which its entry was last found sound."""

    def __init__(self) -> None:
        self.commands = 0
        self.stamps: dict[str, object] = {}
        self._listing: Path | None = None

    def add(self, key: str) -> None:
        with _no_removals():
            if not (self._listing and self._listing.exists()):
                self.end()
                self._listing = cache_dir() / "leases" / f"{uuid.uuid4().hex}.keys"
                self._held = _lock(self._listing)
                self._held.acquire()
            with self._listing.open("a") as file:
                print(key, file=file)
        self.stamps[key] = None

    def end(self) -> None:
        self.stamps.clear()
        if self._listing:
            self._held.release()
            _remove(self._listing)
            self._listing = None


_lease, _threads = _Lease(), threading.Lock()


@contextmanager
def holding() -> Iterator[None]:
    """The span of a command: the entries that it asks for stay until it ends."""
    with _threads:
        _lease.commands += 1
    try:
        yield
    finally:
        with _threads:
            _lease.commands -= 1
            if not _lease.commands:
                _lease.end()


def take(key: str) -> None:
    with _threads:
        if _lease.commands and key not in _lease.stamps:
            _lease.add(key)


def checked(key: str, stamp: object) -> None:
    if key in _lease.stamps:
        _lease.stamps[key] = stamp


def was_checked(key: str, stamp: object) -> bool:
    return _lease.stamps.get(key) == stamp


@contextmanager
def in_use() -> Iterator[set[str]]:
    """The keys of all running commands. None can be added while this lasts."""
    with _no_removals():
        keys: set[str] = set()
        for listing in list((cache_dir() / "leases").glob("*.keys")):
            try:
                with _lock(listing):
                    pass
            except Timeout:
                with suppress(FileNotFoundError):  # Its command has just ended.
                    keys.update(listing.read_text().split())
            else:
                _remove(listing)
        yield keys
