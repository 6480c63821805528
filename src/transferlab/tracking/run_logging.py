"""Logging to a run. Every call only writes to the outbox, so none waits for a server."""

import getpass
import json
import re
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from transferlab.data.files import as_text
from transferlab.text.console import redact
from transferlab.tracking.outbox import Outbox
from transferlab.tracking.store import KIND

DESCRIPTION = "mlflow.note.content"
ROLE = "transferlab.role"


def _now() -> int:
    return int(time.time() * 1000)


def _text(value: Any) -> str:
    return as_text(redact(str(value)))


def _texts(values: Mapping[str, Any] | None, prefix: str = "") -> dict[str, str]:
    return {prefix + name: _text(value) for name, value in (values or {}).items()}


def escaped(text: str) -> str:
    """Markdown in which nothing is markup, but for the quotes around one of our commands."""
    pieces = re.split(r"(`transferlab [\w /:@.-]+`)", redact(text))
    pieces[::2] = [re.sub(r"([\\`*_\[\]<>#|~&$])", r"\\\1", piece) for piece in pieces[::2]]
    return "".join(pieces)


def markdown(text: str, links: Mapping[str, str]) -> str:
    """A run's description: the links, the opening sentences, and any details as a list."""
    opening, _, details = escaped(text).partition("\n\n")
    anchors = " · ".join(f"[{label}]({address})" for label, address in links.items())
    parts = [
        # The UI shows only the first few lines, and its fade takes the clicks from the third on.
        "  \n".join(filter(None, [anchors, opening.replace("\n", " ")])),
        re.sub(r"(?m)^( *)(?=\S)", r"\1- ", details),
    ]
    return "\n\n".join(filter(None, parts))


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under an id with no name.
        return "unknown"


def own_tags(kind: str) -> dict[str, str]:
    return {KIND: kind, "mlflow.user": user_name(), "mlflow.source.name": "transferlab"}


class Run:
    """A run to log to, which the store may not have created yet."""

    def __init__(self, outbox: Outbox, key: str, save_dir: Path | None = None) -> None:
        self._outbox, self.key, self._save_dir = outbox, key, save_dir
        # MLflow lets no param change, so a resumed run keeps a path that has moved since.
        self.earlier_params: set[str] = set()

    @property
    def id(self) -> str | None:
        """None until the store has created the run."""
        return self._outbox.id_of(self.key)

    def child(self, name: str, kind: str, tags: Mapping[str, Any]) -> "Run":
        key = uuid.uuid4().hex
        body = {
            "name": _text(name)[:250],
            "parent": self.key,
            "tags": own_tags(kind) | _texts(tags),
        }
        self._outbox.add(key, "create", body | {"time": _now()})
        return Run(self._outbox, key)

    def relative(self, run_id: str) -> "Run":
        """Another run that the store has already, such as a child from an earlier command."""
        self._outbox.set_id(run_id, run_id)
        return Run(self._outbox, run_id)

    def log(
        self,
        metrics: Mapping[str, float] | None = None,
        tags: Mapping[str, Any] | None = None,
        config: Mapping[str, Any] | None = None,
        epoch: int | None = None,
    ) -> None:
        params = _texts(config, "config.")
        body = {
            "metrics": dict(metrics or {}),
            "tags": _texts(tags),
            "params": {k: v for k, v in params.items() if k not in self.earlier_params},
            "step": epoch or 0,
            "time": _now(),
        }
        self._outbox.add(self.key, "log", body, epoch)

    def describe(self, text: str, links: Mapping[str, str] | None = None) -> None:
        self.log(tags={DESCRIPTION: markdown(text, links or {})})

    def mark(self, name: str, roles: Sequence[str]) -> None:
        """Show a run's roles in its study, such as winner, in front of its name and as a tag."""
        plain = re.sub(r"^\[[a-z, ]+\] ", "", name)
        shown = f"[{', '.join(roles)}] {plain}"[:250] if roles else plain
        self.log(tags={"mlflow.runName": shown, ROLE: ", ".join(roles)})

    def share_view(self, key: str, view: str) -> None:
        """Save a view of the table of runs, which the UI then opens by this key."""
        self._outbox.add(self.key, "view", {"key": key, "view": view, "harmless": True})

    def log_dataset(self, name: str, source: Path, digest: str, counts: Mapping[str, int]) -> None:
        dataset = {
            "name": _text(name)[:500],
            "digest": digest,
            "source_type": "local",
            "source": json.dumps({"uri": str(source)}),
            "profile": json.dumps(counts),
        }
        self._outbox.add(self.key, "input", {"dataset": dataset, "context": "training"})

    @contextmanager
    def _staged(self, action: str, saved_as: str, **body: Any) -> Iterator[Path]:
        folder = self._outbox.folder / f"staged-{uuid.uuid4().hex}"
        folder.mkdir()
        try:
            yield folder
            if self._save_dir:
                shutil.copytree(folder, self._save_dir / saved_as, dirs_exist_ok=True)
        except BaseException:
            shutil.rmtree(folder)
            raise
        self._outbox.add(self.key, action, {"folder": folder.name, **body})

    def artifacts(self) -> AbstractContextManager[Path]:
        """A context that gives a folder, whose files become artifacts as it ends."""
        return self._staged("artifacts", "")

    def model(
        self, name: str, register: str | None, trained_in: "Run", config: Mapping[str, Any]
    ) -> AbstractContextManager[Path]:
        """A context that gives a folder to save an MLflow model in. `config` adds to its params."""
        body = {"name": name, "register": register, "trained_in": trained_in.key}
        return self._staged("model", "model", **body, params=_texts(config, "config."))

    def discard(self, artifact: str, harmless: bool = False) -> None:
        """`harmless` means that it only takes up space, should the store refuse to delete it."""
        self._outbox.add(self.key, "discard", {"path": artifact, "harmless": harmless})
        if self._save_dir:
            (self._save_dir / artifact).unlink(missing_ok=True)

    def set_status(self, status: str) -> None:
        self._outbox.add(self.key, "status", {"status": status, "time": _now()})
