"""Finding the split.csv of an earlier run. Only a run id makes this import MLflow."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from transferlab.data.dataset import Dataset
from transferlab.data.files import read_text
from transferlab.data.options import DataOptions
from transferlab.data.split_csv import LoggedSplit
from transferlab.migrations import splits
from transferlab.runtime.errors import InputError

if TYPE_CHECKING:
    from transferlab.tracking.store import Store, StoredRun

_SPLIT, _LEFT_OUT = "split.csv", "left_out.csv"


def of_run(store: "Store", run: "StoredRun") -> LoggedSplit | None:
    """The run's own, or that of the study that it is part of."""
    from transferlab.tracking.store import PARENT

    if store.has(run, _SPLIT):
        left_out = store.read(run, _LEFT_OUT) if store.has(run, _LEFT_OUT) else ""
        return LoggedSplit.parse(f"run {run.info.run_id}", store.read(run, _SPLIT), left_out)
    parent = PARENT in run.data.tags and store.find_run(run.data.tags[PARENT])
    return of_run(store, parent) if parent else None


def split_from(data: DataOptions) -> LoggedSplit | None:
    if (reference := data.split_from) is None:
        return None
    if not re.fullmatch(r"[0-9a-f]{8,32}|[a-z][a-z0-9+.-]+:/.*", reference):
        for file in (Path(reference), Path(reference, _SPLIT)):
            if file.is_file():
                return LoggedSplit.parse(str(file), read_text(file))
        raise InputError(
            f"--split-from {reference} is not a run, a split.csv or a folder with one."
        )
    from transferlab.tracking.store import Store

    store = Store()
    if found := of_run(store, store.source_run(reference) or store.run(reference)):
        return found
    raise InputError(f"--split-from {reference} logged no split.csv. Name a run that trained.")


def as_begun(data: DataOptions, run_ids: Iterable[str | None]) -> Dataset | None:
    """The data set of one of these runs, if an earlier version began it on these very files."""
    from transferlab.tracking.store import Store

    for run_id in filter(None, run_ids):
        store = Store()
        run = store.find_run(run_id)
        if not run or not store.has(run, "config.json") or not (logged := of_run(store, run)):
            continue
        if dataset := splits.as_begun(logged, json.loads(store.read(run, "config.json")), data):
            return dataset
    return None
