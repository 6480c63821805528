"""The options and the result of a transfer study."""

from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field

from transferlab.config import Auto, WorkerOptions, listed, setting
from transferlab.evaluation.comparisons import Comparison
from transferlab.evaluation.model_scores import Score
from transferlab.results import Judged, Record, Tracked
from transferlab.runtime.tasks import Interval

Method = Literal["scratch", "frozen", "finetune", "probe"]
METHODS: tuple[str, ...] = get_args(Method)
PUBLISHED_METHODS = METHODS[:3]
MEANINGS = {
    "scratch": "trains from random weights",
    "frozen": "trains only a classifier on the pretrained network",
    "finetune": "trains the whole pretrained network",
    "probe": "fits a linear classifier on the pretrained network's features from several depths",
}


class BudgetOptions(WorkerOptions):
    budgets: Annotated[
        tuple[Annotated[int, Field(ge=1)], ...],
        BeforeValidator(listed),
        AfterValidator(lambda budgets: tuple(sorted(set(budgets)))),
    ] = setting(
        (8, 32),
        "Labelled images per class, label or range of values, separated by commas.",
        min_length=1,
    )
    seeds: int = setting(3, "Replicates of the whole design.", ge=1, le=10_000)


class TransferOptions(BudgetOptions):
    methods: Annotated[
        tuple[Method, ...],
        BeforeValidator(listed),
        AfterValidator(lambda methods: tuple(each for each in METHODS if each in methods)),
    ] = setting(
        PUBLISHED_METHODS,
        "Any of scratch, frozen, finetune and probe, separated by commas.",
        min_length=1,
    )
    scratch_lr: Annotated[float | None, Auto] = setting(
        None,
        "The learning rate from scratch. auto is 10 x --lr (or 1e-4) with BatchNorm, else 2 x.",
        gt=0,
    )


class SyntheticOptions(BudgetOptions):
    seeds: int = setting(10, "Replicates. The first is the published run.", ge=1, le=10_000)


class ArmResult(Record):
    run_id: str | None
    replicate: int
    per_class: int
    method: str
    train_size: int
    best_epoch: int | None
    validation: float  # By accuracy or, where the task has none, by the monitored metric.
    test_accuracy: float | None
    test_score: float | None = None  # By the monitored metric.
    test_loss: float
    seconds: float
    trainable_parameters: int
    feature_change: float


class Cell(Record):
    """One method at one budget, over the replicates."""

    per_class: int
    method: str
    test_accuracy: float | None = None  # These two are there if the task has an accuracy.
    interval: Interval | None = None
    monitored: Score | None = None  # On the test split, if the verdict is not by accuracy.

    def judged(self) -> tuple[float, Interval]:
        """The mean and the interval that the verdict is on."""
        if self.monitored:
            return self.monitored.value, self.monitored.interval
        assert self.test_accuracy is not None and self.interval
        return self.test_accuracy, self.interval


class TransferResult(Tracked, Judged):
    runs: list[ArmResult]
    summary: list[Cell]
    comparisons: list[Comparison]
    failed: dict[str, str] = {}  # The cause, by the arm's name.
    monitor: str = "accuracy"

    def rows(self) -> list[dict[str, Any]]:
        rows = []
        for cell in self.summary:
            value, (low, high) = cell.judged()
            row = {"images per class": cell.per_class, "method": cell.method, self.monitor: value}
            rows.append(row | {"95% low": low, "95% high": high})
        return rows
