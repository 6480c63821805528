"""Which images `evaluate` and `compare` score."""

import json
from collections.abc import Sequence
from dataclasses import replace

from transferlab.config import parse
from transferlab.data import audit, fingerprints, groups, hints, recognition, targets
from transferlab.data.check_result import note
from transferlab.data.dataset import Mark
from transferlab.data.inventory import Inventory, take_inventory
from transferlab.data.options import DataOptions
from transferlab.data.recognition import FairImages
from transferlab.migrations import splits
from transferlab.runs import earlier_splits
from transferlab.runtime.errors import InputError
from transferlab.runtime.model_config import ModelConfig
from transferlab.text.console import abbreviate, count
from transferlab.tracking.store import Store


def new_images(data: DataOptions, models: Sequence[ModelConfig], split: str | None) -> FairImages:
    """Those in `data` that none of these models has learnt."""
    classes = list(dict.fromkeys(name for config in models for name in config.task.outputs))
    found = _inventory(data, models)
    if not found.groups and data.group_pattern != "none":
        found = _with_models_groups(found, models)
    selection = recognition.select(found, models, split)
    met = {name for item in selection.items for name in targets.names_of(found.kind, item.label)}
    if strangers := sorted(met - set(classes)):
        noun = targets.NOUNS[models[0].task.name]
        raise InputError(
            f"The model does not know {noun} {abbreviate([*map(repr, strangers)], 20)}. "
            f"It knows {abbreviate(classes, 20)}."
        )
    learnt = [p for config in models for m in config.trained_on if (p := Mark.parse(m).fingerprint)]
    if alike := sum(fingerprints.crowded([item.fingerprint for item in selection.items], learnt)):
        hint = hints.Hint(
            f"{count(alike, 'image')} look much like the training images, and count as new. Among "
            "such look-alikes, a training image that was compressed or resized can pass for new."
        )
        found.notes.append(hint)
    hints.say(found.notes, found.root)
    return selection


def _with_models_groups(found: Inventory, models: Sequence[ModelConfig]) -> Inventory:
    """Grouped by the first of the models' patterns that fits any of the names."""
    names = [item.name for item in found.items]
    for naming in (config.naming for config in models if config.naming):
        if any(named := groups.by_naming(naming, names)):
            found = found.grouped(named)
            found.notes.append(
                f"The groups are from the model's --group-pattern {naming['pattern']}. "
                "If it does not apply here, give --group-pattern none."
            )
            break
    if any(Mark.parse(mark).group for config in models for mark in config.trained_on):
        lacking = [item.name for item in found.items if not item.own_group]
        text = "Without --group-pattern or a group column, these may be of groups that were learnt"
        found.notes.extend(note(text, lacking))
    return found


def with_logged_groups(store: Store, reference: str, config: ModelConfig) -> ModelConfig:
    """With the groups and the pattern of its run, which earlier format versions did not keep."""
    run = None if config.naming else store.source_run(reference)
    if not run or not (then := earlier_splits.of_run(store, run)):
        return config
    return splits.with_groups(config, then, run.data.params.get("config.group_pattern"))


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
) -> tuple[DataOptions, FairImages]:
    """The data options of the model's own run, and one of its splits, which must be unchanged."""
    data, run = logged_options(store, reference, given), store.source_run(reference)
    assert run
    if split == "all":
        return data, new_images(data, [config], split)
    if not config.seen.get(split):
        raise InputError(f"This model has no {split} split. Give --data-root, or another --split.")
    then = earlier_splits.of_run(store, run)
    dataset = then and splits.as_it_was(then, data)
    now = dataset.splits.get(split, []) if dataset else _inventory(data, [config]).items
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
    if then and data.split_from:  # Its groups may have come from that run alone.
        logged_groups = {item.hash: item.group for item in then.items}
        own = [
            item if item.own_group else replace(item, group=logged_groups[item.hash])
            for item in own
        ]
    return data, FairImages(split, own)


def _inventory(data: DataOptions, models: Sequence[ModelConfig]) -> Inventory:
    """Read as the models' kind of target. Grades are read as classes, as a model has its order."""
    kinds = list(dict.fromkeys(config.task.name for config in models))
    readings = {
        "classification" if k in targets.NAMED else k for k in {*kinds, data.kind} - {"auto"}
    }
    if len(readings) > 1 and len(kinds) > 1:
        raise InputError(f"Models for {' and '.join(kinds)} cannot be scored on the same labels.")
    if len(readings) > 1:
        option = "--grades" if data.grades else f"--task {data.task}"
        raise InputError(f"The model is for {kinds[0]}, so leave out {option}.")
    outputs = [name for config in models for name in config.task.outputs]
    found = take_inventory(data.read_as(readings.pop()), outputs)
    if problems := audit.unreadable_problems(found, data):
        raise InputError(problems[0])
    return found
