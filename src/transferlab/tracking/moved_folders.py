"""Keeping a local store whole when its folder has been renamed or copied.

MLflow stores the absolute path of every artifact folder, and has no call that changes one. With
the paths mended in its database, `mlflow ui` and `mlflow models serve` find the files too.
"""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from transferlab.host.paths import data_dir, digest, write_whole
from transferlab.runtime.errors import InputError
from transferlab.text import console

ARTIFACTS = "mlruns"
_MOVED_FROM = "transferlab.moved_from."
_EXPERIMENTS = ("experiments", "artifact_location")
_CONTENTS = [
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]


def work_folder(store: Path | str) -> Path:
    """Where this user's unfinished runs on a store, given by its file or URL, keep their state."""
    return data_dir() / "runs" / digest(store.resolve() if isinstance(store, Path) else store)


def _folders(database: sqlite3.Connection, table: str, column: str) -> Iterator[tuple[str, Path]]:
    """Each local location in a column, as it is stored and as a path."""
    for (stored,) in database.execute(f"SELECT DISTINCT {column} FROM {table}").fetchall():
        if stored and stored.startswith("file:"):
            yield stored, Path(url2pathname(urlparse(stored).path))
        elif stored and os.path.isabs(stored):
            yield stored, Path(stored)


def follow_move(file: Path) -> None:
    """Point the store at the artifacts beside it, if that is where they now are."""
    with closing(sqlite3.connect(file, timeout=60)) as database:
        try:
            roots = {folder.parent for _, folder in _folders(database, *_EXPERIMENTS)}
        except sqlite3.DatabaseError:  # It is no store, which MLflow will say.
            return
        for old in (root.parent for root in roots if root.name == ARTIFACTS):
            if old.resolve() == file.parent.resolve():
                continue
            try:
                with database:
                    moved = _repoint(database, old, file.parent)
            except sqlite3.DatabaseError as error:
                raise InputError(
                    f"{file} has moved from {old}, and its paths cannot be updated: {error}."
                ) from None
            if moved:
                console.say(f"This store has moved from {old}, so its paths now lead here.")
                if not (old / file.name).exists():
                    _adopt_unfinished(old / file.name, file)


def _repoint(database: sqlite3.Connection, old: Path, new: Path) -> bool:
    def under_old(place: tuple[str, str]) -> list[tuple[str, Path, Path]]:
        return [
            (stored, was, new / was.relative_to(old))
            for stored, was in _folders(database, *place)
            if was.is_relative_to(old / ARTIFACTS)
        ]

    # Otherwise the artifacts are elsewhere on purpose, or only the database was copied.
    came_along = any(now.exists() for *_, now in under_old(_CONTENTS[0]))
    if old.exists() and not came_along:
        return False
    places = [_EXPERIMENTS, *_CONTENTS] if came_along else [_EXPERIMENTS]
    for table, column in places:
        changes = [
            (now.as_uri() if stored.startswith("file:") else str(now), stored)
            for stored, was, now in under_old((table, column))
            if (table, column) == _EXPERIMENTS or now.exists() or not was.exists()
        ]
        database.executemany(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", changes)
    database.execute(
        "REPLACE INTO experiment_tags (key, value, experiment_id) "
        "SELECT ?, ?, min(experiment_id) FROM experiments",
        (f"{_MOVED_FROM}{digest(old)[:8]}", str(old)),
    )
    return True


def present_path(file: Path, path: str) -> str:
    """Where something is now that is gone from one of the store's former folders."""
    with closing(sqlite3.connect(file, timeout=60)) as database:
        query = "SELECT value FROM experiment_tags WHERE key LIKE ?"
        for (old,) in database.execute(query, (f"{_MOVED_FROM}%",)).fetchall():
            if Path(path).is_relative_to(old) and not os.path.exists(path):
                return str(file.parent / Path(path).relative_to(old))
    return path


def _adopt_unfinished(old: Path, new: Path) -> None:
    """Bring along the state of unfinished runs, with the paths that they were started with."""
    work_folder(new).mkdir(mode=0o700, parents=True, exist_ok=True)
    for request in list(work_folder(old).glob("*/request.json")):
        text = request.read_text("utf-8")
        for before, after in {
            (f"{old.parent}{os.sep}", f"{new.parent}{os.sep}"),
            (f"{old.parent.as_posix()}/", f"{new.parent.as_posix()}/"),
        }:
            text = text.replace(json.dumps(before)[1:-1], json.dumps(after)[1:-1])
        write_whole(request, text)
        request.parent.rename(work_folder(new) / request.parent.name)
