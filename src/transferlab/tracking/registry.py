"""The model registry: a model's version under a name, and the aliases that point to versions."""

from mlflow.models import Model

from transferlab.runtime.errors import InputError
from transferlab.tracking import store_errors
from transferlab.tracking.store import MODEL_URI, Store


def logged_model(store: Store, reference: str) -> str:
    """The URI of the logged model behind a run id or a model URI. Unlike an alias, it stays put."""
    if reference.startswith("models:/"):
        with store.download(reference) as folder:
            if model_id := Model.load(str(folder)).model_id:
                return f"models:/{model_id}"
    run = store.source_run(reference)
    if run and MODEL_URI in run.data.tags:
        return str(run.data.tags[MODEL_URI])
    raise InputError(
        f"{reference} has no logged model in this store, so it cannot be registered. "
        "Name a finished probe, fine-tune, auto or sweep, by its run id or model URI."
    )


def version_of(store: Store, model_uri: str, name: str) -> int:
    """A logged model's version under this name. It is registered if it has none."""
    with store.reachable():
        return store.register(model_uri, name)


def holder(store: Store, name: str, alias: str) -> int | None:
    """The version that an alias points to."""
    version = None
    with store.reachable(), store_errors.ignoring("RESOURCE_DOES_NOT_EXIST"):
        version = store.client.get_registered_model(name).aliases.get(alias)
    return None if version is None else int(version)


def move(store: Store, name: str, alias: str, version: int) -> None:
    with store.reachable():
        store.client.set_registered_model_alias(name, alias, str(version))
