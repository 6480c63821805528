"""Timing a whole process, and watching its memory."""

import json
import os
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

PRODUCT = [sys.executable, "-m", "transferlab"]


@dataclass(frozen=True)
class Measured:
    seconds: float
    # Resident memory that no file backs, in the largest process: a sum would count forks twice.
    peak_gb: float
    printed: dict[str, Any]  # Empty unless the last line is JSON.
    last_line: str


def environment(folder: Path) -> dict[str, str]:
    """With the caches and the store in `folder`. Only the hub's download is shared."""
    usual = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    return {
        "HF_HOME": str(usual / "huggingface"),
        **os.environ,
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "XDG_CACHE_HOME": str(folder / "cache"),
        "XDG_DATA_HOME": str(folder / "data"),
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "compiled"),
        "MLFLOW_TRACKING_URI": f"sqlite:///{folder}/mlflow.db",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }


def measure(words: list[Any], folder: Path, timeout: float = float("inf")) -> Measured:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        began, peak = time.perf_counter(), 0
        process = psutil.Popen(
            [*map(str, words)], cwd=folder, env=environment(folder), stdout=out, stderr=err
        )
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [each.memory_info() for each in (process, *process.children(True))]
                peak = max(peak, *(each.rss - getattr(each, "shared", 0) for each in family))
            if time.perf_counter() - began > timeout:
                for each in (*process.children(recursive=True), process):
                    with suppress(psutil.NoSuchProcess):
                        each.kill()
                raise TimeoutError(f"It was stopped after {timeout:.0f} s.")
            time.sleep(0.1)
        seconds = time.perf_counter() - began
        out.seek(0)
        err.seek(0)
        if process.returncode:
            said = (out.read()[-1500:] + err.read()[-1500:]).strip()
            raise RuntimeError(f"It ended with status {process.returncode}:\n{said}")
        last = "".join(out.read().splitlines()[-1:])
        return Measured(seconds, peak / 1e9, json.loads(last) if last.startswith("{") else {}, last)


def markdown(header: list[str], rows: list[list[Any]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "".join(f"| {' | '.join(map(str, cells))} |\n" for cells in lines)


def table(header: list[str], rows: list[list[Any]]) -> None:
    print(markdown(header, rows), flush=True)
