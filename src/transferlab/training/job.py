"""A training to do, and its result."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, SkipValidation

from transferlab.config import ProbeOptions, ResolvedSettings, as_params
from transferlab.data.cached_splits import CachedSplit
from transferlab.evaluation import calibration
from transferlab.evaluation.metrics import ACCURACY, LOSS, Metric
from transferlab.evaluation.predictions import Predictions
from transferlab.results import Record
from transferlab.runtime.model_config import ModelConfig


@dataclass(frozen=True)
class Job:
    """One training, as data that can be sent to any worker."""

    settings: ResolvedSettings
    model_config: ModelConfig
    backbone: str | None  # The cache key of the starting weights.
    train: CachedSplit
    val: CachedSplit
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
        return self.settings_params | self.data_params

    @property
    def settings_params(self) -> dict[str, Any]:
        """The settings that apply: a probe has no epochs, learning rate or augmentation."""
        params = as_params(self.settings)
        if not self.model_config.is_probe:
            return params
        return {"method": "probe"} | {name: params[name] for name in ProbeOptions.model_fields}

    def decided(self, scores: dict[str, Predictions]) -> dict[str, Predictions]:
        """With the answers that the finished model will give, under its costs."""
        return calibration.decided(scores, self.model_config.costs)

    @property
    def cache_keys(self) -> list[str]:
        splits = [split.key for split in (self.train, self.val, self.test) if split is not None]
        return [*splits, self.backbone] if self.backbone else splits


class Epoch(Record):
    """The record of one epoch. Beside these fields it has `val_<name>` for every metric."""

    model_config = ConfigDict(extra="allow")

    epoch: int
    frozen: bool
    train_loss: float
    train_accuracy: float
    lr: float
    epoch_seconds: float
    images_per_second: float

    def metrics(self) -> dict[str, float]:
        return self.model_dump(exclude={"epoch", "frozen"})

    def value(self, metric: Metric) -> float:
        return float(getattr(self, f"val_{metric.name}"))

    def standing(self, metric: Metric) -> tuple[float, float]:
        """More is better: by the monitored metric, and on a tie by the lower loss."""
        return metric.signed(self.value(metric)), -self.value(LOSS)

    def line(self, total: int, monitor: Metric) -> str:
        shown = dict.fromkeys((monitor, ACCURACY, LOSS))
        scores = ", ".join(f"{each.label} {each.format(self.value(each))}" for each in shown)
        return (
            f"epoch {self.epoch}/{total}{' (frozen)' if self.frozen else ''}: validation {scores}; "
            f"training accuracy {self.train_accuracy:.1%}, loss {self.train_loss:.4f}; "
            f"{self.epoch_seconds:.1f} s"
        )


class CrossValidation(Record):
    """What cross-validation found for a probe."""

    strength: float  # Of the L2 regularisation.
    loss: float
    fold_losses: list[float]  # For each fold, the loss by which its strength was chosen.


class TrainingResult(Record):
    """How a job went. All but `scores` is stored as the run's outcome.json."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    history: list[Epoch]
    best: Epoch  # Its validation metrics are the saved model's, which computes in fp32.
    train_size: int
    seconds: float
    trainable_parameters: int
    total_parameters: int
    feature_change: float
    device: str
    precision: str
    cross_validation: CrossValidation | None = None  # Only a probe has it.
    # The best epoch's predictions by split, before any calibration.
    scores: SkipValidation[dict[str, Predictions]] = Field(exclude=True)

    def metrics(self) -> dict[str, float]:
        found = {"feature_change": self.feature_change}
        if "val" in self.scores:
            found |= {
                f"best_{k}": v for k, v in self.best.metrics().items() if k.startswith("val_")
            }
            found["best_epoch"] = self.best.epoch
        if self.cross_validation:
            found |= {f"cv_{name}": value for name, value in self.scores["cv"].metrics.items()}
            found["l2_strength"] = self.cross_validation.strength
        return found
