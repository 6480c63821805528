"""Records for the tracking store, kept on disk until it has them."""

import json
import sqlite3
import threading
from pathlib import Path
from typing import Any, NamedTuple

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS records (number INTEGER PRIMARY KEY AUTOINCREMENT, run, action, body);
CREATE TABLE IF NOT EXISTS runs (key PRIMARY KEY, id, open DEFAULT 1, epoch DEFAULT 0);
"""


class Message(NamedTuple):
    number: int
    run: str  # A run's key: a child has one before the store has given it an id.
    action: str
    body: dict[str, Any]


class Outbox:
    """A queue in a SQLite file, which survives the death of its process."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = threading.Lock()
        self._database = sqlite3.connect(folder / "outbox.db", check_same_thread=False)
        self._database.executescript(_SCHEMA)

    def _execute(self, query: str, *values: object) -> list[Any]:
        with self._lock, self._database as database:
            return database.execute(query, values).fetchall()

    def add(self, run: str, action: str, body: dict[str, Any], epoch: int | None = None) -> None:
        """Queue a record. One for an epoch that this run has already queued is dropped."""
        with self._lock, self._database as database:
            database.execute("INSERT OR IGNORE INTO runs (key) VALUES (?)", (run,))
            if epoch is not None:
                newer = "UPDATE runs SET epoch = ? WHERE key = ? AND epoch < ?"
                if not database.execute(newer, (epoch, run, epoch)).rowcount:
                    return
            if action == "status":
                running = body["status"] == "RUNNING"
                database.execute("UPDATE runs SET open = ? WHERE key = ?", (running, run))
            database.execute(
                "INSERT INTO records (run, action, body) VALUES (?, ?, ?)",
                (run, action, json.dumps(body)),
            )

    def pending(self, after: int = 0, most: int = 500) -> list[Message]:
        query = "SELECT * FROM records WHERE number > ? ORDER BY 1 LIMIT ?"
        rows = self._execute(query, after, most)
        return [
            Message(number, run, action, json.loads(body)) for number, run, action, body in rows
        ]

    def remove(self, records: list[Message]) -> None:
        with self._lock, self._database as database:
            database.executemany("DELETE FROM records WHERE number = ?", [r[:1] for r in records])

    def set_id(self, run: str, run_id: str) -> None:
        upsert = "INSERT INTO runs VALUES (?, ?, 0, 0) ON CONFLICT (key) DO UPDATE SET id = ?"
        self._execute(upsert, run, run_id, run_id)

    def id_of(self, run: str) -> str | None:
        rows = self._execute("SELECT id FROM runs WHERE key = ?", run)
        return rows[0][0] if rows else None

    def open_runs(self) -> list[str]:
        """Children before their parents."""
        rows = self._execute("SELECT key FROM runs WHERE open ORDER BY rowid DESC")
        return [key for (key,) in rows]

    def close(self) -> None:
        with self._lock:
            self._database.close()
