"""What all results share. A command's result is also the JSON that `--json` prints."""

from pydantic import BaseModel, ConfigDict

from transferlab.wording import duration


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, protected_namespaces=())


class Result(Record):
    """What a command returns."""

    def text(self) -> str:
        """The findings, for the terminal and for a run's description."""
        return ""

    def blockers(self) -> list[str]:
        """What makes the command line exit with 2, after it has printed the result."""
        return []


class Tracked(Result):
    """The result of a command that logs a run."""

    run_id: str
    ui: str = ""  # How to open the run in the MLflow UI.
    delivered: bool = True  # False while records still wait for the tracking server.
    version: int | None = None  # In the registry, with --register.


class Written(Result):
    """Files that a command made."""

    path: str
    summary: str

    def text(self) -> str:
        return self.summary


class Estimate(Result):
    """What a command is about to do. The time is that of the whole command."""

    trainings: int
    estimated_seconds: float
    notes: list[str] = []

    def text(self) -> str:
        what = f"{self.trainings:,} training{'s' * (self.trainings != 1)}"
        plan = f"Plan: {what}, in about {duration(self.estimated_seconds)} on this machine."
        return "\n".join([plan, *self.notes])


class DryRun(Exception):
    """Ends a command, under --dry-run, as soon as it has its estimate."""

    def __init__(self, estimate: Estimate) -> None:
        self.estimate = estimate
