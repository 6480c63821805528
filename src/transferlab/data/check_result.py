"""What the audit of a data set found, as `check` returns and prints it."""

from typing import Any

from transferlab.results import Result
from transferlab.runtime.tasks import KINDS, Regression
from transferlab.text.console import abbreviate, count

_SETS_SHOWN = 15


def note(text: str, names: list[str]) -> list[str]:
    """A line about these names, if there are any."""
    return [f"{text} ({len(names):,}): {abbreviate(names, 3)}."] if names else []


class CheckResult(Result):
    """How a data set was read, and what is wrong with it."""

    layout: str
    task: str
    classes: list[str]  # Or the grades in order, or the labels. Numbers have none.
    counts: dict[str, int]
    class_counts: dict[str, dict[str, int]]
    values: dict[str, dict[str, float]]  # Of numbers: each split's lowest, median and highest.
    without_labels: dict[str, int]  # Of multilabel: each split's images that have none.
    imbalance: float
    digest: str
    duplicates: list[list[str]]
    likeness: list[str]  # Of each set of duplicates: identical or similar.
    conflicting: list[list[str]]
    dropped: list[str]
    crossing_groups: list[str]
    unreadable: list[str]
    notes: list[str]
    problems: list[str]  # What would stop a training.

    def blockers(self) -> list[str]:
        return self.problems

    @property
    def noun(self) -> str:
        return KINDS[self.task].noun

    def _shown(self, cell: float) -> str:
        """A count, or a value with enough figures to tell it from the others."""
        if not self.values:
            return str(cell)
        labels = [repr(value) for each in self.values.values() for value in each.values()]
        return Regression.for_labels(labels).shown(repr(cell))

    def _target(self) -> str:
        if self.task == "regression":
            low = min(each["lowest"] for each in self.values.values())
            high = max(each["highest"] for each in self.values.values())
            return f"with a number each, from {self._shown(low)} to {self._shown(high)}"
        names = count(len(self.classes), self.noun)
        return f"with any of {names}" if self.task == "multilabel" else f"in {names}"

    def headline(self) -> str:
        images = count(sum(self.counts.values()), "image")
        found = f"Found {images} {self._target()}, read from {self.layout}."
        if self.problems:
            return (
                f"{found}\nThey cannot be trained on as they are.\n"
                f"Mend the {count(len(self.problems), 'problem')} below, and check again."
            )
        dropped = count(len(self.dropped), "image")
        leaks = (
            f", and {dropped} that would flatter scores will be left out" if self.dropped else ""
        )
        plural = count(2, self.noun).removeprefix("2 ")
        meant = f"{plural} below {'rise in the order' if self.noun == 'grade' else 'are the ones'}"
        return (
            f"{found}\nNothing stands in the way of training{leaks}.\n"
            f"If the {meant} that you meant, go on with `transferlab auto`."
        )

    def rows(self) -> list[dict[str, Any]]:
        """A row for each class, grade or label, or for each end and the middle of the numbers."""
        by_split: dict[str, Any] = self.values or self.class_counts
        rows = [
            {self.noun: name} | {split: cells[name] for split, cells in by_split.items()}
            for name in next(iter(by_split.values()))
        ]
        if any(self.without_labels.values()):
            rows.append({self.noun: "(no label)", **self.without_labels})
        return rows

    def table(self) -> list[list[str]]:
        """`rows` as text, between a header and the numbers of images."""
        body = [
            [row[self.noun], *(self._shown(row[s]) for s in self.counts)] for row in self.rows()
        ]
        total = "images" if self.values or self.without_labels else "in all"
        return [[self.noun, *self.counts], *body, [total, *map(str, self.counts.values())]]

    def details(self) -> list[str]:
        rows = self.table()
        width = max(7, *(len(cell) + 1 for row in rows for cell in row[1:]))
        sets = list(zip(self.likeness, self.duplicates, strict=True))
        more = len(sets) - _SETS_SHOWN
        return [
            *("".join(cell.rjust(width) for cell in row[1:]) + f"  {row[0]}" for row in rows),
            f"Sets of duplicates: {len(self.duplicates)}",
            *(f"  {kind}: {abbreviate(names, 4)}" for kind, names in sets[:_SETS_SHOWN]),
            *([f"  and {more:,} more, which --json and --save-dir show"] if more > 0 else []),
            *self.notes,
            f"Its digest, which changes if any image or label does, is {self.digest}.",
        ]
