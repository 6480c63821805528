"""Which columns of a table hold the labels, the splits and the groups."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from transferlab.data.options import DataOptions
from transferlab.data.reading import names
from transferlab.data.reading.tables import Table
from transferlab.runtime.errors import InputError
from transferlab.text import shell
from transferlab.text.console import abbreviate

# In order of preference, as `names.key` spells them.
_USUAL = {
    "label": "label labels class classname category target "
    "labelname categoryname classid labelid categoryid choice",
    "split": "split set subset partition",
    "group": "group groupid patient patientid subject subjectid",
}
# Headers of yes-or-no columns, with the split that each answer means.
_FLAGS = {"train": ("train", "test"), "val": ("val", "train"), "test": ("test", "train")}
_YES, _NO = {"1", "1.0", "true", "yes"}, {"0", "0.0", "false", "no", ""}
_NEVER_LABELS = re.compile(
    r"(image|img|file)?(width|height|size|bytes|format|hash|fingerprint|url|channels)|[whxy]\d?|[xy](min|max)"
    r"|roi.*|bbox.*|md5|sha\d*|.*(date|time|timestamp)|(created|updated)at|licen[cs]e|author"
    r"|pred(icted|iction)?|photographer|annotator|annotationid|notes?|comments?|unnamed\d*|index|k?fold|"
)
_MAYBE_GROUPS = re.compile(
    r"(lesion|case|study|series|slide|video|session|person|user|site)id|k?fold"
)


@dataclass(frozen=True)
class Labels:
    """The columns that give the labels, several if one-hot, and those that could as well."""

    columns: tuple[int, ...] = ()
    certain: bool = False  # By an option or a usual header, and not by elimination.
    rivals: list[str] = field(default_factory=list)


def _usual(table: Table, role: str) -> list[int]:
    found = [table.keys.index(key) for key in _USUAL[role].split() if key in table.keys]
    for column in found[:1]:
        if table.keys.count(table.keys[column]) > 1:
            raise InputError(f"{table.title} has two {role} columns of the same name. Remove one.")
    return [column for column in found if column != table.path]


def _option(table: Table, role: str, options: DataOptions) -> list[int] | None:
    """The column that an option names, where this table has it. 'none' turns the role off."""
    wanted = getattr(options, f"{role}_column")
    if wanted is None:
        return None
    column = table.find(wanted)
    return [] if column is None else [column]


def _flag(table: Table, column: int) -> tuple[str, str] | None:
    header = table.header[column]
    words = [word for word in names.words(header) if word not in ("is", "in", "for")]
    meaning = _FLAGS.get(names.split_named("_".join(words)) or "")
    # Alone, a header such as 'train' may be a class of a one-hot table.
    unmistakable = words != names.words(header) or _usual(table, "label")
    if meaning and unmistakable and _is_binary(table.column(column)):
        return meaning
    return None


def _is_binary(cells: list[str]) -> bool:
    return any(cells) and {cell.lower() for cell in set(cells)} <= _YES | _NO


def split_column(table: Table, options: DataOptions) -> int | None:
    found = _option(table, "split", options)
    if found is None:
        taken = {table.path, *_usual(table, "label"), *(_option(table, "label", options) or ())}
        found = _usual(table, "split") or [
            column
            for column in range(len(table.header))
            if column not in taken and (_flag(table, column) or _holds_splits(table, column))
        ]
        if len(found) > 1 and not _usual(table, "split"):
            titles = abbreviate([table.header[column] for column in found])
            raise InputError(
                f"Several columns of {table.title} give splits: {titles}. "
                "Choose one with --split-column."
            )
    return found[0] if found else None


def _holds_splits(table: Table, column: int) -> bool:
    if not names.split_named(table.rows[0][column]):
        return False
    return all(map(names.split_named, set(table.column(column)) - {""}))


def splits(table: Table, column: int) -> list[str]:
    cells = table.column(column)
    if flag := _flag(table, column):
        return [flag[cell.lower() not in _YES] for cell in cells]
    found = [names.split_in(cell) or "" for cell in cells]
    if "" in found:
        row = found.index("")
        what = (
            f": the split {cells[row]!r} is not train, val or test"
            if cells[row]
            else " has no split"
        )
        raise InputError(
            f"{table.place(row)}{what}. Correct it, or, if the column "
            f"{table.header[column]!r} holds no splits, give --split-column none."
        )
    return found


def group_column(table: Table, options: DataOptions) -> int | None:
    found = _option(table, "group", options)
    if found is None:
        found = [c for c in _usual(table, "group") if [c] != _option(table, "label", options)]
    return found[0] if found else None


def maybe_groups(table: Table) -> list[str]:
    return [
        title
        for column, title in enumerate(table.header)
        if _MAYBE_GROUPS.fullmatch(table.keys[column])
        and len(set(table.column(column))) < len(table.rows)
    ]


def choose_labels(tables: list[Table], options: DataOptions, known: Collection[str]) -> Labels:
    """For tables of one header. `known` are classes that the rest of the set is known to have."""
    table = tables[0]
    if wanted := options.label_column:
        parts = [wanted] if table.find(wanted) is not None else wanted.split(",")
        named = [column for part in parts if (column := table.find(part)) is not None]
        return Labels(tuple(named), True) if len(named) == len(parts) else Labels()
    taken = {table.path, split_column(table, options), group_column(table, options)}
    cells = {
        column: [row[column] for each in tables for row in each.rows]
        for column in range(len(table.header))
        if column not in taken
    }
    possible = [c for c in cells if _could_be_labels(table.keys[c], cells[c])]
    if usual := [column for column in _usual(table, "label") if column in cells]:
        return _by_header(table, usual, possible, cells)
    if not table.has_header and len(cells) == 1:
        return Labels(tuple(cells), True) if any(*cells.values()) else Labels()
    familiar = [c for c in cells if any(cells[c]) and set(cells[c]) <= set(known)]
    if len(familiar) == 1:
        return Labels(tuple(familiar))
    binary = [c for c in cells if _is_binary(cells[c]) and table.has_header]
    choices: list[tuple[int, ...]] = [(column,) for column in possible]
    if len(binary) > 1:
        ones = [
            sum(cell.lower() in _YES for cell in row)
            for row in zip(*map(cells.get, binary), strict=True)
        ]
        if set(ones) == {1} or set(possible) <= set(binary):
            choices = [tuple(binary), *(choice for choice in choices if choice[0] not in binary)]
    if len(choices) == 2 and all(len(choice) == 1 for choice in choices):
        worded = [choice for choice in choices if not _are_numbers(cells[choice[0]])]
        if len(worded) == 1 and one_to_one(*(cells[choice[0]] for choice in choices)):
            choices = worded
    if len(choices) == 1:
        return Labels(choices[0])
    return Labels(rivals=[title(table, choice) for choice in choices])


def title(table: Table, columns: tuple[int, ...]) -> str:
    """What to give as --label-column for these columns."""
    return shell.quote(",".join(table.header[column] for column in columns))


def _by_header(
    table: Table, usual: list[int], possible: list[int], cells: dict[int, list[str]]
) -> Labels:
    first = usual[0]
    same = [column for column in usual if one_to_one(cells[first], cells[column])]
    differing = [column for column in usual if column not in same and column in possible]
    if differing and table.keys[first] != "label":
        return Labels(rivals=[title(table, (column,)) for column in (first, *differing)])
    # Of a class's number and its name, the name.
    chosen = next((column for column in same if not _are_numbers(cells[column])), first)
    rivals = [c for c in possible if not one_to_one(cells[first], cells[c])]
    return Labels((chosen,), True, [title(table, (column,)) for column in rivals])


def _could_be_labels(key: str, cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    repeats = 1 < len(set(filled)) <= max(2, len(filled) * 2 / 3)
    return repeats and not (_NEVER_LABELS.fullmatch(key) or _MAYBE_GROUPS.fullmatch(key))


def _are_numbers(cells: list[str]) -> bool:
    return all(names.whole_number(cell) is not None for cell in set(cells) - {""})


def one_to_one(first: list[str], second: list[str]) -> bool:
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


def labels(table: Table, columns: tuple[int, ...]) -> list[str]:
    """Each row's one label, or an empty one."""
    found = []
    for number, row in enumerate(table.rows):
        if len(columns) > 1:
            given = [table.header[c] for c in columns if row[c].lower() not in _NO]
        else:
            given = _listed(row[columns[0]].replace("\N{NO-BREAK SPACE}", " "))
        if len(given) > 1:
            remedy = ", or train on one column with --label-column" if len(columns) > 1 else ""
            raise InputError(
                f"{table.place(number)} has several labels ({abbreviate(given)}), but an image "
                f"can have only one class. Give each image one label{remedy}."
            )
        if given and "\n" in given[0]:
            raise InputError(
                f"{table.place(number)}: the label runs over several lines. Is a quote left open?"
            )
        found.append(given[0] if given else "")
    return found


def _listed(cell: str) -> list[str]:
    """The labels in a cell that may hold a list, as JSON, Python or Label Studio write one."""
    if not re.match(r"""\[\s*(["'\]]|\d+\s*[,\]])|\{\s*"choices\"""", cell):
        return [cell]
    try:
        value = json.loads(cell if '"' in cell else cell.replace("'", '"'))
    except (ValueError, RecursionError):
        return [cell]
    value = value["choices"] if isinstance(value, dict) else value
    return [*map(str, value)] if isinstance(value, list) else [cell]


def joined_label(classes: set[str]) -> str | None:
    """A label that is made of others, such as 'rust scab' beside 'rust' and 'scab'."""
    for label in sorted(classes):
        for gap in (r"\s*[|;,]\s*", r"\s*[+&/]\s*", r"\s+"):
            parts = re.split(gap, label)
            if len(parts) > 1 and (
                set(parts) <= classes or ("|" in label and set(parts) & classes)
            ):
                return label
    return None
