"""The transfer study on the user's images: how many labels does each method need?"""

from collections import Counter
from dataclasses import replace
from itertools import chain

import numpy as np

from transferlab.config import (
    PROBE_BACKBONE,
    MethodOptions,
    ResolvedSettings,
    Settings,
    TrainingRunOptions,
    as_params,
)
from transferlab.data import augment
from transferlab.data.dataset import Dataset
from transferlab.data.options import DataOptions
from transferlab.data.targets import NOUNS, names_of
from transferlab.evaluation import task_options
from transferlab.runs.opening import Opening
from transferlab.runs.planner import load_data, resolve, resolve_probe
from transferlab.runtime import networks
from transferlab.runtime.errors import InputError
from transferlab.studies.transfer import arms, report
from transferlab.studies.transfer.interface import TransferOptions, TransferResult
from transferlab.text import console, wording
from transferlab.tracking.session import RunTarget
from transferlab.training.finetune.timing import side_by_side
from transferlab.training.job import Job
from transferlab.training.methods import Method
from transferlab.workers import handles

# Ten epochs of eight images per class are only a few dozen steps, which is too few to converge.
MIN_STEPS = 200


def transfer(
    target: RunTarget,
    data: DataOptions,
    design: TransferOptions,
    settings: Settings,
    output: TrainingRunOptions,
) -> TransferResult:
    if settings.weights == "none" or not settings.epochs:
        raise InputError("A transfer study needs pretrained --weights, and --epochs above 0.")
    only_probes, asked = design.methods == ("probe",), settings.img_size
    given = settings.model_dump(exclude_unset=True)
    if only_probes and "model_name" not in settings.model_fields_set:
        settings = settings.changed(model_name=PROBE_BACKBONE, img_size=asked or 224)
    if "min_steps" not in settings.model_fields_set:
        settings = settings.changed(min_steps=MIN_STEPS)
    settings = resolve(settings)
    dataset = load_data(data, [settings.weights], need_test=True, begun=[target.resume])
    settings = settings.changed(**task_options.defaults(dataset.task, given))
    pools, per = _pools(dataset, design.budgets[-1])
    opening = Opening(target, dataset, data, output)
    clock, finetune = opening.clock, opening.finetune
    settings = opening.shaped(settings, asked)
    full = finetune.job(settings, test=True)
    ways: dict[str, tuple[Method, MethodOptions]] = {
        "scratch": (finetune, arms.settings_of("scratch", _from_scratch(full, design))),
        "frozen": (finetune, arms.settings_of("frozen", settings)),
        "finetune": (finetune, settings),
        "probe": (opening.probe, resolve_probe(settings, settings.model_name)),
    }
    planned = arms.design_of(design, design.methods)
    finetune.pacer.parallel = side_by_side(design.workers, settings.device)
    sizes = [budget * len(pools) for budget in design.budgets] * design.seeds
    for method, own in (ways[name] for name in design.methods):
        clock.planned += method.seconds(own, sizes) + method.testing_seconds(own, len(sizes))
    clock.announce(len(planned), clock.total())

    def job_for(arm: arms.Arm) -> Job:
        # Within a replicate, the methods have the same images and start from the same classifier.
        method, own = ways[arm.method]
        seed = settings.seed + arm.replicate
        order = np.random.default_rng(seed).permutation(pools.shape[1])
        rows = arms.first_of_each(pools, order, arm.per_class)
        return replace(method.job(own.changed(seed=seed), rows, test=True), repeats=design.seeds)

    params = full.params | design.model_dump(mode="json", exclude={"workers"})
    if not only_probes:
        console.say(augment.describe(settings))
    name, workers = (
        f"transfer-{wording.network(settings.model_name)}",
        handles.local(design.workers or 1),
    )
    with opening.run("transfer", name, as_params(settings, design), settings, workers) as runner:
        opening.log_start(runner.session, params)
        ended = arms.train(runner, planned, job_for, keep=1, metric=settings.metric, per=per)
        title = f"How many labels does {dataset.name} need?"
        task = (
            f"{settings.model_name} learnt from only a few training images of each {per}. Each "
            f"score is the mean over {design.seeds} replicates, which drew different ones."
        )
        pixels = full.val.array if output.report_images else None
        return report.conclude(runner, ended, title, task, params, "val", pixels, {})


def _pools(dataset: Dataset, budget: int) -> tuple[np.ndarray, str]:
    """Which training images each class, grade, label or range has, and which of those they are."""
    task, labels = dataset.task, [item.label for item in dataset.splits["train"]]
    per = NOUNS.get(task.name, "range of values")
    names = [names_of(task.name, label) for label in labels]
    if task.name not in NOUNS:
        names = [[stratum] for stratum in task.strata(labels)]
    sizes = Counter(chain.from_iterable(names))
    if small := [f"{name!r} has {size}" for name, size in sorted(sizes.items()) if size < budget]:
        raise InputError(
            f"The budget {budget} is above the training images of a {per}: "
            f"{console.abbreviate(small, 20)}. Keep --budgets to {min(sizes.values())} or less."
        )
    pools = [[name in each for each in names] for name in sorted(sizes)]
    return np.array(pools if all(names) else [*pools, [not each for each in names]]), per


def _from_scratch(job: Job, design: TransferOptions) -> ResolvedSettings:
    """Random weights have far to go: with a fine-tune's settings they stay near chance."""
    settings = job.settings
    # Transformers, which have no BatchNorm, are less steady at high learning rates.
    factor = 10 if networks.has_batch_norm(networks.blank(job.model_config)) else 2
    # A family's default learning rate suits its pretrained weights, and not random ones.
    by_family = settings.lr == Settings(recipe=settings.recipe, model_name=settings.model_name).lr
    usual = Settings(recipe=settings.recipe).lr if by_family else settings.lr
    lr = design.scratch_lr or min(factor * usual, 1e30)
    return settings.changed(lr=lr, head_lr_factor=1, min_steps=3 * settings.min_steps)
