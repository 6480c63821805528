"""What `probe` and `auto` share: which images a probe holds out, and choosing between backbones."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from transferlab.config import ProbeOptions, ProbeSettings, timm_name
from transferlab.data import shapes
from transferlab.data.dataset import Dataset, in_order
from transferlab.data.options import DataOptions
from transferlab.evaluation.predictions import Predictions
from transferlab.host.paths import digest
from transferlab.runs.planner import load_data, resolve_probe
from transferlab.runs.runner import Runner
from transferlab.text import console
from transferlab.training.checkpoints import is_location
from transferlab.training.job import CrossValidation, Job, TrainingResult
from transferlab.training.probe.method import Probe
from transferlab.training.probe.trainer import OUT_OF_FOLD, folds_of

# A held-out split with fewer images than this, in all or per class, tells next to nothing.
_ENOUGH, _ENOUGH_PER_CLASS = 100, 5


def load(data: DataOptions, starts: Iterable[str], begun: Iterable[str | None] = ()) -> Dataset:
    """The data set, with splits that nobody asked for put back into training if they are small."""
    fractions = {"val": data.val_fraction, "test": data.test_fraction}
    unasked = [name for name, fraction in fractions.items() if fraction is None]
    dataset = load_data(data, starts, begun=begun, optional=unasked)
    made = [name for name in unasked if name in dataset.splits and name not in dataset.given]
    if data.split_from and "test" in made:  # The two runs' models can be compared only there.
        made.remove("test")
    enough = max(_ENOUGH, _ENOUGH_PER_CLASS * len(dataset.task.outputs))
    if "val" not in made or all(len(dataset.splits[name]) >= enough for name in made):
        return dataset
    if dataset.inherited:  # Cross-validation would score images that the backbone has learnt.
        return dataset
    merged = [
        replace(item, split="train") for name in ("train", *made) for item in dataset.splits[name]
    ]
    splits = {name: items for name, items in dataset.splits.items() if name not in made}
    console.say(
        f"A split of {len(dataset.splits[made[-1]])} images would tell too little, so the model "
        f"trains on all {len(merged):,}, and cross-validation takes that split's place."
    )
    return replace(dataset, splits=splits | {"train": in_order(merged)})


def cross_validation(result: TrainingResult) -> CrossValidation:
    assert result.cross_validation
    return result.cross_validation


def choose(probes: list[tuple[Job, TrainingResult]]) -> tuple[Job, Predictions]:
    """The probe with the lowest cross-validated loss, and out-of-fold predictions for that choice.

    Each fold's predictions are from the backbone that did best on the other folds, so their score
    is not flattered by having picked the best of several.
    """
    job, best = min(probes, key=lambda probe: cross_validation(probe[1]).loss)
    folds, scores = folds_of(job.train, job.settings.seed), best.scores[OUT_OF_FOLD]
    values = scores.values.copy()
    losses = np.array([cross_validation(result).fold_losses for _, result in probes])
    for fold, place in enumerate(losses.argmin(0)):
        chosen = probes[place][1].scores[OUT_OF_FOLD]
        values[folds == fold] = chosen.values[folds == fold]
    chosen_scores = replace(scores, values=values, answers=None)
    return job, job.decided({OUT_OF_FOLD: chosen_scores})[OUT_OF_FOLD]


def settle_choice(runner: Runner, probes: list[tuple[Job, TrainingResult]]) -> Job:
    """Choose a probe. With no validation split, its one score is then that of the choice."""
    job, out_of_fold = choose(probes)
    if not job.val and len(probes) > 1:
        result = runner.results[job.key]
        result.scores[OUT_OF_FOLD] = out_of_fold
        runner.runs[job.key].log(result.metrics())
    return job


def backbones(options: ProbeOptions, names: Iterable[str]) -> dict[str, ProbeSettings]:
    """By the names that were given, since two folders may hold one architecture."""
    return {timm_name(name): resolve_probe(options, name) for name in names}


def run_name(backbone: str) -> str:
    return f"probe-{backbone if is_location(backbone) else backbone.partition('.')[0]}"


def key(backbone: str) -> str:
    return f"probe-{digest(backbone)}"


def job(method: Probe, backbone: str, settings: ProbeSettings, kind: str | None) -> Job:
    """A probe that has no test images: only the chosen model is scored on them."""
    weights = "" if settings.weights == "pretrained" else f" from {settings.weights}"
    console.say(
        f"Probing {settings.model_name}{weights} on {settings.device} in {settings.precision}.\n"
        + shapes.describe(settings)
    )
    made = replace(method.job(settings), name=run_name(backbone), label=f"The probe of {backbone}")
    return replace(made, key=key(backbone), kind=kind) if kind else made
