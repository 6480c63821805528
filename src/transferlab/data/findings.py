"""What the audit of a data set found, as `check` returns and prints it."""

from transferlab.results import Result


class CheckResult(Result):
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

    def blockers(self) -> list[str]:
        return self.problems

    def text(self) -> str:
        rows = [[*self.counts, "class"]]
        rows += [
            [*(str(c[name]) for c in self.class_counts.values()), name] for name in self.classes
        ]
        rows.append([*map(str, self.counts.values()), "in all"])
        return "\n".join(
            [
                f"{len(self.classes)} classes, read from {self.layout}. Digest {self.digest}.",
                *("".join(f"{cell:>7}" for cell in row[:-1]) + f"  {row[-1]}" for row in rows),
                f"Sets of duplicates: {len(self.duplicates)}",
                *(f"  {' = '.join(names[:6])}" for names in self.duplicates[:50]),
                *self.notes,
            ]
        )
