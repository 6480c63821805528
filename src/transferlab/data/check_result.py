"""What the audit of a data set found, as `check` returns and prints it."""

from typing import Any

from transferlab.results import Result
from transferlab.text.console import abbreviate, count

_SETS_SHOWN = 15


def note(text: str, names: list[str]) -> list[str]:
    """A line about these names, if there are any."""
    return [f"{text} ({len(names):,}): {abbreviate(names, 3)}."] if names else []


class CheckResult(Result):
    """How a data set was read, and what is wrong with it."""

    layout: str
    classes: list[str]
    counts: dict[str, int]
    class_counts: dict[str, dict[str, int]]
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

    def headline(self) -> str:
        images = count(sum(self.counts.values()), "image")
        found = f"Found {images} in {count(len(self.classes), 'class')}, read from {self.layout}."
        if self.problems:
            return (
                f"{found}\nThey cannot be trained on as they are.\n"
                f"Mend the {count(len(self.problems), 'problem')} below, and check again."
            )
        dropped = count(len(self.dropped), "image")
        leaks = (
            f", and {dropped} that would flatter scores will be left out" if self.dropped else ""
        )
        return (
            f"{found}\nNothing stands in the way of training{leaks}.\n"
            "If the classes below are the ones that you meant, go on with `transferlab auto`."
        )

    def rows(self) -> list[dict[str, Any]]:
        splits = self.class_counts.items()
        return [{"class": name} | {s: sizes[name] for s, sizes in splits} for name in self.classes]

    def details(self) -> list[str]:
        rows = [[*self.counts, "class"]]
        rows += [
            [*(str(c[name]) for c in self.class_counts.values()), name] for name in self.classes
        ]
        rows.append([*map(str, self.counts.values()), "in all"])
        sets = list(zip(self.likeness, self.duplicates, strict=True))
        more = len(sets) - _SETS_SHOWN
        return [
            *("".join(f"{cell:>7}" for cell in row[:-1]) + f"  {row[-1]}" for row in rows),
            f"Sets of duplicates: {len(self.duplicates)}",
            *(f"  {kind}: {abbreviate(names, 4)}" for kind, names in sets[:_SETS_SHOWN]),
            *([f"  and {more:,} more, which --json and --save-dir show"] if more > 0 else []),
            *self.notes,
            f"Its digest, which changes if any image or label does, is {self.digest}.",
        ]
