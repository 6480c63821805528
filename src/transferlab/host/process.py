"""The state of the whole process: put back after a library call, tuned only in our own programs."""

import ctypes
import logging
import os
import platform
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import psutil

# Arguments of Popen for a child that the terminal's Ctrl-C does not reach.
OWN_GROUP: dict[str, Any] = {
    "start_new_session": True,
    "creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # Windows' form of it.
}
_MLFLOW_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",  # MLflow reads this as it is imported.
    # MLflow's own retries hold a call for a minute. The outbox does the retrying here.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    # MLflow prints links on standard output, which is for results.
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


@contextmanager
def borrowed() -> Iterator[None]:
    """Gives MLflow our defaults, and then leaves the environment and torch's seed as they were."""
    before, logger = dict(os.environ), logging.getLogger("mlflow")
    level = logger.level or before.get("MLFLOW_LOGGING_LEVEL", "INFO").upper()
    os.environ.update(_MLFLOW_DEFAULTS | before)
    logger.setLevel(os.environ["MLFLOW_LOGGING_LEVEL"].upper())  # It may be imported already.

    def is_not_raised(record: logging.LogRecord) -> bool:
        """MLflow logs each database error with its tracebacks, and then raises it for us to say."""
        return not record.exc_info or logger.isEnabledFor(logging.DEBUG)

    database = logging.getLogger("mlflow.store.db.utils")
    database.addFilter(is_not_raised)
    try:
        with _random_state():
            yield
    finally:
        logger.setLevel(level)
        database.removeFilter(is_not_raised)
        for name in os.environ.keys() - before:
            del os.environ[name]
        # The run that `mlflow run` made is used once, so its variable stays away.
        os.environ.update({name: value for name, value in before.items() if name in os.environ})


@contextmanager
def _random_state() -> Iterator[None]:
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
            stack.enter_context(torch.random.fork_rng(gpus))
            stack.callback(torch.manual_seed, torch.initial_seed())  # For devices not yet in use.
        else:
            stack.callback(lambda: "torch.random" in sys.modules and sys.modules["torch"].seed())
        yield


def wait_until_gone(other: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        while other.is_running() and other.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.3)


def keep_freed_memory() -> None:
    """Stop glibc from unmapping each large tensor, only to fault its pages in again.

    It cannot be undone, so only the command line and worker processes call it.
    """
    if platform.libc_ver()[0] == "glibc":
        m_trim_threshold, m_mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(m_mmap_max, 0)
        libc.mallopt(m_trim_threshold, 2**31 - 1)
