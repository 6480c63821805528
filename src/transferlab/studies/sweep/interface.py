"""The options and the result of a sweep."""

from typing import Any

from transferlab.config import WorkerOptions, setting
from transferlab.evaluation.comparisons import Comparison
from transferlab.results import Judged, Record, Tracked
from transferlab.runtime.tasks import Interval
from transferlab.text import shell


class SweepOptions(WorkerOptions):
    trials: int | None = setting(None, "Trials in all, counting earlier ones.", ge=1)
    minutes: float | None = setting(
        None, "The time that the whole study may take, confirmation included.", gt=0
    )
    seeds: int | None = setting(None, "Seeds that each setting is run with.", ge=1, le=1000)
    finalists: int | None = setting(
        None, "Settings that train again on fresh seeds. 0 skips confirmation.", ge=0
    )
    confirm_seeds: int | None = setting(None, "Fresh seeds for each finalist.", ge=2, le=1000)
    screen: bool = setting(True, "Search with cheaper trainings, if the spec says how.")
    study: str | None = setting(None, "Optuna study name.", min_length=1)
    storage: str | None = setting(None, "Optuna storage URL; also $TRANSFERLAB_STORAGE.")
    take_over: bool = setting(False, "Continue a study last driven from another host.")
    ray: str | None = setting(None, "Address of a Ray cluster to train on.")
    cpus_per_trial: float = setting(1, "Each Ray worker's CPUs.", gt=0)
    gpus_per_trial: float | None = setting(
        None, "Each Ray worker's GPUs. The default is 1 if the cluster has any.", ge=0
    )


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
    """The setting whose model the sweep hands over."""

    run_id: str | None
    model_uri: str
    command: str


class BestRate(Record):
    """The best learning rate tried at one batch size."""

    batch_size: int
    lr: float
    lr_range: Interval  # The lowest and highest of those tried that are not clearly worse.
    at_edge: bool  # Whether it is the lowest or highest tried, so that a better may lie beyond.
    value: float
    interval: Interval


class SweepResult(Tracked, Judged):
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
    screened: bool = False  # Whether `trials` and `ranking` are from cheaper trainings.
    dropped: list[Ranked] = []  # Finalists that stopped before their last seed.
    best_rates: list[BestRate] = []
    batch_size_comparisons: list[Comparison] = []

    def details(self) -> list[str]:
        return [
            *self.conclusion.notes,
            f"Model: {self.best.model_uri}",
            f"To train it again: {self.best.command}",
            f"To browse the trials: optuna-dashboard {shell.quote(self.storage)}",
        ]

    def rows(self) -> list[dict[str, Any]]:
        return [
            {"trial": each.number, **each.params, self.objective: each.value}
            | each.model_dump(include={"seed", "state", "run_id"})
            for each in self.trials
        ]
