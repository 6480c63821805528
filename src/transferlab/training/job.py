"""A training to do, and its result."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, SkipValidation, model_serializer, model_validator

from transferlab.config import MethodOptions, as_params
from transferlab.data.cached_splits import CachedSplit
from transferlab.evaluation import calibration
from transferlab.evaluation.predictions import Predictions
from transferlab.results import Record
from transferlab.runtime.model_config import ModelConfig
from transferlab.runtime.tasks import LOSS, METRICS, Metric


@dataclass(frozen=True)
class Job[S: MethodOptions]:
    """One training, as data that can be sent to any worker."""

    settings: S
    model_config: ModelConfig
    backbone: str | None  # The cache key of the starting weights.
    train: CachedSplit
    val: CachedSplit  # It is empty where cross-validation takes its place.
    test: CachedSplit | None = None  # Only for final models: a search never has it.
    repeats: int = 1  # How many such jobs this worker can expect, which compiling must repay.
    key: str = "model"  # Tells it from the other jobs of its study, across restarts.
    name: str = ""  # Of its run, where there is little room.
    label: str = ""  # For sentences, if the name will not do.
    kind: str | None = None  # Of its child run. With none, it is logged to the command's own run.
    tags: dict[str, Any] = field(default_factory=dict)
    data_params: dict[str, Any] = field(default_factory=dict)
    state_file: Path | None = None  # Where the worker saves and finds the state for resuming.
    checkpoint_seconds: float = 60

    @property
    def title(self) -> str:
        return self.label or self.name

    @property
    def params(self) -> dict[str, Any]:
        return as_params(self.settings) | self.data_params

    def decided(self, scores: dict[str, Predictions]) -> dict[str, Predictions]:
        """With the answers that the finished model will give."""
        return calibration.decided(scores, self.model_config.task)

    @property
    def cache_keys(self) -> list[str]:
        splits = [split.key for split in (self.train, self.val, self.test) if split is not None]
        return [*splits, self.backbone] if self.backbone else splits


def prefixed(prefix: str, metrics: dict[str, float]) -> dict[str, float]:
    """Under the names that MLflow shows, such as val_loss."""
    return {f"{prefix}_{name}": value for name, value in metrics.items()}


class Epoch(Record):
    """The record of one epoch. It is stored flat, with `train_loss` for `train["loss"]`."""

    epoch: int
    frozen: bool
    train: dict[str, float]  # Metrics by name.
    val: dict[str, float]
    lr: float
    epoch_seconds: float
    images_per_second: float

    def metrics(self) -> dict[str, float]:
        pace = {name: getattr(self, name) for name in ("lr", "epoch_seconds", "images_per_second")}
        return prefixed("train", self.train) | prefixed("val", self.val) | pace

    @model_serializer
    def _flat(self) -> dict[str, Any]:
        return {"epoch": self.epoch, "frozen": self.frozen} | self.metrics()

    @model_validator(mode="before")
    @classmethod
    def _nested(cls, fields: dict[str, Any]) -> dict[str, Any]:
        def of(split: str) -> dict[str, float]:
            return {name: fields[key] for name in METRICS if (key := f"{split}_{name}") in fields}

        return {"train": of("train"), "val": of("val")} | fields

    def standing(self, metric: Metric) -> tuple[float, float]:
        """More is better: by this metric, and on a tie by the lower loss."""
        return metric.signed(self.val[metric.name]), -self.val[LOSS.name]

    def line(self, total: int, monitor: Metric) -> str:
        def listed(metrics: dict[str, float], names: list[str]) -> str:
            return ", ".join(f"{METRICS[n].label} {METRICS[n].format(metrics[n])}" for n in names)

        trained = sorted(self.train, key=lambda name: name == LOSS.name)
        return (
            f"epoch {self.epoch}/{total}{' (frozen)' if self.frozen else ''}: "
            f"validation {listed(self.val, [*dict.fromkeys([monitor.name, *trained])])}; "
            f"training {listed(self.train, trained)}; {self.epoch_seconds:.1f} s"
        )


class CrossValidation(Record):
    """What cross-validation found for a probe."""

    strength: float  # Of the L2 regularisation.
    loss: float
    fold_losses: list[float]  # For each fold, the loss by which its strength was chosen.


class TrainingResult(Record):
    """How a job went. All but `scores` is stored as the run's outcome.json."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    history: list[Epoch] = []  # Of a training that has epochs.
    best: Epoch | None = None  # Its validation metrics are the saved model's, in fp32.
    cross_validation: CrossValidation | None = None
    train_size: int
    seconds: float
    trainable_parameters: int
    total_parameters: int
    feature_change: float = 0
    device: str
    precision: str
    # The kept weights' predictions by split, before any calibration.
    scores: SkipValidation[dict[str, Predictions]] = Field(exclude=True)

    @property
    def basis(self) -> str:
        """The split by which it is set against other trainings."""
        return "val" if "val" in self.scores else "cv"

    @property
    def held_out(self) -> dict[str, float]:
        """The metrics on that split."""
        return self.best.val if self.best else self.scores[self.basis].metrics

    def standing(self, metric: Metric) -> tuple[float, float]:
        return metric.signed(self.held_out[metric.name]), -self.held_out[LOSS.name]

    def metrics(self) -> dict[str, float]:
        found = {"feature_change": self.feature_change}
        if self.best:
            found["best_epoch"] = self.best.epoch
        if "val" in self.scores:
            found |= prefixed("best_val", self.held_out)
        if self.cross_validation:
            found |= prefixed("cv", self.scores["cv"].metrics)
            found["l2_strength"] = self.cross_validation.strength
        return found
