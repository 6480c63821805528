"""From the cells of a table's rows to their labels."""

import ast
import json
import re

from transferlab.data.reading.tables import Table
from transferlab.runtime.errors import InputError
from transferlab.runtime.tasks.multilabel import as_label

YES = {"1", "1.0", "1,0", "1.00", "1,00", "true", "yes", "y", "x", "\N{CHECK MARK}"}
NO = {"0", "0.0", "0,0", "0.00", "0,00", "false", "no", "n", ""}
_ITEM = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|-?\d++(?:\.\d*+)?+|true|false|True|False)"""
# As JSON, Python or numpy write one. A single item in round brackets needs its comma.
_ITEMS = rf"\s*+(?:{_ITEM}[,\s]*+)*+"
_LIST = re.compile(rf"""\[{_ITEMS}\]|\((?=['"].*,){_ITEMS}\)|\{{(?=['"]){_ITEMS}\}}""", re.DOTALL)


def labels(table: Table, columns: list[int], multilabel: bool) -> list[str]:
    """Each row's label. Where a row has several or none, the label is their JSON list."""
    if len(columns) > 1 or (multilabel and is_binary(table.column(columns[0]))):
        cells, lists = [""] * len(table.rows), _ticked(table, columns, multilabel)
    else:
        cells = [cell.replace("\N{NO-BREAK SPACE}", " ") for cell in table.column(columns[0])]
        lists = _without_vectors([*map(listed, cells)])
    sizes = {len(each) for each in lists if each is not None}
    # Among columns, a row without a mark is more often a row without its class.
    as_lists = multilabel or bool(sizes - ({0, 1} if columns[1:] else {1}))
    found = []
    for row, (cell, names) in enumerate(zip(cells, lists, strict=True)):
        if names is not None:
            cell = as_label(names) if as_lists or not names else names[0]
        elif "\n" in cell:
            raise InputError(
                f"{table.place(row)}: the label runs over several lines. Is a quote left open?"
            )
        found.append(cell)
    return found


def is_binary(cells: list[str]) -> bool:
    marks = {cell.lower() for cell in set(cells)}
    return any(cells) and (marks <= YES | NO or marks == {"1", "-1"})


def _ticked(table: Table, columns: list[int], multilabel: bool) -> list[list[str] | None]:
    """For each row, the names of the columns that say yes."""
    marks = {row[column].lower() for row in table.rows for column in columns}
    no = {"-1"} if marks == {"1", "-1"} else NO
    found = [[table.header[c] for c in columns if row[c].lower() not in no] for row in table.rows]
    if not multilabel and all(len(names) < 2 for names in found):
        return [*found]
    # Where no is written out, a blank is a cell that nobody has filled in.
    allowed = YES | no - {""} if marks & no - {""} else YES | no
    for number, row in enumerate(table.rows):
        odd = [column for column in columns if row[column].lower() not in allowed]
        if odd and any(row[column] for column in columns):
            raise InputError(
                f"{table.place(number)} has {repr(row[odd[0]]) if row[odd[0]] else 'a blank'} in "
                f"the column {table.header[odd[0]]}. Write 1 if it has that label, or else 0."
            )
    filled = [any(row[column] for column in columns) or "" in allowed for row in table.rows]
    return [names if is_filled else None for names, is_filled in zip(found, filled, strict=True)]


def listed(cell: str) -> list[str] | None:
    """The labels in a cell that holds a list, or Label Studio's choices."""
    try:
        if cell.startswith("{") and '"choices"' in cell:
            cell = json.dumps(json.loads(cell)["choices"])
        if not _LIST.fullmatch(cell):
            return None
        return [name for item in re.findall(_ITEM, cell) if (name := _unquoted(item))]
    except (ValueError, SyntaxError, KeyError, RecursionError):
        return None


def _unquoted(item: str) -> str:
    if item[0] == '"':
        return json.loads(item)
    return ast.literal_eval(item) if item[0] == "'" else item.removesuffix(".")


def _without_vectors(lists: list[list[str] | None]) -> list[list[str] | None]:
    """Lists of 0 and 1, all of one length, name the labels by their places."""
    given = [each for each in lists if each is not None]
    lengths, marks = set(map(len, given)), {mark.lower() for each in given for mark in each}
    if len(lengths) != 1 or min(lengths) < 2 or not marks <= YES - {"x", "y"} | NO - {"n"}:
        return lists
    return [each and [str(p) for p, m in enumerate(each) if m.lower() in YES] for each in lists]
