"""The design that both transfer studies share: a few methods at each budget, replicated."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from transferlab.config import ResolvedSettings
from transferlab.runs.runner import Runner
from transferlab.runtime.errors import TrainingFailed, first_line
from transferlab.runtime.tasks import Metric
from transferlab.studies.transfer.interface import BudgetOptions
from transferlab.text.wording import capital
from transferlab.training.job import Job, TrainingResult


class Arm(NamedTuple):
    """One training of the study."""

    replicate: int
    per_class: int
    method: str

    @property
    def name(self) -> str:
        return f"{self.method}-k{self.per_class}-rep{self.replicate}"


@dataclass(frozen=True)
class Arms:
    """How a study's arms ended, in the order of its design."""

    finished: dict[Arm, TrainingResult]
    failed: dict[Arm, str]
    metric: Metric  # What they are judged by.
    per: str = "class"  # What a budget counts the images of.

    @property
    def cells(self) -> dict[tuple[int, str], list[TrainingResult]]:
        """The replicates by (budget, method), where none failed: the rest alone would flatter."""
        cells, spoilt = defaultdict(list), {arm[1:] for arm in self.failed}
        for arm, result in self.finished.items():
            if arm[1:] not in spoilt:
                cells[arm.per_class, arm.method].append(result)
        return dict(cells)


def settings_of(method: str, finetune: ResolvedSettings) -> ResolvedSettings:
    epochs = finetune.total_epochs
    if method == "scratch":
        return finetune.changed(weights="none", freeze_epochs=0, epochs=epochs)
    return finetune.changed(freeze_epochs=epochs, epochs=0) if method == "frozen" else finetune


def first_of_each(pools: np.ndarray, order: np.ndarray, count: int) -> np.ndarray:
    """The first of each pool in `order`, so that smaller budgets nest in larger ones.

    `pools` has a row for each, which is true for its images. They may overlap.
    """
    return np.array([*dict.fromkeys(row for pool in pools for row in order[pool[order]][:count])])


def _as_arm(job: Job, arm: Arm, per: str) -> Job:
    return replace(
        job,
        key=arm.name,
        name=arm.name,
        label=f"{capital(arm.method)} with {arm.per_class} per {per}, replicate {arm.replicate}",
        kind="arm",
        tags=job.tags | {f"transferlab.{name}": value for name, value in arm._asdict().items()},
    )


def design_of(options: BudgetOptions, methods: Sequence[str]) -> list[Arm]:
    return [Arm(r, k, m) for r in range(options.seeds) for k in options.budgets for m in methods]


def train(
    runner: Runner,
    arms: list[Arm],
    job_for: Callable[[Arm], Job],
    keep: int,
    metric: Metric,
    per: str = "class",
) -> Arms:
    """Train every arm. The first `keep` replicates keep their weights."""
    runner.session.link_children("Trainings, ranked", "arm", metric, "test", ["seed"])
    kept = {arm.name for arm in arms if arm.replicate < keep}
    jobs = (_as_arm(job_for(arm), arm, per) for arm in arms)
    ended = runner.run(jobs, "Trainings", len(arms), keep=lambda job, _: job.key in kept)
    errors = {job.key: first_line(end) for job, end in ended if isinstance(end, Exception)}
    result = Arms(
        finished={arm: runner.results[arm.name] for arm in arms if arm.name not in errors},
        failed={arm: errors[arm.name] for arm in arms if arm.name in errors},
        metric=metric,
        per=per,
    )
    if not result.cells:
        raise TrainingFailed(f"Every method failed. {errors.popitem()[1]}")
    return result
