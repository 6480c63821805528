"""The options and the result of `auto`, and the part of that result that `probe` shares."""

from typing import Annotated, Any, Literal

from pydantic import model_validator

from transferlab.config import (
    Auto,
    Costs,
    DeviceOptions,
    TrainingOptions,
    monitoring_costs,
    setting,
)
from transferlab.evaluation.comparisons import Comparison
from transferlab.evaluation.metrics import Interval, MetricName
from transferlab.evaluation.model_scores import Assessed
from transferlab.results import Record

_TRAINING = TrainingOptions.model_fields


class AutoOptions(DeviceOptions):
    minutes: float = setting(10, "The time that the whole command may take.", gt=0, le=100_000)
    model_name: Annotated[str | None, Auto] = setting(
        None, "The backbones to try, cheapest first and separated by commas. auto is a short list."
    )
    monitor: MetricName = setting("accuracy", "The validation metric that chooses the model.")
    flip: bool = _TRAINING["flip"]  # type: ignore[assignment]
    crop: Literal["center", "none"] = _TRAINING["crop"]  # type: ignore[assignment]
    class_weight: Literal["none", "balanced"] = _TRAINING["class_weight"]  # type: ignore[assignment]
    costs: Costs = _TRAINING["costs"]  # type: ignore[assignment]
    seed: int = setting(42, "Seed of the folds and of any fine-tune.", ge=0, lt=2**32)

    _monitor = model_validator(mode="before")(monitoring_costs)


class ModelResult(Assessed):
    """A model and its scores. `accuracy` is on `scored_on`, the best evidence there is."""

    model_uri: str
    model_name: str
    scored_on: Literal["cv", "val", "test"]
    accuracy: float
    accuracy_interval: Interval
    cv_accuracy: float | None
    val_accuracy: float | None
    test_accuracy: float | None
    classes: list[str]
    dataset_digest: str

    def details(self) -> list[str]:
        return [*super().details(), f"Model: {self.model_uri}"]


class Candidate(Record):
    """One model that `auto` trained. `value` is its validation score, or None if it failed."""

    run_id: str | None
    method: Literal["probe", "finetune"]
    model_name: str
    img_size: int
    epochs: int | None
    value: float | None
    seconds: float

    @property
    def name(self) -> str:
        if self.method == "probe":
            return f"the probe of {self.model_name}"
        return f"the fine-tune of {self.model_name} (size {self.img_size}, {self.epochs} epochs)"


class AutoResult(ModelResult):
    method: Literal["probe", "finetune"]
    candidates: list[Candidate]
    skipped: dict[str, str]  # The reason, by backbone.
    comparison: Comparison | None  # The winner against the runner-up.
    compared_on: str | None = None  # The split. On val, the verdict is always unclear.
    command: str
    study: str
    winner_run_id: str | None

    def details(self) -> list[str]:
        return [*super().details(), f"To train it again: {self.command}"]

    def rows(self) -> list[dict[str, Any]]:
        return [each.model_dump() for each in self.candidates]
