"""Where things are kept, and writing files whole or not at all."""

import errno
import hashlib
import json
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from transferlab.runtime.errors import InputError

Location = str | os.PathLike[str]
# Set under `mlflow run` when the folder that it was called from cannot be found.
NO_CALLER = "TRANSFERLAB_NO_CALLER"


def cache_dir() -> Path:
    return platformdirs.user_cache_path("transferlab", ensure_exists=True)


def data_dir() -> Path:
    """For what cannot be made again: undelivered records and the state of unfinished runs."""
    return platformdirs.user_data_path("transferlab", ensure_exists=True)


def user_path(path: Location) -> Path:
    """The absolute form of a path that the user gave."""
    path = Path(path).expanduser()
    if not path.is_absolute() and os.environ.get(NO_CALLER):
        raise InputError(
            f"The folder that `mlflow run` was called from is unknown, so give {path} in full."
        )
    return Path(os.path.abspath(path))


def writable_folder(folder: Path) -> Path:
    """Make a folder for results, so that a bad one is found before the work and not after."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
    return folder


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which then takes `path`'s place. A crash or a full disk leaves the old."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_whole(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def is_disk_full(error: BaseException) -> bool:
    """Wrapped errors of databases and safetensors say so in words alone."""
    return (
        getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        or getattr(error, "sqlite_errorname", None) == "SQLITE_IOERR_SHMSIZE"
        or any(sign in str(error) for sign in ("disk is full", "No space left on device"))
    )


def digest(*parts: Any) -> str:
    """A stable name for JSON-like values, short enough for an MLflow dataset digest."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def results_folder(folder: Path, data_root: Path | None) -> Path:
    """A writable --save-dir whose figures and tables will not be read as data next time."""
    if data_root and folder.resolve().is_relative_to(data_root.resolve()):
        raise InputError(f"--save-dir {folder} is inside the data folder. Choose one outside it.")
    return writable_folder(folder)


def run_folder(folder: Path, data_root: Path | None = None) -> Path:
    """A run's --save-dir. It may replace another run's files, as MLflow keeps those too."""
    if (folder / "report.html").exists() and not (folder / "config.json").exists():
        raise InputError(
            f"{folder} holds another command's report.html. Choose another --save-dir."
        )
    return results_folder(folder, data_root)
