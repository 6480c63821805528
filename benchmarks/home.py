"""Running a command with a store and caches of its own, and measuring its time and memory."""

import io
import json
import math
import os
import runpy
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil
from mlflow import MlflowClient

from transferlab.cli.main import cli

ROOT = Path(__file__).resolve().parents[1]
SCRIPTS = ROOT / "benchmarks" / "scripts"


@dataclass(frozen=True)
class Measured:
    seconds: float
    # Resident memory that no file backs, in the largest process: a sum would count forks twice.
    peak_gb: float
    output: str
    cpu_seconds: float = 0

    @property
    def last_line(self) -> str:
        return self.output.splitlines()[-1]

    @property
    def printed(self) -> dict[str, Any]:
        return json.loads(self.last_line)


def command_line(*arguments: Any, **options: Any) -> list[str]:
    flags = (word for k, v in options.items() for word in (f"--{k.replace('_', '-')}", v))
    return [str(word) for word in (*arguments, *flags)]


def kill(process: psutil.Popen) -> None:
    for each in (*process.children(recursive=True), process):
        with suppress(psutil.NoSuchProcess):
            each.kill()


class Home:
    """A working folder. Its first command meets cold caches and no store."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.deadline = folder, math.inf
        usual = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
        self.environment = {
            "HF_HOME": str(usual / "huggingface"),  # Only the hub's downloads are shared.
            **os.environ,
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "XDG_CACHE_HOME": str(folder / "cache"),
            "XDG_DATA_HOME": str(folder / "data"),
            "TORCHINDUCTOR_CACHE_DIR": str(folder / "compiled"),
            "MLFLOW_TRACKING_URI": f"sqlite:///{folder}/mlflow.db",
        }

    def product(self, *arguments: Any, **options: Any) -> Measured:
        return self.process(sys.executable, "-m", "transferlab", *arguments, "--json", **options)

    def script(self, name: str, *arguments: Any, **options: Any) -> Measured:
        return self.process(sys.executable, SCRIPTS / name, *arguments, **options)

    def start(self, words: list[str], out: Any, err: Any) -> psutil.Popen:
        return psutil.Popen(words, cwd=self.folder, env=self.environment, stdout=out, stderr=err)

    def process(self, *arguments: Any, **options: Any) -> Measured:
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
            began, used, peak = time.monotonic(), sum(os.times()[2:4]), 0
            process = self.start(command_line(*arguments, **options), out, err)
            while process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    family = [each.memory_info() for each in (process, *process.children(True))]
                    peak = max(peak, *(each.rss - getattr(each, "shared", 0) for each in family))
                if time.monotonic() > self.deadline:
                    kill(process)
                    raise TimeoutError(f"It was stopped after {time.monotonic() - began:.0f} s.")
                time.sleep(0.1)
            seconds = time.monotonic() - began
            out.seek(0)
            err.seek(0)
            if process.returncode:
                said = (out.read()[-1500:] + err.read()[-1500:]).strip()
                raise RuntimeError(f"It ended with status {process.returncode}:\n{said}")
            return Measured(seconds, peak / 1e9, out.read(), sum(os.times()[2:4]) - used)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """For calls in this process."""
        with chdir(self.folder), patch.dict(os.environ, self.environment):
            yield

    @property
    def client(self) -> MlflowClient:
        return MlflowClient(self.environment["MLFLOW_TRACKING_URI"])

    def outcome(self) -> dict[str, Any]:
        """Of the last training that was given `save_dir="out"`."""
        return json.loads((self.folder / "out/outcome.json").read_text())


class HomeInProcess(Home):
    """For trying a part quickly, since most of a tiny command's time goes to imports."""

    def product(self, *arguments: Any, **options: Any) -> Measured:
        words = command_line(*arguments, "--json", **options)
        return self._call(cli.main, words, standalone_mode=False)

    def script(self, name: str, *arguments: Any, **options: Any) -> Measured:
        with patch.object(sys, "argv", command_line(name, *arguments, **options)):
            return self._call(runpy.run_path, str(SCRIPTS / name), run_name="__main__")

    def _call(self, function: Any, *arguments: Any, **options: Any) -> Measured:
        began = time.monotonic()
        with self.entered(), redirect_stdout(io.StringIO()) as out:
            function(*arguments, **options)
        return Measured(time.monotonic() - began, math.nan, out.getvalue())
