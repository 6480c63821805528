"""Ctrl-C and SIGTERM as one KeyboardInterrupt, with time to tidy up after it."""

import signal
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

# `mlflow run` follows SIGINT with SIGTERM, which must not cut the saving short.
_GRACE_SECONDS = 5

# An interrupt in the middle of a query leaves its cursor holding SQLite's lock, so that the tidying
# up cannot write. It waits for the query's end, though not for a database that hangs.
_QUERIES = ("sqlalchemy.", "optuna.storages.", "mlflow.store.tracking.sqlalchemy_store")
_QUERY_SECONDS = 2


def _in_a_query(frame: FrameType | None) -> bool:
    modules = (each.f_globals.get("__name__", "") for each, _ in traceback.walk_stack(frame))
    return any(module.startswith(_QUERIES) for module in modules)


@contextmanager
def handled() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    last, asked = -float("inf"), None

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal last, asked
        now = time.monotonic()
        if now - last <= _GRACE_SECONDS:
            return
        asked = asked or now
        if _in_a_query(frame) and now - asked < _QUERY_SECONDS:
            threading.Timer(0.005, signal.raise_signal, [number]).start()
            return
        last, asked = now, None
        raise KeyboardInterrupt

    before = {
        number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
