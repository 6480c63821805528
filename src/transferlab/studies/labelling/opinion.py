"""What `review` and `select` share: a probe on the labelled images, and a manifest to edit."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from transferlab.config import ProbeOptions
from transferlab.data import audit
from transferlab.data.dataset import Dataset, Item, in_order
from transferlab.data.files import as_text
from transferlab.data.inventory import take_inventory
from transferlab.data.options import DataOptions
from transferlab.evaluation.predictions import Predictions
from transferlab.host.paths import results_folder, user_path
from transferlab.reports import tables
from transferlab.runs.planner import Planner, resolve_probe
from transferlab.runtime.devices import Hardware
from transferlab.runtime.errors import InputError
from transferlab.runtime.predictor import Predictor
from transferlab.studies import probing
from transferlab.studies.labelling.interface import BackboneOptions
from transferlab.text import console
from transferlab.training.probe.features import FeatureCache
from transferlab.training.probe.trainer import OUT_OF_FOLD, ProbeTrainer


@dataclass(frozen=True)
class Opinion:
    """A probe fitted on `items`, which are all the labelled images but the test split."""

    dataset: Dataset
    items: list[Item]
    out_of_fold: Predictions
    features: FeatureCache  # Scores other images with that probe.


def _labelled(data: DataOptions, weights: str) -> Dataset:
    """The splits that `probe` would use; or none, while a class is too small to split."""
    found = take_inventory(data)
    sizes = Counter(label for label, _ in {(i.label, i.group or i.hash) for i in found.items})
    if (
        len(sizes) < 2
        or min(sizes.values()) > 2
        or {i.split for i in found.items} & {"val", "test"}
    ):
        return probing.load(data, [weights])
    if problems := audit.unreadable_problems(found, data):
        raise InputError(problems[0])
    items = in_order([replace(item, split="train") for item in found.items])
    return Dataset(found.root, tuple(sorted(sizes)), {"train": items}, [])


def fit(data: DataOptions, options: BackboneOptions) -> Opinion:
    chosen = ProbeOptions(**options.model_dump(include=set(BackboneOptions.model_fields)))
    settings = resolve_probe(chosen, options.model_name)
    if data.duplicates == "auto":  # The manifest must lose no image, and a copy may be mislabelled.
        data = data.model_copy(update={"duplicates": "keep"})
    dataset = _labelled(data, settings.weights)
    if dataset.inherited:
        console.say("These weights have learnt some of these labels, so they will agree with them.")
    console.say(probing.describe(settings))
    planner = Planner(dataset, data)
    items = [*dataset.splits["train"], *dataset.splits.get("val", [])]
    if len({item.group or item.hash for item in items}) < 2:
        raise InputError("All these images are of one group, so none can be held out.")
    job = planner.probe_job(settings, {"train": items})
    trainer = ProbeTrainer(job)
    next(trainer.epochs())
    hardware = Hardware.choose(settings.device, settings.precision)
    predictor = Predictor(job.model_config, trainer.best_weights, hardware)
    return Opinion(dataset, items, trainer.result().scores[OUT_OF_FOLD], FeatureCache(predictor))


def new_files(save_dir: Path | None, usual: str, data: DataOptions) -> tuple[Path, Path]:
    """Names for the page and the manifest. An earlier manifest may hold work, so it stays."""
    folder = results_folder(save_dir or user_path(usual), data.data_root)
    endings = (f"-{number}" if number > 1 else "" for number in count(1))
    pairs = ((folder / f"report{end}.html", folder / f"labels{end}.csv") for end in endings)
    return next(pair for pair in pairs if not any(file.exists() for file in pair))


def write_manifest(
    file: Path,
    dataset: Dataset,
    first: Iterable[tuple[Item, Sequence[object]]],
    columns: Sequence[str],
) -> None:
    """The whole data set, below the rows to work on, which have further columns."""
    notes = dict(first)
    everything = [item for items in dataset.splits.values() for item in items]
    items = [*notes, *(item for item in everything if item not in notes)]
    # Written down, the splits stay as they are when labels change.
    fields = {"split": "split"} if len(dataset.splits) > 1 else {}
    if any(item.own_group for item in items):
        fields["group"] = "own_group"
    rows = [
        [as_text(str(item.path)), item.label, *notes.get(item, [""] * len(columns))]
        + [getattr(item, name) for name in fields.values()]
        for item in items
    ]
    # Excel reads UTF-8 only after a byte order mark, which other programs would rather not have.
    plain = all(str(cell).isascii() for row in rows for cell in row)
    tables.write(
        file, ["path", "label", *columns, *fields], rows, "utf-8" if plain else "utf-8-sig"
    )
