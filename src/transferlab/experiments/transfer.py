"""The transfer study on the user's images: how many labels does each method need?"""

from collections import Counter

import numpy as np

from transferlab import console
from transferlab.commands import RunOptions, TransferOptions
from transferlab.config import Settings, as_params
from transferlab.console import abbreviate
from transferlab.data import augment
from transferlab.data.options import DataOptions
from transferlab.experiments import arms, children, publishing
from transferlab.experiments.arms import Slot, Study
from transferlab.experiments.children import Task
from transferlab.experiments.planner import Planner, load_data, resolved
from transferlab.results import TransferResult
from transferlab.runtime import models
from transferlab.runtime.errors import InputError
from transferlab.tracking.session import Invocation, RunTarget, record
from transferlab.training.job import Job
from transferlab.workers import handles
from transferlab.workers.pool import Pool

# Ten epochs of eight images per class are only a few dozen steps, which is too few to converge.
MIN_STEPS = 200


def _from_scratch(job: Job, design: TransferOptions) -> Settings:
    """Random weights have far to go: at a fine-tune's rate and length they stay near chance."""
    settings = job.settings
    # Transformers, which have no BatchNorm, are less steady at high rates.
    factor = 10 if models.has_batch_norm(models.blank(job.model_config)) else 2
    lr = design.scratch_lr or factor * settings.lr
    return settings.changed(lr=lr, head_lr_factor=1, min_steps=3 * settings.min_steps)


def transfer(
    place: RunTarget,
    data: DataOptions,
    design: TransferOptions,
    settings: Settings,
    options: RunOptions,
) -> TransferResult:
    if settings.weights == "none" or not settings.epochs:
        raise InputError("A transfer study needs pretrained --weights, and --epochs above 0.")
    if "min_steps" not in settings.model_fields_set:
        settings = settings.changed(min_steps=MIN_STEPS)
    settings = resolved(settings)
    dataset = load_data(data, [settings.weights], need_test=True)
    sizes = Counter(item.label for item in dataset.splits["train"])
    if small := [f"{c!r} has {n}" for c, n in sorted(sizes.items()) if n < design.budgets[-1]]:
        raise InputError(
            f"The budget {design.budgets[-1]} is above a class's training images: "
            f"{abbreviate(small, 20)}. Keep --budgets to {min(sizes.values())} or less."
        )
    planner = Planner(dataset)
    full = planner.job(settings, test=True)
    test, scratch = full.test, _from_scratch(full, design)
    assert test is not None

    def task_for(slot: Slot) -> Task:
        seed = settings.seed + slot.replicate
        own = scratch if slot.method == "scratch" else settings
        job = planner.job(own.changed(seed=seed), test=True, repeats=design.seeds)
        order = np.random.default_rng(seed).permutation(len(job.train))
        return arms.arm_task(slot, Task("", "", "", job, dataset.splits, data), order)

    request = Invocation("transfer", as_params(settings, data, design, options), dataset.digest)
    config = as_params(settings, data) | design.model_dump(mode="json", exclude={"workers"})
    console.say(augment.describe(settings))
    with (
        record(place, f"transfer-{settings.model_name}", request, options) as recording,
        handles.local(design.workers or 1) as workers,
    ):
        publishing.announce_pictures(recording, options)
        publishing.log_start(recording, dataset, config)
        earlier = children.finished_earlier(recording, ("val", "test"))
        study = Study(recording, arms.slots(design.seeds, design.budgets), earlier)
        study.train(Pool(workers), task_for, keep=1)
        pixels = test.pixels if options.report_images else None
        return study.conclude(f"Transfer with {settings.model_name}", config, pixels, {})
