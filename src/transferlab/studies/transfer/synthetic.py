"""The synthetic transfer study: pretrain on clean lines, then learn noisy ones from few labels."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from transferlab.config import (
    DeviceOptions,
    ResolvedSettings,
    Settings,
    TrainingRunOptions,
    as_params,
)
from transferlab.data import cached_rows, cached_splits, lines
from transferlab.data.dataset import short_hashes
from transferlab.runs.clock import Clock
from transferlab.runs.planner import resolve
from transferlab.runs.runner import Runner, always
from transferlab.runtime.errors import InputError, TransferlabError
from transferlab.runtime.predictor import Predictor
from transferlab.runtime.tasks import Classification
from transferlab.runtime.tasks.classification.metrics import ACCURACY
from transferlab.studies.transfer import arms, report
from transferlab.studies.transfer.interface import (
    PUBLISHED_METHODS,
    SyntheticOptions,
    TransferResult,
)
from transferlab.tracking.session import Invocation, RunTarget, record
from transferlab.training import weights
from transferlab.training.finetune.timing import Pacer
from transferlab.training.job import Job, TrainingResult
from transferlab.workers import handles

_TITLE = "Does pretraining help with few labels?"
_TASK = (
    "The task is to tell which of four directions a line runs in, in a generated 24 by 24 image. A "
    "small network is pretrained on clean lines, and then learns noisy ones from a few labels. The "
    "whole study was repeated {} times, with other training images and seeds, and each score is "
    "the mean over those replicates."
)


def synthetic(
    target: RunTarget, options: SyntheticOptions, device: DeviceOptions, output: TrainingRunOptions
) -> TransferResult:
    if options.budgets[-1] > (most := lines.SETS["target-train"][0]):
        raise InputError(f"The budget {options.budgets[-1]} is above the {most} images of a class.")
    precision = "fp32" if device.precision == "auto" else device.precision
    settings = resolve(Settings(recipe="lines", device=device.device, precision=precision))
    invocation = Invocation("synthetic", as_params(options, device, output))
    params, seeds = options.model_dump(mode="json", exclude={"workers"}), options.seeds
    design, planned = _Design(settings), arms.design_of(options, PUBLISHED_METHODS)
    count, source = options.workers or _workers(seeds, settings), design.source(0)
    clock = Clock(target.began, output.dry_run)
    pacer = Pacer(clock, lambda _: source, len(source.train), len(source.val))
    pacer.parallel, clock.steps_of = count, pacer.steps
    clock.planned = seeds * pacer.training(source.settings) + sum(
        pacer.training(arms.settings_of(arm.method, settings), arm.per_class * len(lines.CLASSES))
        for arm in planned
    )
    clock.announce(seeds + len(planned), clock.total())
    with (
        record(target, f"synthetic-{seeds}-seeds", invocation, output) as session,
        handles.local(count) as workers,
    ):
        session.run.log(config=params)
        runner = Runner(session, workers, settings, clock, quiet=True)
        sources = map(design.source, range(seeds))
        for job, result in runner.run(sources, "Pretraining", seeds, always):
            if isinstance(result, TransferlabError):
                raise result  # Two of the three methods start from it.
            _check_reloads(runner.weights(job.key), job, result)
        job_for = partial(design.arm, runner)
        ended = arms.train(runner, planned, job_for, keep=seeds, metric=ACCURACY)
        for arm, result in ended.finished.items():
            if (result.feature_change == 0) != (arm.method == "frozen"):
                raise TransferlabError(
                    f"The features of {arm.name} changed by {result.feature_change}."
                )
        session.settle()
        test = design.images("target-test", 0)[0]
        notable = (report.notable(result.scores["test"]) for result in ended.finished.values())
        shown = {row for each in notable for rows in each.values() for row in rows}
        extra = {
            "sources": [
                {"run_id": runner.run_id(key), **runner.results[key].model_dump()}
                for key in map(_source_key, range(seeds))
            ],
            "data": _checksums(design),
            "samples": _samples(design),
            "test_images": {row: _listed(test[row]) for row in sorted(shown)},
        }
        task, pixels = _TASK.format(seeds), lines.to_bytes(test)
        return report.conclude(runner, ended, _TITLE, task, params, "test", pixels, extra)


def _source_key(replicate: int) -> str:
    return f"source-rep{replicate}"


class _Design:
    """The published study's sets and seeds. Each replicate shifts the training seeds by 10,000."""

    def __init__(self, settings: ResolvedSettings) -> None:
        self._settings = settings
        self._config = weights.make_config(settings, Classification(lines.CLASSES))
        self.images = cache(lines.generate)

    def _job(self, domain: str, replicate: int, seed: int, shuffle: int, **changes: Any) -> Job:
        def split(name: str, replicate: int = 0) -> cached_splits.CachedSplit:
            pixels, items = self.images(f"{domain}-{name}", replicate)
            return cached_splits.cache_array(pixels, items, self._config.task)

        shift = lines.REPLICATE_STRIDE * replicate
        settings = self._settings.changed(
            seed=seed + shift, shuffle_seed=shuffle + shift, **changes
        )
        test = split("test") if domain == "target" else None
        return Job(settings, self._config, None, split("train", replicate), split("val"), test)

    def source(self, replicate: int) -> Job:
        job = self._job("source", replicate, 900, 903, epochs=10, lr=0.003)
        key = _source_key(replicate)
        label, tags = f"Pretraining of replicate {replicate}", {"transferlab.replicate": replicate}
        return replace(job, key=key, name=key, label=label, kind="source", tags=tags)

    def arm(self, runner: Runner, arm: arms.Arm) -> Job:
        k, file = arm.per_class, runner.weights(_source_key(arm.replicate))
        full = self._job("target", arm.replicate, 1000 + k, 1200 + k, weights="source")
        assert full.test is not None
        pools = full.train.task.exact_values(full.train.targets).T > 0
        rows = arms.first_of_each(pools, np.arange(len(full.train)), k)
        train, settings = full.train.subset(rows), arms.settings_of(arm.method, full.settings)
        seen = {"train": train.items, "val": full.val.items, "test": full.test.items}
        config = replace(self._config, seen=short_hashes(seen))
        backbone = None
        if arm.method != "scratch":
            backbone = weights.backbone(self._config, file, cached_rows.file_hash(file))
        return Job(settings, config, backbone, train, full.val, full.test)


