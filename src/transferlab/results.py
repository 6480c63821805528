"""What all results share. A command's result is also the JSON that `--json` prints."""

import html
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, computed_field

from transferlab.text.console import count, redact
from transferlab.text.wording import duration

if TYPE_CHECKING:
    import pandas as pd


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, protected_namespaces=())


class Result(Record):
    """What a command returns. It prints as on the command line, and shows a table in a notebook."""

    def headline(self) -> str:
        """At most three sentences, a line each: what was found, how sure that is, and what next."""
        return ""

    def details(self) -> list[str]:
        return []

    def text(self) -> str:
        """For the terminal and for a run's description."""
        return "\n\n".join(filter(None, [self.headline(), "\n".join(self.details())]))

    def rows(self) -> list[dict[str, Any]]:
        """The main table. Unless a result has one of its own, it is one row of the plain fields."""
        plain = str | int | float | None
        return [{name: value for name, value in self if isinstance(value, plain)}]

    def to_frame(self) -> "pd.DataFrame":
        """The result's main table, as a pandas DataFrame."""
        import pandas as pd

        return pd.DataFrame(self.rows())

    def __str__(self) -> str:
        return self.text() or self.to_frame().to_string(max_rows=60, index=False)

    def _repr_html_(self) -> str:
        words = html.escape(redact(self.headline())).replace("\n", "<br>")
        return f"<p>{words}</p>{as_html(self.to_frame())}"

    def blockers(self) -> list[str]:
        """What makes the command line exit with 2, after it has printed the result."""
        return []


class Verdict(Record):
    """What a command concludes. Each of the first three fields is one sentence, or empty."""

    found: str
    sure: str = ""  # How sure that is.
    next: str = ""  # What to do now.
    notes: list[str] = []

    def headline(self) -> str:
        return "\n".join(filter(None, [self.found, self.sure, self.next]))

    def __str__(self) -> str:
        return "\n\n".join(filter(None, [self.headline(), "\n".join(self.notes)]))


class Judged(Result):
    """A result with a verdict, which `conclusion` has in parts and `verdict` as text."""

    conclusion: Verdict

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> str:
        return str(self.conclusion)

    def headline(self) -> str:
        return self.conclusion.headline()

    def details(self) -> list[str]:
        return self.conclusion.notes


def as_html(frame: "pd.DataFrame") -> str:
    """A table for a notebook. Its class keeps a $ in a name from being typeset."""
    return frame.to_html(max_rows=60, max_cols=20, classes="tex2jax_ignore mathjax_ignore")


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

    def headline(self) -> str:
        return self.summary


class Estimate(Result):
    """What a command is about to do. The time is that of the whole command."""

    trainings: int
    estimated_seconds: float
    notes: list[str] = []

    def headline(self) -> str:
        what = count(self.trainings, "training")
        return f"Plan: {what}, in about {duration(self.estimated_seconds)} on this machine."

    def details(self) -> list[str]:
        return self.notes


class DryRun(Exception):
    """Ends a command, under --dry-run, as soon as it has its estimate."""

    def __init__(self, estimate: Estimate) -> None:
        self.estimate = estimate
