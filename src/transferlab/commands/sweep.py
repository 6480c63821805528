"""Searching for better settings."""

from transferlab.commands.base import Target, command
from transferlab.config import ModelOptions, TrainingOptions, TrainingRunOptions
from transferlab.data.options import DataOptions
from transferlab.host.paths import Location
from transferlab.studies.sweep.interface import SweepOptions, SweepResult


@command("sweep quick --data-root photos")
def sweep(
    spec: Location,
    *,
    target: Target,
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
