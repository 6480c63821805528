"""Which columns of a table hold the labels, the splits and the groups."""

import re
from collections.abc import Collection

from transferlab.data.options import DataOptions
from transferlab.data.reading import names, numbers
from transferlab.data.reading.label_cells import is_binary, listed, said_by
from transferlab.data.reading.preferences import best
from transferlab.data.reading.tables import Table
from transferlab.runtime.errors import InputError
from transferlab.text.console import abbreviate

# In order of preference, as `names.key` spells them.
_USUAL = {
    "label": "label labels class classname category target "
    "labelname categoryname classid labelid categoryid choice",
    "split": "split set subset partition",
    "group": "group groupid patient patientid subject subjectid",
}
# The split that 'no' means, in a yes-or-no column that is named for a split.
_OPPOSITE = {"train": "test", "val": "train", "test": "train"}
_NEVER_LABELS = re.compile(
    r"(image|img|file)?(width|height|size|bytes|format|hash|fingerprint|url|channels)|[whxy]\d?|[xy](min|max)"
    r"|roi.*|bbox.*|md5|sha\d*|.*(date|time|timestamp)|(created|updated)at|licen[cs]e|author"
    r"|pred(icted|iction)?|photographer|annotator|annotationid|notes?|comments?|unnamed\d*|index|k?fold"
    r"|suggested|transferlabcheck.*|"
)
MAYBE_GROUPS = re.compile(
    r"(lesion|case|study|series|slide|video|session|person|user|site)id|k?fold"
)

Choice = list[int]  # One way to take the labels: from a column, or from several that are one-hot.


def _usual(table: Table, role: str) -> list[int]:
    keys = [key for key in _USUAL[role].split() if key in table.keys]
    if keys and table.keys.count(keys[0]) > 1:
        raise InputError(f"{table.title} has two {role} columns of the same name. Remove one.")
    return [column for column in map(table.keys.index, keys) if column != table.path]


def _flagged_split(table: Table, column: int) -> str | None:
    """The split that 'yes' means in a column such as is_valid."""
    words = names.words(table.header[column])
    rest = [word for word in words if word not in ("is", "in", "for")]
    split = names.split_named("_".join(rest))
    # Alone, a header such as 'train' may be a class of a one-hot table.
    unmistakable = rest != words or _usual(table, "label")
    if split in _OPPOSITE and unmistakable and is_binary(table.column(column)):
        return split
    return None


def _holds_splits(table: Table, column: int) -> bool:
    if not names.split_named(table.rows[0][column]):
        return bool(_flagged_split(table, column))
    return all(map(names.split_named, set(table.column(column)) - {""}))


def split_column(table: Table, options: DataOptions) -> int | None:
    if options.split_column is not None:
        return table.find(options.split_column)
    taken = {table.path, *_usual(table, "label"), table.find(options.label_column)}
    if usual := _usual(table, "split"):
        return usual[0]
    found = [c for c in range(len(table.header)) if c not in taken and _holds_splits(table, c)]
    if len(found) > 1:
        raise InputError(
            f"Several columns of {table.title} give splits: "
            f"{abbreviate([table.header[c] for c in found])}. Choose one with --split-column."
        )
    return found[0] if found else None


def splits(table: Table, column: int) -> list[str | None]:
    cells = table.column(column)
    if split := _flagged_split(table, column):
        return [split if said_by(cell) else _OPPOSITE[split] for cell in cells]
    found = [names.split_in(cell) for cell in cells]
    if None in found:
        row = found.index(None)
        fault = f": the split {cells[row]!r} is not train, val or test"
        raise InputError(
            f"{table.place(row)}{fault if cells[row] else ' has no split'}. Correct it, or, if "
            f"the column {table.header[column]!r} holds no splits, give --split-column none."
        )
    return found


def group_column(table: Table, options: DataOptions) -> int | None:
    if options.group_column is not None:
        return table.find(options.group_column)
    return next((c for c in _usual(table, "group") if c != table.find(options.label_column)), None)


