"""The best model that the time allows."""

from transferlab.commands.base import Target, command
from transferlab.config import ModelOptions, TrainingRunOptions
from transferlab.data.options import DataOptions
from transferlab.studies.auto.interface import AutoOptions, AutoResult


@command("auto --data-root photos --minutes 10")
def auto(
    *,
    target: Target,
    data: DataOptions,
    options: AutoOptions,
    output: TrainingRunOptions,
    model: ModelOptions,
) -> AutoResult:
    """Find the best model that the time allows, and say how it was chosen."""
    from transferlab.studies.auto import driver

    return driver.auto(target, data, options, output, model)