def _workers(seeds: int, settings: Settings) -> int:
    """So small a network gains more from a process a core than from threads, once that starts."""
    cores = torch.get_num_threads() if settings.device == "cpu" else 1
    return max(1, min(cores, seeds // 4))


def _check_reloads(file: Path, job: Job, result: TrainingResult) -> None:
    """A new model that loads the file must give the trained one's answers."""
    reloaded = Predictor.open(file, result.device)
    found = job.val.predictions(reloaded.logits(job.val.array)).values
    if not np.allclose(found, result.scores["val"].values, atol=1e-5):
        raise TransferlabError(f"{file} gives other answers once loaded.")


def _listed(image: np.ndarray) -> list[list[float]]:
    return image[0].astype(float).round(4).tolist()


def _checksums(design: _Design) -> dict[str, dict[str, float]]:
    sets = {name: design.images(name, 0)[0].astype(np.float64) for name in lines.SETS}
    return {
        name: {"mean": pixels.mean(), "sd": pixels.std(), "last_12_12": pixels[-1, 0, 12, 12]}
        for name, pixels in sets.items()
    }


def _samples(design: _Design) -> list[dict[str, Any]]:
    samples = []
    for domain in ("source", "target"):
        pixels, items = design.images(f"{domain}-train", 0)
        for first in range(0, len(items), len(items) // len(lines.CLASSES)):
            label = items[first].label
            samples.append({"domain": domain, "label": label, "pixels": _listed(pixels[first])})
    return samples