def label_choices(
    tables: list[Table], options: DataOptions, known: Collection[str]
) -> tuple[list[Choice], bool]:
    """The ways to label tables of one header, and whether the first is certainly meant.

    It is certain by an option or a usual header. `known` are the classes of the training folders.
    """
    table = tables[0]
    if options.label_pattern:
        return [], False
    if wanted := options.label_column:
        parts = [wanted] if table.find(wanted) is not None else wanted.split(",")
        named = [column for column in map(table.find, parts) if column is not None]
        return ([named], True) if len(named) == len(parts) else ([], False)
    taken = {table.path, split_column(table, options), group_column(table, options)}
    free = [column for column in range(len(table.header)) if column not in taken]
    cells = {column: [row[column] for each in tables for row in each.rows] for column in free}
    possible = [c for c in free if _could_be_labels(table.keys[c], cells[c])]
    usual = [column for column in _usual(table, "label") if column in free]
    binary = [c for c in free if table.has_header and is_binary(cells[c])]
    # A header such as height names the target if the table has nothing else to say.
    targets = [c for c in free if len(free) == 1 or _could_be_target(table.keys[c])]
    if options.kind == "regression" and table.has_header:
        numeric = [column for column in targets if numbers.among(cells[column])]
        if numeric and set(usual).isdisjoint(numeric):
            return [[c] for c in best(numeric, lambda c: c not in binary)], False
        usual = [column for column in usual if column in numeric] or usual
    # One odd cell must not take a label's column out of the set. Reading it names the cell.
    ticks = [c for c in free if table.has_header and c not in usual and is_binary(cells[c], 0.8)]
    if options.kind == "multilabel" and len(ticks) > 1:
        # A column of classes beside them, as of each image's main label, is a second reading.
        return [ticks, *([column] for column in usual)], False
    if usual:
        same = [c for c in {*usual, *possible} if one_to_one(cells[usual[0]], cells[c])]
        others = [column for column in possible if column not in same]
        rivals = [column for column in usual if column in others]
        if rivals and table.keys[usual[0]] != "label":
            return [[column] for column in (usual[0], *rivals)], False
        chosen = _worded([column for column in usual if column in same], cells)[0]
        return [[column] for column in (chosen, *others)], True
    if not table.has_header and len(free) == 1 and any(cells[free[0]]):
        return [free], True
    familiar = [c for c in free if any(cells[c]) and set(cells[c]) <= set(known)]
    if len(familiar) == 1:
        return [familiar], False
    others = [column for column in possible if column not in binary]
    if len(binary) > 1 and (not others or _are_one_hot([cells[c] for c in binary])):
        return [binary, *([column] for column in others)], False
    if len(possible) == 2 and one_to_one(cells[possible[0]], cells[possible[1]]):
        possible = _worded(possible, cells)
    if options.kind == "multilabel":
        possible = [column for column in targets if _holds_sets(cells[column])] or possible
    elif not possible and len(known) < 2 and _in_one_folder(table):
        possible = [c for c in targets if is_of_another_kind(cells[c])]
    choices = [[column] for column in possible]
    return choices + ([ticks] if len(ticks) > 1 and len(choices) > 1 else []), False


def _holds_sets(cells: list[str]) -> bool:
    several = sum(bool(re.search(r"^\[|[|;,]", cell)) for cell in cells)
    return several > len(cells) / 10 and not numbers.are_measurements(cells)


def is_of_another_kind(cells: list[str]) -> bool:
    """Whether the cells are measurements or lists, which need not repeat as classes do."""
    return numbers.are_measurements(cells) or all(listed(cell) is not None for cell in cells)


def _in_one_folder(table: Table) -> bool:
    """Whether the paths' folders, apart from those of splits, cannot be the classes."""
    folders = {names.folder_of(path.replace("\\", "/")) for path in table.column(table.path)}
    trails = {tuple(p for p in each.split("/") if not names.split_in(p)) for each in folders}
    return len(trails) == 1


def _could_be_target(key: str) -> bool:
    is_id = re.fullmatch(r"(image|img|photo|file|row|sample)?(id|n[or]|number)", key)
    return not (is_id or _NEVER_LABELS.fullmatch(key) or MAYBE_GROUPS.fullmatch(key))


def _could_be_labels(key: str, cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    repeats = 1 < len(set(filled)) <= max(2, len(filled) * 2 / 3)
    return repeats and not (_NEVER_LABELS.fullmatch(key) or MAYBE_GROUPS.fullmatch(key))


def _are_one_hot(columns: list[list[str]]) -> bool:
    return all(sum(bool(said_by(cell)) for cell in row) == 1 for row in zip(*columns, strict=True))


def _worded(columns: list[int], cells: dict[int, list[str]]) -> list[int]:
    """Of a class's number and its name, the name."""
    return best(columns, lambda c: None in map(names.whole_number, set(cells[c]) - {""}))


def one_to_one(first: list[str], second: list[str]) -> bool:
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))
