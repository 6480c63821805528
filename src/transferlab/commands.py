"""Which groups of options each command takes. The API and the CLI both read this."""

from collections.abc import Mapping
from typing import Any

from transferlab import config
from transferlab.config import DataOptions, ModelOptions, Options, RunOptions, Settings

GROUPS: dict[str, tuple[type[Options], ...]] = {
    "demo": (config.DeviceOptions, RunOptions),
    "synthetic": (config.SyntheticOptions, config.DeviceOptions, RunOptions),
    "finetune": (DataOptions, Settings, RunOptions, ModelOptions, config.FinetuneOptions),
    "transfer": (DataOptions, config.TransferOptions, Settings, RunOptions),
    "sweep": (config.SweepOptions, DataOptions, Settings, RunOptions, ModelOptions),
    "resume": (),
    "evaluate": (config.EvaluateOptions, DataOptions, RunOptions),
    "predict": (config.PredictOptions,),
    "compare": (config.CompareOptions,),
    "check": (DataOptions, config.CheckOptions),
    "export": (config.ExportOptions,),
    "dataset": (config.DatasetOptions,),
    "cache": (config.CacheOptions,),
}


def parse_all(command: str, options: Mapping[str, Any]) -> list[Any]:
    """One validated object for each of the command's groups, in order."""
    groups = GROUPS[command]
    shares = config.share_out(options, *groups)
    return [config.parse(group, share) for group, share in zip(groups, shares, strict=True)]
