"""Ctrl-C and SIGTERM as one KeyboardInterrupt, with time to tidy up after it."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# `mlflow run` follows SIGINT with SIGTERM, which must not cut the saving short.
_GRACE_SECONDS = 5


@contextmanager
def handled() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    last = -float("inf")

    def interrupt(*_: object) -> None:
        nonlocal last
        if time.monotonic() - last > _GRACE_SECONDS:
            last = time.monotonic()
            raise KeyboardInterrupt

    before = {
        number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
