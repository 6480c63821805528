"""The images of runs and models that an earlier format version began."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from transferlab.config import as_params
from transferlab.data import cached_rows, files, fingerprints, groups
from transferlab.data.dataset import Dataset, Item, by_split, in_order, mark_of
from transferlab.data.inventory import Inventory, take_inventory
from transferlab.data.options import DataOptions
from transferlab.data.split_csv import LoggedSplit
from transferlab.runtime.errors import InputError
from transferlab.runtime.model_config import SHORT_HASH, ModelConfig
from transferlab.runtime.tasks.classification import Classification


def as_begun(logged: LoggedSplit, config: dict[str, Any], data: DataOptions) -> Dataset | None:
    """As `as_it_was`, if the run with this config.json had the same data options."""
    # Earlier versions stored the usual fractions as numbers, whether or not they were given.
    wanted = as_params(data) | {f"{name}_fraction": share for name, share in data.fractions.items()}
    del wanted["data_root"]
    if data.kind == "classification":  # They knew no other kind, and so no such option.
        del wanted["task"]
    same = wanted.items() <= (as_params(DataOptions()) | config).items()
    return as_it_was(logged, data) if same else None


def with_groups(config: ModelConfig, logged: LoggedSplit, pattern: str | None) -> ModelConfig:
    """A model with the groups and the pattern of its run, which it did not keep itself."""
    marks = {item.short_hash: mark_of(item) for item in logged.items}
    seen = {s: [marks.get(m[:SHORT_HASH], m) for m in each] for s, each in config.seen.items()}
    pattern, names = DataOptions(group_pattern=pattern).pattern, [i.name for i in logged.items]
    return replace(config, seen=seen, naming=groups.naming(pattern, names))


def as_it_was(logged: LoggedSplit, options: DataOptions) -> Dataset | None:
    """The data set of a run that an earlier format version began, if its files are unchanged.

    Those versions found other duplicates and accepted other layouts, so today's audit may
    split the same files differently.
    """
    if len(logged.items[0].fingerprint) > fingerprints.COARSE or not options.data_root:
        return None
    try:
        found = take_inventory(options.read_as("classification"), {i.label for i in logged.items})
    except InputError:
        root, located = options.data_root, _by_path(logged, options.data_root)
    else:
        root, located = found.root, _by_content(logged, found)
    if located is None:
        return None
    splits = by_split(in_order(located))
    task = Classification(tuple(sorted({item.label for item in located})))
    return Dataset(root, task, splits, logged.left_out, frozenset(splits))


def _by_content(logged: LoggedSplit, found: Inventory) -> list[Item] | None:
    now = defaultdict(list)
    for item in found.items:
        now[item.hash].append(item)
    met = len(found.items) + len(found.unreadable)
    if met != len(logged.items) + len(logged.left_out):
        return None
    for old in logged.items:
        if not any(new.split in (None, "train", old.split) for new in now[old.hash]):
            return None  # It is gone, or has moved to another held-out split.
    pairs = [
        (old, min(now[old.hash], key=lambda new: not new.name.endswith(old.name)))
        for old in logged.items
    ]
    labels = {(old.label, new.label) for old, new in pairs}
    before, after = map(set, zip(*labels, strict=True))
    if not len(labels) == len(before) == len(after):  # Classes were merged or divided.
        return None
    if any(new.own_group and not old.own_group for old, new in pairs):  # Groups were added.
        return None
    # The fingerprints stay coarse, so that the run is still known as an earlier version's.
    return [
        replace(old, path=new.path, fingerprint=new.fingerprint[: fingerprints.COARSE])
        for old, new in pairs
    ]


def _by_path(logged: LoggedSplit, root: Path) -> list[Item] | None:
    bases = [root if root.is_dir() else root.parent]
    for base in bases:  # Down through any wrapper folders.
        if (base / logged.items[0].path).is_file():
            located = [replace(item, path=base / item.path) for item in logged.items]
            same = (i.path.is_file() and cached_rows.file_hash(i.path) == i.hash for i in located)
            return located if all(same) else None
        if len(bases) < 100 and base.is_dir():
            bases += [child for child in files.visible(base) if child.is_dir()]
    return None
