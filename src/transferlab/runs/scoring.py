"""Which images `evaluate` and `compare` score."""

import json
from collections.abc import Sequence

from transferlab import console
from transferlab.config import parse
from transferlab.console import abbreviate
from transferlab.data import audit, recognition
from transferlab.data.inventory import Inventory, take_inventory
from transferlab.data.options import DataOptions
from transferlab.data.recognition import Selection
from transferlab.runs import logged
from transferlab.runtime.errors import InputError
from transferlab.runtime.model_config import ModelConfig
from transferlab.tracking.store import Store


def new_images(data: DataOptions, models: Sequence[ModelConfig], split: str | None) -> Selection:
    """Those in `data` that none of these models, which share their classes, has learnt."""
    found = _inventory(data, models[0])
    selection, classes = recognition.select(found, models, split), models[0].classes
    if strangers := sorted({item.label for item in selection.items} - set(classes)):
        raise InputError(
            f"The model does not know class {abbreviate([repr(name) for name in strangers], 20)}. "
            f"It knows {abbreviate(list(classes), 20)}."
        )
    for note in found.notes:
        console.say(note)
    return selection


def logged_options(store: Store, reference: str, given: DataOptions) -> DataOptions:
    """The data options of the model's own run, but for those given now."""
    run = store.source_run(reference)
    if run is None or "config.data_root" not in run.data.params:
        raise InputError(f"{reference} does not say where its images are, so give --data-root.")
    params = json.loads(store.read(run, "config.json"))
    names = (DataOptions.model_fields.keys() - given.model_fields_set) & params.keys()
    return parse(DataOptions, given.given() | {name: store.moved(params[name]) for name in names})


def own_images(
    store: Store, reference: str, config: ModelConfig, given: DataOptions, split: str
) -> tuple[DataOptions, Selection]:
    """The data options of the model's own run, and one of its splits, which must be unchanged."""
    data, run = logged_options(store, reference, given), store.source_run(reference)
    assert run
    if split == "all":
        return data, new_images(data, [config], split)
    if not config.seen.get(split):
        raise InputError(f"This model has no {split} split. Give --data-root, or another --split.")
    then = logged.of_run(store, run)
    dataset = then and then.as_it_was(data)
    now = dataset.splits.get(split, []) if dataset else _inventory(data, config).items
    own = recognition.held_out(now, config, split)
    labels = {(item.hash, item.label) for item in (then.items if then else now)}
    if own:  # Of the files with one content, those that the run had.
        hashes = {item.hash for item in own}
        own = [item for item in own if (item.hash, item.label) in labels]
    if not own or {item.hash for item in own} != hashes:
        raise InputError(
            f"The {split} images in {data.data_root} or their labels have changed since training. "
            "To score them as they are now, give that folder as --data-root."
        )
    return data, Selection(split, own, {})


def _inventory(data: DataOptions, config: ModelConfig) -> Inventory:
    found = take_inventory(data, config.classes)
    if problems := audit.unreadable_problems(found, data):
        raise InputError(problems[0])
    return found
