"""Searching for better settings."""

from typing import TYPE_CHECKING

from transferlab.commands.base import command
from transferlab.config import ModelOptions, TrainingOptions, TrainingRunOptions
from transferlab.data.options import DataOptions
from transferlab.host.paths import Location
from transferlab.studies.sweep.interface import SweepOptions, SweepResult

if TYPE_CHECKING:
    from transferlab.tracking.session import RunTarget


@command("sweep quick --data-root photos")
def sweep(
    spec: Location,
    *,
    target: "RunTarget",
    options: SweepOptions,
    data: DataOptions,
    training: TrainingOptions,
    output: TrainingRunOptions,
    model: ModelOptions,
) -> SweepResult:
    """Search for better settings with Optuna, and test whether they really are better."""
    from transferlab.studies.sweep import driver
    from transferlab.studies.sweep.spec import load

    plan = load(spec, options, data.given() | training.given())
    return driver.sweep(target, plan, options, output, model)
