"""The registry's record of promotions, and the lock under which an alias moves."""

import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from mlflow.exceptions import MlflowException

from transferlab.migrations import records
from transferlab.runtime.errors import TransferlabError
from transferlab.text.console import redact, say_once
from transferlab.tracking.run_logging import escaped
from transferlab.tracking.store import Store

# A lock is held for a few calls. One that is older was left by a process that died.
_STALE_SECONDS = 60
_HEADING = "### Promotions, the latest first"
_LONGEST_DESCRIPTION = 5000  # What the registry's tables hold.
_CUT = "- The tags of each version hold the earlier entries."


@contextmanager
def locked(store: Store, name: str) -> Iterator[None]:
    """Exclude every other `promote` of this model, on any machine.

    The registry has no locks, but it lets only one caller create a model of a given name.
    """
    lock, holder, since = f"{name}__being_promoted", None, time.monotonic()
    with store.reachable():
        while not store.claim(lock):
            say_once(f"Waiting for another `promote` of {name} to end.")
            with suppress(MlflowException):  # It has just been released.
                made = store.client.get_registered_model(lock).creation_timestamp
                if made != holder:
                    holder, since = made, time.monotonic()
                elif time.monotonic() - since > _STALE_SECONDS:
                    store.client.delete_registered_model(lock)
            if time.monotonic() - since > 2 * _STALE_SECONDS:
                raise TransferlabError(
                    f"A `promote` that died has left the registered model {lock}. Delete it."
                )
            time.sleep(0.2)
    try:
        yield
    finally:
        with store.reachable():
            store.client.delete_registered_model(lock)


def record(
    store: Store, name: str, version: int, entry: Mapping[str, Any], about: str = ""
) -> None:
    """Add an entry to a version's history: whole in a tag, and in words on the version's page.

    `about` opens a page that has no description yet.
    """
    with store.reachable():
        client, number = store.client, str(version)
        found = client.get_model_version(name, number)
        tags = {"verdict": entry["verdict"], "explanation": entry["explanation"]}
        earlier = [key for key in found.tags if key.startswith(_key(store, "promotion_"))]
        if old := records.promotion(found.tags):
            tags["promotion_000"] = json.dumps(old, ensure_ascii=False)
        place = 1 + max((int(key.rpartition("_")[2]) for key in earlier), default=0)
        tags[f"promotion_{place:03}"] = json.dumps(entry, ensure_ascii=False)
        for key, value in tags.items():
            client.set_model_version_tag(name, number, _key(store, key), redact(value))
        if old:
            client.delete_model_version_tag(name, number, records.PROMOTION_MARK)
        page = _with_entry(found.description or escaped(about), entry, entry["explanation"])
        client.update_model_version(name, number, page)


def summarise(store: Store, name: str, entry: Mapping[str, Any], text: str) -> None:
    """Add a line to the history on the registered model's own page."""
    with store.reachable():
        before = store.client.get_registered_model(name).description or ""
        store.client.update_registered_model(name, _with_entry(before, entry, text))


def _key(store: Store, name: str) -> str:
    # Unity Catalog, which Databricks uses by default, takes no dots in a tag's key.
    return f"transferlab{'_' if store.uri.startswith('databricks') else '.'}{name}"


def _with_entry(description: str, entry: Mapping[str, Any], text: str) -> str:
    """Whatever else people have written in the description stays."""
    above, _, below = description.partition(_HEADING)
    words = escaped(" ".join(text.split()))[: _LONGEST_DESCRIPTION // 3]
    lines = [
        f"- **{entry['time']}, {escaped(entry['user'])}:** {words}",
        *below.strip().splitlines(),
    ]

    def page() -> str:
        return "\n\n".join(filter(None, [above.strip(), _HEADING, "\n".join(lines)]))

    while len(page()) > _LONGEST_DESCRIPTION:
        ours = [line for line in lines if re.match(r"- \*\*\d{4}-", line)]
        if not ours:
            return description
        lines = [_CUT if line == ours[-1] else line for line in lines if line != _CUT]
    return page()
