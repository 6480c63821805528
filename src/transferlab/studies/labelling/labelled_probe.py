"""The probe on the labelled images whose opinion `review` and `select` ask."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from transferlab.data import audit, targets
from transferlab.data.dataset import Dataset, Item, in_order
from transferlab.data.inventory import Inventory, take_inventory
from transferlab.data.options import DataOptions
from transferlab.data.reading.manifests import Manifest
from transferlab.evaluation.predictions import Predictions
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
    manifests: Sequence[Manifest]  # The tables that it was read from.
    items: list[Item]
    out_of_fold: Predictions
    features: FeatureCache  # Scores other images with that probe.


def _is_too_small(found: Inventory) -> bool:
    """Whether a class, a grade or a label has too few images for three splits."""
    named = {(name, i.unit) for i in found.items for name in targets.names_of(found.kind, i.label)}
    sizes = Counter(name for name, _ in named)
    return len(sizes) > 1 and min(sizes.values()) < 3


def _labelled(found: Inventory, data: DataOptions, weights: str) -> Dataset:
    """The splits that `probe` would use; or none, while the set is too small to split."""
    if not _is_too_small(found) or {item.split for item in found.items} & {"val", "test"}:
        return probing.load(data, [weights])
    if problems := audit.unreadable_problems(found, data):
        raise InputError(problems[0])
    items = in_order([replace(item, split="train") for item in found.items])
    task = targets.task_of(found.kind, data, [item.label for item in items])
    return Dataset(found.root, task, {"train": items}, [])


def fit(data: DataOptions, options: BackboneOptions) -> Opinion:
    settings = resolve_probe(options, options.model_name)
    if data.duplicates == "auto":  # The manifest must lose no image, and a copy may be mislabelled.
        data = data.model_copy(update={"duplicates": "keep"})
    found = take_inventory(data)
    dataset = _labelled(found, data, settings.weights)
    if dataset.inherited:
        console.say("These weights have learnt some of these labels, so they will agree with them.")
    items = [*dataset.splits["train"], *dataset.splits.get("val", [])]
    if len({item.unit for item in items}) < 2:
        raise InputError("All these images are of one group, so none can be held out.")
    planner = Planner(replace(dataset, splits={"train": items}), data)
    method, settings = planner.probe, planner.shaped(settings, options.img_size)
    job = probing.job(method, settings.model_name, settings, None)
    trainer = ProbeTrainer(job)
    out_of_fold = trainer.result().scores[OUT_OF_FOLD]
    hardware = Hardware.choose(settings.device, settings.precision)
    predictor = Predictor(job.model_config, trainer.best_weights, hardware)
    return Opinion(dataset, found.manifests, items, out_of_fold, FeatureCache(predictor))
