"""What trainings and commands return. Each is also the JSON that `--json` prints."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from transferlab.evaluation.predictions import merit

Interval = tuple[float, float]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, protected_namespaces=())


class Epoch(Record):
    epoch: int
    frozen: bool
    train_loss: float
    train_accuracy: float
    val_loss: float
    val_accuracy: float
    val_balanced_accuracy: float
    val_macro_f1: float
    lr: float
    epoch_seconds: float
    images_per_second: float

    def metrics(self) -> dict[str, float]:
        return self.model_dump(exclude={"epoch", "frozen"})

    def value(self, monitor: str) -> float:
        return float(getattr(self, f"val_{monitor}"))


def best_epoch(history: list[Epoch], monitor: str) -> Epoch:
    """The best by the monitored metric; on a tie the lower loss, and then the earlier."""
    return max(history, key=lambda epoch: (merit(monitor, epoch.value(monitor)), -epoch.val_loss))


class Outcome(Record):
    """How one training went."""

    history: list[Epoch]
    best: Epoch
    train_size: int
    seconds: float
    trainable_parameters: int
    total_parameters: int
    feature_change: float
    device: str
    precision: str

    def metrics(self) -> dict[str, float]:
        best = {f"best_{k}": v for k, v in self.best.metrics().items() if k.startswith("val_")}
        return {"best_epoch": self.best.epoch, **best, "feature_change": self.feature_change}


class Comparison(Record):
    """`difference` is a minus b. The verdict is on a, so a lower loss is `better`."""

    a: str
    b: str
    metric: str
    difference: float
    interval: Interval
    verdict: Literal["better", "worse", "unclear"]
    detectable: float
    allows_for_seeds: bool


class Tracked(Record):
    run_id: str
    ui: str = ""  # How to open the run in the MLflow UI.
    delivered: bool = True  # False while records still wait for the tracking server.


class FinetuneResult(Tracked):
    model_uri: str
    best_epoch: int
    best_val_accuracy: float
    best_val_loss: float
    val_accuracy_interval: Interval
    test_accuracy: float | None
    test_loss: float | None
    test_accuracy_interval: Interval | None
    temperature: float
    classes: list[str]
    dataset_digest: str
    advice: list[str]


class Arm(Record):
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
    runs: list[Arm]
    summary: list[Cell]
    comparisons: list[Comparison]
    verdict: str


class TrialRow(Record):
    number: int
    run_id: str | None
    params: dict[str, Any]
    seed: int | None
    state: str
    value: float | None
    note: str = ""


class Ranked(Record):
    """One setting, over the seeds that it ran with."""

    name: str
    params: dict[str, Any]
    value: float
    interval: Interval
    seeds: int


class Winner(Ranked):
    run_id: str | None
    model_uri: str
    command: str


class SweepResult(Tracked):
    study: str
    storage: str
    objective: str
    trials: list[TrialRow]
    ranking: list[Ranked]
    finalists: list[Ranked]
    best: Winner
    search_comparisons: list[Comparison]
    finalist_comparisons: list[Comparison]
    test: Comparison | None
    confirmed: bool
    test_scorings: int
    verdict: str


class EvaluateResult(Tracked):
    split: str
    count: int
    accuracy: float
    accuracy_interval: Interval
    balanced_accuracy: float
    macro_f1: float
    loss: float
    uncalibrated_loss: float
    calibration_error: float


class Classified(Record):
    path: str
    label: str
    confidence: float
    probabilities: dict[str, float]


class Unreadable(Record):
    path: str
    error: str


class PredictResult(Record):
    predictions: list[Classified]
    unreadable: list[Unreadable]


class CompareResult(Record):
    split: str
    settings: dict[str, list[str]]  # The runs behind each side, under the id of the first.
    comparisons: list[Comparison]
    verdict: str


class CheckResult(Record):
    layout: str
    classes: list[str]
    counts: dict[str, int]
    class_counts: dict[str, dict[str, int]]
    imbalance: float
    digest: str
    duplicates: list[list[str]]
    conflicting: list[list[str]]
    dropped: list[str]
    crossing_groups: list[str]
    unreadable: list[str]
    notes: list[str]
    problems: list[str]  # What would stop a training.


class Written(Record):
    """Files that a command made."""

    path: str
    summary: str


class DemoResult(Tracked):
    synthetic: TransferResult
    finetune: FinetuneResult
    sweep: SweepResult
