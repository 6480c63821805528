"""The options and the result of a transfer study."""

from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field

from transferlab.config import Auto, WorkerOptions, listed, setting
from transferlab.evaluation.metrics import Interval
from transferlab.evaluation.verdicts import Comparison
from transferlab.results import Record, Tracked

Method = Literal["scratch", "frozen", "finetune", "probe"]
METHODS: tuple[str, ...] = get_args(Method)
PUBLISHED_METHODS = METHODS[:3]


class BudgetOptions(WorkerOptions):
    budgets: Annotated[
        tuple[Annotated[int, Field(ge=1)], ...],
        BeforeValidator(listed),
        AfterValidator(lambda budgets: tuple(sorted(set(budgets)))),
    ] = setting((8, 32), "Labelled images per class, separated by commas.", min_length=1)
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
    best_epoch: int
    validation: float
    test_accuracy: float
    test_loss: float
    seconds: float
    trainable_parameters: int
    feature_change: float


class Cell(Record):
    """One method at one budget, over the replicates."""

    per_class: int
    method: str
    test_accuracy: float
    interval: Interval


class TransferResult(Tracked):
    runs: list[ArmResult]
    summary: list[Cell]
    comparisons: list[Comparison]
    verdict: str
    failed: dict[str, str] = {}  # The cause, by the arm's name.

    def text(self) -> str:
        return self.verdict
