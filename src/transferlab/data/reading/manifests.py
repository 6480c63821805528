"""What one table says of each image: its file, label, split and group."""

from dataclasses import dataclass
from functools import cached_property

from transferlab.data.reading import columns, label_cells
from transferlab.data.reading.image_paths import Locator
from transferlab.data.reading.tables import Table
from transferlab.runtime.errors import InputError
from transferlab.text import shell
from transferlab.text.console import abbreviate


@dataclass(slots=True)
class Row:
    table: Table
    number: int
    image: str
    split: str | None
    group: str
    label: str = ""  # Until its table is trusted for labels.

    @property
    def place(self) -> str:
        return self.table.place(self.number)

    @property
    def written(self) -> str:
        return self.table.rows[self.number][self.table.path].replace("\\", "/")


@dataclass(eq=False)
class Manifest:
    locator: Locator
    table: Table
    choices: list[columns.Choice]
    certain: bool  # Whether the first choice is meant, whatever the others.

    @cached_property
    def split_column(self) -> int | None:
        return columns.split_column(self.table, self.locator.tree.options)

    @cached_property
    def rows(self) -> list[Row]:
        table, tree = self.table, self.locator.tree
        splits = [table.split] * len(table.rows)
        if self.split_column is not None:
            splits = columns.splits(table, self.split_column)
        group = columns.group_column(table, tree.options)
        groups = [""] * len(table.rows) if group is None else table.column(group)
        paths = table.column(table.path)
        blank = [table.place(number) for number, path in enumerate(paths) if not path]
        if blank and not tree.options.skip_bad:
            raise InputError(
                f"{blank[0]} has no path or image. Fill it in, remove it, or give --skip-bad true."
            )
        if blank:
            tree.notes.append(f"Left out, with no path or image: {abbreviate(blank)}.")
        kept = [number for number, path in enumerate(paths) if path]
        found = self.locator.locate(table.name, [paths[n] for n in kept], [splits[n] for n in kept])
        images = zip(kept, found, strict=True)
        return [
            Row(table, n, image, splits[n], groups[n]) for n, image in images if tree.wants(image)
        ]

    @cached_property
    def images(self) -> set[str]:
        return {row.image for row in self.rows}

    @cached_property
    def labels(self) -> list[str]:
        """For each of `rows`, by the first choice."""
        multilabel = self.locator.tree.options.kind == "multilabel"
        given = label_cells.labels(self.table, self.choices[0], multilabel)
        return [given[row.number] for row in self.rows]

    @cached_property
    def classes(self) -> set[str]:
        return set(self.labels)

    @property
    def choice_titles(self) -> list[str]:
        """What to give as --label-column for each choice."""
        titles = [",".join(self.table.header[c] for c in choice) for choice in self.choices]
        return [shell.quote(title) for title in titles]

    def set_aside(self, reason: str) -> None:
        self.locator.tree.unused.setdefault(self.table.name, reason)
