"""The few calls about a run that go straight to the store, and not through its outbox."""

import platform
import re
import sys
from contextlib import suppress
from importlib.metadata import version

import mlflow

from transferlab.runtime.errors import TransferlabError
from transferlab.tracking.store import Store


def check_writable(store: Store, run_id: str) -> None:
    """Write a first artifact, so that no work begins whose results have nowhere to go."""
    versions = {name: version(name) for name in ("torch", "timm", "mlflow")}
    with store.reachable(f"Cannot write artifacts to {store.run(run_id).info.artifact_uri}"):
        store.client.log_dict(
            run_id, versions | {"python": platform.python_version()}, "versions.json"
        )


def end(store: Store, run_id: str, status: str) -> None:
    """End a run while another error is on its way to the user, which this must not hide."""
    with suppress(TransferlabError), store.reachable():
        store.client.set_terminated(run_id, status)


def has_random_name(store: Store, run_id: str) -> bool:
    """Whether MLflow drew the run's name, as it does without --run-name."""
    words = vars(sys.modules.get("mlflow.utils.name_utils", mlflow))
    drawn = re.fullmatch(r"(\w+)-(\w+)-\d+", store.run(run_id).info.run_name or "")
    return bool(
        drawn
        and drawn[1] in words.get("_GENERATOR_PREDICATES", ())
        and drawn[2] in words.get("_GENERATOR_NOUNS", ())
    )
