"""Running under `mlflow run`, which starts its child in the project folder or a temporary clone."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil

from transferlab.cli.main import INTERRUPTED, main
from transferlab.host.paths import NO_CALLER
from transferlab.host.process import OWN_GROUP, wait_until_gone


def _launcher() -> psutil.Process:
    """The nearest ancestor that is not a shell or wrapper around this very script."""
    for process in psutil.Process().parents():
        if "src/run.py" not in " ".join(process.cmdline()).replace("\\", "/"):
            return process
    raise psutil.NoSuchProcess(os.getppid())


def _stop_when_gone(launcher: psutil.Process, gone: threading.Event) -> None:
    # SIGTERM ends `mlflow run` itself without a word to its child.
    wait_until_gone(launcher)
    gone.set()
    signal.raise_signal(signal.SIGTERM)


def _keep_killed(run_id: str) -> None:
    script = Path(__file__).parents[1] / "tracking" / "keep_killed.py"
    helper = subprocess.Popen(
        [sys.executable, "-P", script, run_id],
        env={"MLFLOW_DISABLE_TELEMETRY": "true"} | dict(os.environ),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        **OWN_GROUP,
    )
    assert helper.stdout
    helper.stdout.readline()


def launched() -> None:
    """The command line, in the folder that `mlflow run` was called from."""
    run_id, gone = os.environ.get("MLFLOW_RUN_ID"), threading.Event()
    if run_id:
        try:
            launcher = _launcher()
            os.chdir(launcher.cwd())
        except (psutil.Error, OSError):
            os.environ[NO_CALLER] = "1"
        else:
            threading.Thread(target=_stop_when_gone, args=(launcher, gone), daemon=True).start()
    # Between the command's own handling and the exit, the launcher's SIGTERM means nothing.
    signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        main()
    except SystemExit as end:
        if end.code == INTERRUPTED and run_id and not gone.is_set():
            _keep_killed(run_id)
        raise
