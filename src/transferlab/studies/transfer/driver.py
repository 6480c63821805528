"""The transfer study on the user's images: how many labels does each method need?"""

from collections import Counter
from dataclasses import replace

import numpy as np

from transferlab.config import (
    PROBE_BACKBONE,
    ProbeOptions,
    ResolvedSettings,
    Settings,
    TrainingRunOptions,
    as_params,
)
from transferlab.data import augment
from transferlab.data.dataset import Dataset
from transferlab.data.options import DataOptions
from transferlab.runs import clock, run_files
from transferlab.runs.planner import Planner, load_data, resolve, resolve_probe
from transferlab.runs.runner import Runner
from transferlab.runtime import networks
from transferlab.runtime.errors import InputError
from transferlab.studies.transfer import arms, report
from transferlab.studies.transfer.interface import TransferOptions, TransferResult
from transferlab.text import console
from transferlab.tracking.session import Invocation, RunTarget, record
from transferlab.training.job import Job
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
    if design.methods == ("probe",) and "model_name" not in settings.model_fields_set:
        settings = settings.changed(model_name=PROBE_BACKBONE, img_size=settings.img_size or 224)
    if "min_steps" not in settings.model_fields_set:
        settings = settings.changed(min_steps=MIN_STEPS)
    settings = resolve(settings)
    dataset = load_data(data, [settings.weights], need_test=True, begun=[target.resume])
    _check_budget(dataset, design.budgets[-1])
    planner = Planner(dataset, data)
    full = replace(planner.job(settings, test=True), repeats=design.seeds)
    scratch = _from_scratch(full, design)
    probe = resolve_probe(
        ProbeOptions(**settings.model_dump(include=set(ProbeOptions.model_fields))),
        settings.model_name,
    )
    planned = arms.design_of(design, design.methods)
    parallel = clock.side_by_side(design.workers, settings.device)
    clock = clock.Clock(
        target.began, planner.sample_job, len(full.train), len(full.val), output.dry_run, parallel
    )
    for arm in (arm for arm in planned if arm.method != "probe"):
        own = arms.settings_of(arm.method, scratch if arm.method == "scratch" else settings)
        clock.planned += clock.training(own, arm.per_class * len(dataset.classes))
        clock.planned += clock.scoring(own, len(dataset.splits["test"]))
    if "probe" in design.methods:
        drawn = dataset.splits["train"][: design.seeds * design.budgets[-1] * len(dataset.classes)]
        images = [*drawn, *dataset.splits["val"], *dataset.splits["test"]]
        clock.closing += planner.probe_features(probe).seconds(images) + design.seeds * len(
            design.budgets
        )
    clock.announce(len(planned), clock.total(), output.dry_run)

    def job_for(arm: arms.Arm) -> Job:
        seed = full.settings.seed + arm.replicate
        chosen = scratch if arm.method == "scratch" else full.settings
        order = np.random.default_rng(seed).permutation(len(full.train))
        job = arms.narrow(replace(full, settings=chosen.changed(seed=seed)), arm, order)
        if arm.method != "probe":
            return job
        made = planner.probe_job(
            probe.changed(seed=seed), dataset.splits | {"train": job.train.items}
        )
        return replace(
            made, key=job.key, name=job.name, label=job.label, kind=job.kind, tags=job.tags
        )

    again = as_params(settings, data, design, output)
    invocation = Invocation(
        "transfer", again, dataset.digest, weights_digests=planner.weights_digests
    )
    params = full.params | design.model_dump(mode="json", exclude={"workers"})
    if design.methods != ("probe",):
        console.say(augment.describe(settings))
    with (
        record(target, f"transfer-{settings.model_name}", invocation, output) as session,
        handles.local(design.workers or 1) as workers,
    ):
        run_files.announce_pictures(session, output)
        run_files.log_start(session, dataset, params)
        runner = Runner(session, workers, settings, clock)
        ended = arms.train(runner, planned, job_for, keep=1, metric=settings.metric)
        about = report.About(
            f"How many labels does {dataset.root.name} need?",
            f"{settings.model_name} learnt the {len(dataset.classes)} classes from only a few of "
            f"the training images. Each score is the mean over {design.seeds} replicates, which "
            "drew different training images.",
            settings.metric,
        )
        pixels = full.val.pixels if output.report_images else None
        return report.conclude(runner, ended, about, params, "val", pixels, {})


def _check_budget(dataset: Dataset, budget: int) -> None:
    sizes = Counter(item.label for item in dataset.splits["train"])
    if small := [f"{name!r} has {size}" for name, size in sorted(sizes.items()) if size < budget]:
        raise InputError(
            f"The budget {budget} is above a class's training images: "
            f"{console.abbreviate(small, 20)}. Keep --budgets to {min(sizes.values())} or less."
        )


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
