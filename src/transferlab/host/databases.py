"""Creating a SQLite database safely, for MLflow and Optuna alike."""

from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from sqlalchemy.engine import URL, make_url

from transferlab.host.paths import data_dir, digest, user_path, writable_folder


def sqlite_file(url: str) -> Path | None:
    return user_path(make_url(url).database or "") if url.startswith("sqlite:///") else None


def sqlite_url(file: Path) -> str:
    """Left readable unless it needs escaping, which differs between versions of SQLAlchemy."""
    path = file.as_posix()
    if {"%", "?"}.isdisjoint(path):
        return f"sqlite:///{path}"
    return URL.create("sqlite", database=path).render_as_string()


def absolute_url(url: str) -> str:
    """A URL that means the same after a change of folder."""
    file = sqlite_file(url)
    return sqlite_url(file) + "".join(url.partition("?")[1:]) if file else url


def create_once(file: Path, create: Callable[[str], None]) -> None:
    """Build a missing database under a lock and another name, so that none sees half of it."""
    if file.exists():
        return
    writable_folder(file.parent)
    with FileLock(data_dir() / "locks" / digest(file.resolve())):
        if not file.exists():
            partial = file.with_name(f".{file.name}.partial")
            for leftover in (partial, Path(f"{partial}-journal")):
                leftover.unlink(missing_ok=True)
            create(sqlite_url(partial))
            partial.rename(file)
