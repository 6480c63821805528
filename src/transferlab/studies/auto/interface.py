"""The options and the result of `auto`."""

from typing import Annotated, Any, Literal

from pydantic import model_validator

from transferlab.config import (
    Auto,
    Costs,
    Crop,
    DeviceOptions,
    TrainingOptions,
    monitoring_costs,
    same_as,
    setting,
)
from transferlab.evaluation.comparisons import Comparison
from transferlab.evaluation.model_scores import ModelResult
from transferlab.results import Record
from transferlab.runtime.tasks import MetricName


class AutoOptions(DeviceOptions):
    minutes: float = setting(10, "The time that the whole command may take.", gt=0, le=100_000)
    model_name: Annotated[str | None, Auto] = setting(
        None, "The backbones to try, cheapest first and separated by commas. auto is a short list."
    )
    monitor: MetricName = setting(
        "accuracy", "The validation metric that chooses the model. Each --task has its own default."
    )
    flip: bool = same_as(TrainingOptions, "flip")
    crop: Crop = same_as(TrainingOptions, "crop")
    class_weight: Literal["none", "balanced"] = same_as(TrainingOptions, "class_weight")
    costs: Costs = same_as(TrainingOptions, "costs")
    seed: int = setting(42, "Seed of the folds and of any fine-tune.", ge=0, lt=2**32)

    _monitor = model_validator(mode="before")(monitoring_costs)


class Candidate(Record):
    """One model that `auto` trained. `value` is its validation score, or None if it failed."""

    run_id: str | None
    method: str
    model_name: str
    img_size: int | str
    epochs: int | None
    value: float | None
    seconds: float

    @property
    def name(self) -> str:
        if self.epochs is None:
            return f"the probe of {self.model_name}"
        return f"the fine-tune of {self.model_name} (size {self.img_size}, {self.epochs} epochs)"


class AutoResult(ModelResult):
    method: str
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
