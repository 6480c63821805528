"""The probe on the labelled images whose opinion `review` and `select` ask."""

from collections import Counter
from dataclasses import dataclass, replace

from transferlab.data import audit
from transferlab.data.dataset import Dataset, Item, in_order
from transferlab.data.inventory import take_inventory
from transferlab.data.options import DataOptions
from transferlab.evaluation.predictions import Predictions
from transferlab.runs.planner import Planner, resolve_probe
from transferlab.runtime.devices import Hardware
from transferlab.runtime.errors import InputError
from transferlab.runtime.predictor import Predictor
from transferlab.runtime.tasks import Classification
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
    sizes = Counter(label for label, _ in {(i.label, i.unit) for i in found.items})
    if (
        len(sizes) < 2
        or min(sizes.values()) > 2
        or {i.split for i in found.items} & {"val", "test"}
    ):
        return probing.load(data, [weights])
    if problems := audit.unreadable_problems(found, data):
        raise InputError(problems[0])
    items = in_order([replace(item, split="train") for item in found.items])
    return Dataset(found.root, Classification(tuple(sorted(sizes))), {"train": items}, [])


def fit(data: DataOptions, options: BackboneOptions) -> Opinion:
    settings = resolve_probe(options, options.model_name)
    if data.duplicates == "auto":  # The manifest must lose no image, and a copy may be mislabelled.
        data = data.model_copy(update={"duplicates": "keep"})
    dataset = _labelled(data, settings.weights)
    if dataset.inherited:
        console.say("These weights have learnt some of these labels, so they will agree with them.")
    items = [*dataset.splits["train"], *dataset.splits.get("val", [])]
    if len({item.unit for item in items}) < 2:
        raise InputError("All these images are of one group, so none can be held out.")
    method = Planner(replace(dataset, splits={"train": items}), data).probe
    job = probing.job(method, settings.model_name, settings, None)
    trainer = ProbeTrainer(job)
    out_of_fold = trainer.result().scores[OUT_OF_FOLD]
    hardware = Hardware.choose(settings.device, settings.precision)
    predictor = Predictor(job.model_config, trainer.best_weights, hardware)
    return Opinion(dataset, items, out_of_fold, FeatureCache(predictor))
