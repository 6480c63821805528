"""The table that `review` and `select` hand over: the whole set, with the rows to work on first."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from transferlab.data import label_marks
from transferlab.data.dataset import Item
from transferlab.data.files import as_text
from transferlab.data.options import DataOptions
from transferlab.data.reading import names
from transferlab.data.reading.manifests import Manifest
from transferlab.host.paths import replacing, results_folder, user_path
from transferlab.reports import tables
from transferlab.runtime.tasks import Classification, Regression, Task
from transferlab.studies.labelling.labelled_probe import Opinion
from transferlab.text import shell

_NOTES = ("suggested", "score")
_OWN = {"path", "label", "split", "group", *_NOTES}


@dataclass(frozen=True)
class LabelTable:
    header: list[str]  # It begins with the path and the label.
    rows: list[list[str]]
    origin: dict[str, str]  # The user's own names for its columns, by option.

    def write(self, file: Path, notes: Mapping[str, Sequence[object]]) -> None:
        """`notes` are further columns beside the label, for the first rows."""
        rows: list[Sequence[object]] = [
            [*row[:2], *(each[n] if n < len(each) else "" for each in notes.values()), *row[2:]]
            for n, row in enumerate(self.rows)
        ]
        header = [*self.header[:2], *notes, *self.header[2:]]
        # Excel reads UTF-8 only after a byte order mark, which other programs do not expect.
        plain = all(str(cell).isascii() for row in [header, *rows] for cell in row)
        with replacing(file) as partial:
            tables.write(partial, header, rows, "utf-8" if plain else "utf-8-sig")


def new_files(save_dir: Path | None, usual: str, data: DataOptions) -> tuple[Path, Path]:
    """Names for the page and the manifest. An earlier manifest may hold work, so it stays."""
    folder = results_folder(save_dir or user_path(usual), data.data_root)
    endings = (f"-{number}" if number > 1 else "" for number in count(1))
    pairs = ((folder / f"report{end}.html", folder / f"labels{end}.csv") for end in endings)
    return next(pair for pair in pairs if not any(file.exists() for file in pair))


def of(opinion: Opinion, data: DataOptions, first: Sequence[Item]) -> LabelTable:
    """Those of the `first` images that are new have an empty label."""
    dataset = opinion.dataset
    everything = (item for items in dataset.splits.values() for item in items)
    items = list(dict.fromkeys([*first, *everything]))
    labels = cells(dataset.task, [item.label for item in items])
    columns = {"path": [as_text(str(item.path)) for item in items], "label": labels}
    if len(dataset.splits) > 1:  # Written down, the splits stay as they are when labels change.
        columns["split"] = [str(item.split) for item in items]
    if any(item.own_group for item in items):
        columns["group"] = [item.own_group for item in items]
    for title, by_path in _other_columns(opinion.manifests).items():
        columns[title] = [by_path.get(item.path, "") for item in items]
    named = isinstance(dataset.task, Classification)
    marks = label_marks.marks(items, labels if named else [])
    origin = label_marks.origin(opinion.manifests, data)
    columns[label_marks.header(dataset.task.name, origin)] = marks
    return LabelTable([*columns], [[*row] for row in zip(*columns.values(), strict=True)], origin)


def options_for(data: DataOptions) -> str:
    """What a command needs beside --data-root, to read the table as this set was read."""
    return f" --grades {shell.quote(data.grades)}" if data.grades else ""


def cells(task: Task, labels: Sequence[str]) -> list[str]:
    if isinstance(task, Regression):
        return [label.removesuffix(".0") for label in labels]
    listed = {name: json.dumps([name]) for name in awkward(task)}
    return [listed.get(label, label) for label in labels]


def suggestions(task: Task, labels: Sequence[str]) -> list[str]:
    """As cells, with no more figures than a model's guess deserves."""
    if isinstance(task, Regression):
        return [*map(task.shown, labels)]
    return cells(task, labels)


def awkward(task: Task) -> list[str]:
    """The classes that a plain cell would not give back as they are. Each goes in a JSON list."""
    if not isinstance(task, Classification):
        return []
    lost = label_marks.confusable(task.outputs)
    return [
        name
        for name in task.outputs
        if name in lost or name != name.strip() or not name.isprintable() or name[0] in "[{("
    ]


def _other_columns(manifests: Sequence[Manifest]) -> dict[str, dict[Path, str]]:
    """The user's columns, but those of the labels and splits, with each image's cell."""
    found: dict[str, dict[Path, str]] = defaultdict(dict)
    for manifest in (each for each in manifests if each.table.has_header):
        table, tree = manifest.table, manifest.locator.tree
        replaced = {manifest.split_column}
        if any(row.label for row in manifest.rows) and manifest.choices:
            replaced |= {*manifest.choices[0]}
        if table.keys[table.path] == "path":
            replaced.add(table.path)
        if any(row.group for row in manifest.rows) and tree.options.group_column in (None, "group"):
            replaced.add(table.find("group"))
        if (marked := label_marks.column_of(table)) is not None:
            replaced |= {marked, *map(table.find, _NOTES)}
        paths = {row.number: tree.path(row.image) for row in manifest.rows}
        for column, title in enumerate(table.header):
            if column in replaced:
                continue
            while names.key(title) in _OWN or (title != table.header[column] and table.find(title)):
                title = f"original {title}"
            found[title] |= {path: table.rows[number][column] for number, path in paths.items()}
    return found
