"""The two transfer studies: on the user's images, and the published one on generated images."""

from transferlab.commands.base import Target, command
from transferlab.config import DeviceOptions, Settings, TrainingRunOptions
from transferlab.data.options import DataOptions
from transferlab.studies.transfer.interface import SyntheticOptions, TransferOptions, TransferResult


@command("transfer --data-root photos --budgets 4,16,32")
def transfer(
    *,
    target: Target,
    data: DataOptions,
    options: TransferOptions,
    settings: Settings,
    output: TrainingRunOptions,
) -> TransferResult:
    """Compare ways of training at several label budgets, to see whether more labels would pay."""
    from transferlab.studies.transfer import driver

    return driver.transfer(target, data, options, settings, output)


@command("synthetic --seeds 20")
def synthetic(
    *,
    target: Target,
    options: SyntheticOptions,
    device: DeviceOptions,
    output: TrainingRunOptions,
) -> TransferResult:
    """Test on generated images whether pretraining helps when labels are few."""
    from transferlab.studies.transfer.synthetic import synthetic

    return synthetic(target, options, device, output)
