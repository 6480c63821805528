"""The column that ties a table from `review` or `select` to the set that it was made from.

Its header is such as `transferlab_check task=regression&label_column=grams`, for how that was read.
A cell is such as `sha256:0f3a9c51d2e87b64 label=007`. After the start of the file's hash come the
row's label and group, if a spreadsheet would take them for numbers and spell them otherwise.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import parse_qsl, urlencode

from transferlab.data.dataset import Item
from transferlab.data.options import DataOptions
from transferlab.data.reading.manifests import Manifest, Row
from transferlab.data.reading.tables import Table
from transferlab.data.reading.tree import Entry, Tree
from transferlab.runtime.errors import InputError
from transferlab.runtime.tasks import KINDS
from transferlab.text.console import abbreviate, count

COLUMN = "transferlab_check"
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
# What these options found in the set is in the table's columns path, label, split and group.
_SPENT = ("path_column", "label_column", "split_column", "group_column", "label_pattern")


def origin(manifests: Sequence[Manifest], options: DataOptions) -> dict[str, str]:
    """The options that read the user's own files, which earlier rounds of labelling hand on."""
    found = {}
    for manifest in manifests[:1]:
        columns = manifest.locator.tree.label_columns
        found = {"label_column": ",".join(columns)} | _noted(manifest.table)
    found |= {name: value for name in _SPENT if (value := getattr(options, name))}
    return {
        name: found[name] for name in _SPENT if found.get(name) not in (None, "", "none", "label")
    }


def header(kind: str, origin: dict[str, str]) -> str:
    return f"{COLUMN} {urlencode({'task': kind} | origin)}"


def _noted(table: Table) -> dict[str, str]:
    column = column_of(table)
    return {} if column is None else dict(parse_qsl(table.header[column].partition(" ")[2]))


def column_of(table: Table) -> int | None:
    return next((n for n, title in enumerate(table.header) if title.split(" ")[0] == COLUMN), None)


def options_for(tree: Tree, table: Table) -> DataOptions:
    """Such a table reads as its set did, with the options that the set needed or without them."""
    if not (noted := _noted(table)) or table.find("label") is None:
        return tree.options
    spent = [name for name in _SPENT if noted.get(name) == getattr(tree.options, name)]
    options = tree.options.model_copy(update=dict.fromkeys(spent))
    if options.label_pattern or options.label_column not in (None, "label"):
        return options
    if options.kind == "auto" and (kind := noted.get("task")) in KINDS:
        options = options.model_copy(update={"task": kind})
        if kind != "classification":
            tree.notes.append(f"The task is {kind}, as it was when {table.title} was made.")
    return options.model_copy(update={"label_column": "label"})


def respelled(name: str) -> str:
    """As a spreadsheet would save it."""
    if _NUMBER.fullmatch(name):
        return f"{float(name):.15g}"
    return name.upper() if name.lower() in ("true", "false") else name


def confusable(names: Iterable[str]) -> set[str]:
    """Those that a spreadsheet would make one, such as 7 and 07."""
    distinct = set(names)
    sharers = Counter(map(respelled, distinct))
    return {name for name in distinct if sharers[respelled(name)] > 1}


def marks(items: Sequence[Item], labels: Sequence[str]) -> list[str]:
    """A cell for each image, given the cells of its label."""
    cells = [_content(item.hash) for item in items]
    for role, names in {"label": labels, "group": [item.own_group for item in items]}.items():
        lost = confusable(names)
        for place, name in enumerate(names):
            if respelled(name) != name and name not in lost:
                cells[place] += f" {role}={name}"
    return cells


def _content(file_hash: str) -> str:
    return f"sha256:{file_hash[:16]}"


def _marked(manifests: Sequence[Manifest]) -> Iterator[tuple[Row, list[str]]]:
    """The rows of such tables, each with the parts of its mark."""
    for manifest in manifests:
        if (column := column_of(manifest.table)) is not None:
            for row in manifest.rows:
                yield row, manifest.table.rows[row.number][column].split(" ")


def as_spelled(manifests: Sequence[Manifest], entries: list[Entry], kind: str) -> list[Entry]:
    """The entries with their names as they were before a spreadsheet saved them."""
    names = [each.partition("=") for _, parts in _marked(manifests) for each in parts[1:]]
    spellings = {(role, respelled(name)): name for role, _, name in names}
    if kind in ("regression", "multilabel"):  # Their cells are no names.
        spellings = {key: name for key, name in spellings.items() if key[0] == "group"}
    if not spellings:
        return entries
    return [
        entry._replace(
            label=spellings.get(("label", respelled(entry.label)), entry.label),
            group=spellings.get(("group", respelled(entry.group)), entry.group),
        )
        for entry in entries
    ]


def check_contents(manifests: Sequence[Manifest], entries: list[Entry], hashes: list[str]) -> None:
    """Refuse labels that were given to other pictures."""
    contents = {entry.name: _content(each) for entry, each in zip(entries, hashes, strict=True)}
    strangers = [
        row
        for row, (content, *_) in _marked(manifests)
        if content and content != contents.get(row.image, content)
    ]
    if strangers:
        files = f"{count(len(strangers), 'file')} ({abbreviate([r.image for r in strangers], 3)})"
        raise InputError(
            f"{strangers[0].table.title} does not belong to these images: it was made for other "
            f"pictures than those in {files}. Put back the files that were labelled. If you only "
            f"resized or converted them, empty the cells of the column {COLUMN}."
        )
