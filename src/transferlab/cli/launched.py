"""Starting under `mlflow run`, which runs its child in the project folder or a temporary clone."""

import os
import signal
import threading
import time
from contextlib import suppress

import psutil

from transferlab.paths import NO_CALLER


def _launcher() -> psutil.Process:
    """The nearest ancestor that is not a shell or wrapper around this very script."""
    for process in psutil.Process().parents():
        if "src/run.py" not in " ".join(process.cmdline()).replace("\\", "/"):
            return process
    raise psutil.NoSuchProcess(os.getppid())


def _stop_when_gone(launcher: psutil.Process) -> None:
    # SIGTERM ends `mlflow run` itself without a word to its child.
    with suppress(psutil.NoSuchProcess):
        while launcher.is_running() and launcher.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.3)
    signal.raise_signal(signal.SIGTERM)


def adopt_caller() -> None:
    """Move to the folder that `mlflow run` was called from, and stop when it does."""
    if "MLFLOW_RUN_ID" not in os.environ:
        return
    try:
        launcher = _launcher()
        os.chdir(launcher.cwd())
    except (psutil.Error, OSError):
        os.environ[NO_CALLER] = "1"
    else:
        threading.Thread(target=_stop_when_gone, args=(launcher,), daemon=True).start()
