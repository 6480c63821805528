"""The synthetic transfer study: pretrain on clean lines, then learn noisy ones from few labels."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from transferlab import console
from transferlab.commands import RunOptions, SyntheticOptions
from transferlab.config import DeviceOptions, Settings, as_params
from transferlab.data import cached, lines
from transferlab.data.dataset import Item
from transferlab.experiments import arms, children
from transferlab.experiments.arms import Slot, Study
from transferlab.experiments.children import Task
from transferlab.experiments.planner import resolved
from transferlab.results import TransferResult
from transferlab.runtime import models, tensorfile
from transferlab.runtime.errors import InputError, TransferlabError
from transferlab.tracking.session import Invocation, RunTarget, record
from transferlab.training import saver, weights
from transferlab.training.job import Job
from transferlab.workers import handles
from transferlab.workers.pool import Pool, Steps, Work


class _Design:
    """The published study's sets and seeds. Replicate s adds 10,000 s to the training ones."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        self._settings, self._folder = settings, folder
        self.model_config = weights.make_config(settings, lines.CLASSES)
        self.images = cache(lines.generate)

    def _task(self, domain: str, replicate: int, seed: int, shuffle: int, **changes: Any) -> Task:
        shift = lines.REPLICATE_STRIDE * replicate
        settings = self._settings.changed(
            seed=seed + shift, shuffle_seed=shuffle + shift, **changes
        )
        splits: dict[str, list[Item]] = {}
        parts = {}
        for split in ("train", "val", "test"):
            if f"{domain}-{split}" in lines.SETS:
                pixels, splits[split] = self.images(
                    f"{domain}-{split}", replicate * (split == "train")
                )
                parts[split] = cached.cache_array(pixels, splits[split], lines.CLASSES)
        job = Job(
            settings, self.model_config, None, parts["train"], parts["val"], parts.get("test")
        )
        name = f"{domain}-rep{replicate}"
        return Task(name, name, domain, job, splits, tags={"transferlab.replicate": replicate})

    def source(self, replicate: int) -> Task:
        return self._task("source", replicate, 900, 903, epochs=10, lr=0.003)

    def source_file(self, replicate: int) -> Path:
        return self._folder / f"source-rep{replicate}.safetensors"

    def arm(self, slot: Slot) -> Task:
        k, file = slot.per_class, self.source_file(slot.replicate)
        full = self._task("target", slot.replicate, 1000 + k, 1200 + k, weights="source")
        full = replace(
            full, job=replace(full.job, backbone=weights.backbone(self.model_config, file))
        )
        return arms.arm_task(slot, full, np.arange(len(full.job.train)))


def synthetic(
    place: RunTarget, design: SyntheticOptions, device: DeviceOptions, options: RunOptions
) -> TransferResult:
    if design.budgets[-1] > (most := lines.SETS["target-train"][0]):
        raise InputError(f"The budget {design.budgets[-1]} is above the {most} images of a class.")
    precision = "fp32" if device.precision == "auto" else device.precision
    settings = resolved(Settings(recipe="lines", device=device.device, precision=precision))
    request = Invocation("synthetic", as_params(design, device, options))
    config = design.model_dump(mode="json", exclude={"workers"})
    with (
        record(place, f"synthetic-{design.seeds}-seeds", request, options) as recording,
        handles.local(design.workers or _workers(design, settings)) as workers,
    ):
        recording.run.log(config=config)
        plan, pool = _Design(settings, recording.folder), Pool(workers)
        earlier = children.finished_earlier(recording, ("val", "test"))
        study = Study(recording, arms.slots(design.seeds, design.budgets), earlier)
        _pretrain(study, plan, pool, design.seeds)
        study.train(pool, plan.arm, keep=design.seeds, quiet=True)
        test = plan.images("target-test", 0)[0]
        sources = [study.trained[f"source-rep{number}"] for number in range(design.seeds)]
        shown = {
            row
            for s in study.slots
            for rows in arms.notable(study.trained[s.name]).values()
            for row in rows
        }
        extra = {
            "sources": [{"run_id": each.run.id, **each.outcome.model_dump()} for each in sources],
            "data": _checksums(plan),
            "samples": _samples(plan),
            "test_images": {row: _listed(test[row]) for row in sorted(shown)},
        }
        return study.conclude("Synthetic transfer", config, lines.to_bytes(test), extra)


def _workers(design: SyntheticOptions, settings: Settings) -> int:
    """So small a network gains more from a process a core than from threads, once that starts."""
    cores = torch.get_num_threads() if settings.device == "cpu" else 1
    return max(1, min(cores, design.seeds // 4))


def _pretrain(study: Study, plan: _Design, pool: Pool, replicates: int) -> None:
    def steps(replicate: int) -> Steps[None]:
        task = plan.source(replicate)
        with children.child_run(study.recording.run, task) as run:
            trained = yield from children.train(run, task, quiet=True)
            checkpoint = yield ("checkpoint",)
            saver.save(plan.source_file(replicate), checkpoint)
            _check_reloads(plan, replicate, checkpoint[0])
            children.log_checkpoint(run, checkpoint)
        study.trained[task.key] = trained
        console.say_in_log(
            f"{task.name}: validation accuracy {trained.outcome.best.val_accuracy:.1%}"
        )
        advance()

    todo = [number for number in range(replicates) if f"source-rep{number}" not in study.trained]
    with console.bar("Pretraining", replicates, replicates - len(todo)) as advance:
        pool.run(Work(partial(steps, number)) for number in todo)


@torch.no_grad()
def _check_reloads(plan: _Design, replicate: int, trained: tensorfile.Tensors) -> None:
    """A new model that loads the file must give the trained one's features."""
    images = torch.tensor(plan.images("source-val", 0)[0][::10])
    features = []
    for state in (trained, tensorfile.read(plan.source_file(replicate))[0]):
        model = models.LineCNN(len(lines.CLASSES), lines.SIZE)
        model.load_state_dict(state)
        features.append(model.forward_features(images))
    if not torch.equal(*features):
        raise TransferlabError(f"{plan.source_file(replicate)} gives other features once loaded.")


def _listed(image: np.ndarray) -> list[list[float]]:
    return image[0].astype(float).round(4).tolist()


def _checksums(plan: _Design) -> dict[str, dict[str, float]]:
    sets = {name: plan.images(name, 0)[0].astype(np.float64) for name in lines.SETS}
    return {
        name: {"mean": pixels.mean(), "sd": pixels.std(), "last_12_12": pixels[-1, 0, 12, 12]}
        for name, pixels in sets.items()
    }


def _samples(plan: _Design) -> list[dict[str, Any]]:
    samples = []
    for domain in ("source", "target"):
        pixels, items = plan.images(f"{domain}-train", 0)
        for first in range(0, len(items), len(items) // len(lines.CLASSES)):
            label = items[first].label
            samples.append({"domain": domain, "label": label, "pixels": _listed(pixels[first])})
    return samples
