"""Writing weights whole, and a training's state for resuming off the training thread."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from transferlab.host.paths import replacing
from transferlab.runtime import tensorfile
from transferlab.runtime.tensorfile import Contents


def save(file: Path, contents: Contents) -> None:
    with replacing(file) as partial:
        tensorfile.write(partial, *contents)


class Saver:
    """Saves the latest snapshot when one is due, and when it is closed early."""

    def __init__(self, file: Path, every_seconds: float) -> None:
        self._file, self._every = file, every_seconds
        self._last = time.monotonic()
        self._unsaved: Contents | None = None
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def load(self) -> Contents | None:
        return tensorfile.read(self._file) if self._file.exists() else None

    def offer(self, snapshot: Callable[[], Contents], keep: bool) -> None:
        """Take a snapshot if a save is due or, with `keep`, to hold in case of an early close.

        It must be in the host's memory, as MPS aborts if two threads use the device.
        """
        if self._writing and self._writing.done():
            self.wait()
        due = time.monotonic() - self._last >= self._every
        if due or keep:
            self._unsaved = snapshot()
        if due:
            self._start()

    def _start(self) -> None:
        self.wait()
        if snapshot := self._unsaved:
            self._writing = self._thread.submit(save, self._file, snapshot)
            self._unsaved, self._last = None, time.monotonic()

    def wait(self) -> None:
        """Raises what the last write raised, such as a full disk."""
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def close(self, finished: bool) -> None:
        """A finished training's state is removed, and an unfinished one's is saved."""
        with self._thread:
            if not finished:
                self._start()
            self.wait()
        if finished:
            self._file.unlink(missing_ok=True)
