"""Each command's own options, and which groups it takes. The API and the CLI both read this."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from transferlab.config import (
    Auto,
    DeviceOptions,
    Monitor,
    Options,
    Settings,
    UserPath,
    parse,
    setting,
    split_by_group,
)
from transferlab.data.options import DataOptions


class RunOptions(Options):
    """Where results go."""

    experiment: str | None = setting(None, "MLflow experiment, created if need be.", min_length=1)
    save_dir: Annotated[UserPath | None, Auto] = setting(None, "Also copy the results here.")
    report_images: bool = setting(True, "Show your pictures in what is logged.")


class ModelOptions(Options):
    """What happens to the final model."""

    calibrate: bool = setting(True, "Calibrate confidences on the validation split.")
    register_as: str | None = setting(
        None, "Register the model under this name.", alias="register", pattern=r"^[^/:%@]+$"
    )


class FinetuneOptions(Options):
    checkpoint_seconds: float = setting(
        60, "Save the state for resuming once this long has passed.", ge=0
    )


def _listed(value: Any) -> Any:
    return str(value).replace(",", " ").split() if isinstance(value, str | int) else value


class StudyOptions(Options):
    workers: int | None = setting(None, "Trainings at once, each in a process of its own.", ge=1)


class BudgetOptions(StudyOptions):
    budgets: Annotated[
        tuple[Annotated[int, Field(ge=1)], ...],
        BeforeValidator(_listed),
        AfterValidator(lambda budgets: tuple(sorted(set(budgets)))),
    ] = setting((8, 32), "Labelled images per class, separated by commas.", min_length=1)
    seeds: int = setting(3, "Replicates of the whole design.", ge=1, le=10_000)


class TransferOptions(BudgetOptions):
    scratch_lr: Annotated[float | None, Auto] = setting(
        None, "The rate from scratch. auto is 10 x --lr with BatchNorm, else 2 x.", gt=0
    )


class SyntheticOptions(BudgetOptions):
    seeds: int = setting(10, "Replicates. The first is the published run.", ge=1, le=10_000)


class SweepOptions(StudyOptions):
    trials: int | None = setting(None, "Trials in all, counting earlier ones.", ge=1)
    minutes: float | None = setting(None, "Start no trial after this much searching.", gt=0)
    seeds: int | None = setting(None, "Seeds that each setting is run with.", ge=1, le=1000)
    finalists: int | None = setting(
        None, "Settings that train again on fresh seeds. 0 skips confirmation.", ge=0
    )
    confirm_seeds: int | None = setting(None, "Fresh seeds for each finalist.", ge=2, le=1000)
    study: str | None = setting(None, "Optuna study name.", min_length=1)
    storage: str | None = setting(None, "Optuna storage URL; also $TRANSFERLAB_STORAGE.")
    take_over: bool = setting(False, "Continue a study last driven from another host.")
    ray: str | None = setting(None, "Address of a Ray cluster to train on.")
    cpus_per_trial: float = setting(1, "Each Ray worker's CPUs.", gt=0)
    gpus_per_trial: float | None = setting(
        None, "Each Ray worker's GPUs. The default is 1 if the cluster has any.", ge=0
    )


class PredictOptions(DeviceOptions):
    top_k: int = setting(3, "Classes to list for each image, in text and CSV.", ge=1)
    output: UserPath | None = setting(None, "Also write the results to this .csv or .json file.")
    figure: UserPath | None = setting(None, "Draw each image with its answer, in this .png file.")
    explain: bool = setting(False, "Draw where the model looked, too.")


class EvaluateOptions(DeviceOptions):
    split: Literal["train", "val", "test", "all"] = setting(
        "val", "The images to score. A new folder with no splits is scored whole."
    )
    figure: UserPath | None = setting(None, "Draw images with their answers, in this .png file.")


class CompareOptions(Options):
    split: Literal["auto", "train", "val", "test", "all"] = setting(
        "auto", "The predictions to compare. auto prefers val, to spare the test split."
    )
    monitor: Monitor | None = setting(None, "The metric. The default is the runs' own.")


class CheckOptions(Options):
    save_dir: UserPath | None = setting(None, "Write a page that shows the copies, and the split.")


class ExportOptions(Options):
    format: Literal["onnx", "timm"] = setting(..., "What to write.")
    save_dir: UserPath = setting(..., "Where to write it.")


class DatasetOptions(Options):
    source: UserPath | None = setting(None, "Caltech-256 as an archive or folder that you have.")


class CacheOptions(Options):
    clear: bool = setting(False, "Empty it.")


GROUPS: dict[str, tuple[type[Options], ...]] = {
    "demo": (DeviceOptions, RunOptions),
    "synthetic": (SyntheticOptions, DeviceOptions, RunOptions),
    "finetune": (DataOptions, Settings, RunOptions, ModelOptions, FinetuneOptions),
    "transfer": (DataOptions, TransferOptions, Settings, RunOptions),
    "sweep": (SweepOptions, DataOptions, Settings, RunOptions, ModelOptions),
    "resume": (),
    "evaluate": (EvaluateOptions, DataOptions, RunOptions),
    "predict": (PredictOptions,),
    "compare": (CompareOptions,),
    "check": (DataOptions, CheckOptions),
    "export": (ExportOptions,),
    "dataset": (DatasetOptions,),
    "cache": (CacheOptions,),
}


def parse_all(command: str, options: Mapping[str, Any]) -> list[Any]:
    """One validated object for each of the command's groups, in order."""
    groups = GROUPS[command]
    shares = split_by_group(options, *groups)
    return [parse(group, share) for group, share in zip(groups, shares, strict=True)]
