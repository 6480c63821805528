"""From the cells of a table's rows to their labels."""

import ast
import json
import re
from collections import Counter
from functools import lru_cache

from transferlab.data.reading import numbers
from transferlab.data.reading.tables import Table
from transferlab.runtime.errors import InputError
from transferlab.runtime.tasks.multilabel import as_label

_WORDS = dict.fromkeys(("true", "yes", "y", "x", "\N{CHECK MARK}"), True)
_WORDS |= dict.fromkeys(("false", "no", "n", ""), False)
_MOST_MARKS = 30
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
            cell = as_label(names) if as_lists or not names or listed(names[0]) else names[0]
        elif "\n" in cell:
            raise InputError(
                f"{table.place(row)}: the label runs over several lines. Is a quote left open?"
            )
        found.append(cell)
    return found


@lru_cache(maxsize=256)
def said_by(cell: str) -> bool | None:
    """Whether a cell says yes or no, as a word or as 1 or 0. None if it says something else."""
    if (number := numbers.parse(cell)) and not number.unit:
        return {1.0: True, 0.0: False}.get(min(number.values.values()))
    return _WORDS.get(cell.lower())


def is_binary(cells: list[str], share: float = 1) -> bool:
    """Whether this share of the filled cells say yes or no."""
    sizes = Counter(filter(None, cells))
    if len(sizes) > _MOST_MARKS:
        return False
    clear = sum(size for cell, size in sizes.items() if said_by(cell) is not None)
    return sizes.keys() == {"1", "-1"} or clear >= share * sizes.total() > 0


def _ticked(table: Table, columns: list[int], multilabel: bool) -> list[list[str] | None]:
    """For each row, the names of the columns that say yes, or None if nobody has filled it in."""
    said = {cell: said_by(cell) for cell in {row[c] for row in table.rows for c in columns}}
    if said.keys() == {"1", "-1"}:
        said["-1"] = False
    found = [[table.header[c] for c in columns if said[row[c]] is not False] for row in table.rows]
    if not multilabel and all(len(names) < 2 for names in found):
        return [*found]
    if any(cell and says is False for cell, says in said.items()):
        said[""] = None  # Where no is written out, a blank is an oversight.
    for number, row in enumerate(table.rows):
        odd = [column for column in columns if said[row[column]] is None]
        if odd and any(row[column] for column in columns):
            raise InputError(
                f"{table.place(number)} has {repr(row[odd[0]]) if row[odd[0]] else 'a blank'} in "
                f"the column {table.header[odd[0]]}. Write 1 if it has that label, or else 0."
            )
    rows = zip(found, table.rows, strict=True)
    return [None if said[row[columns[0]]] is None else names for names, row in rows]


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
    lengths, marks = set(map(len, given)), {mark for each in given for mark in each}
    are_bits = all(said_by(mark) is not None and mark[0] in "01tfTF" for mark in marks)
    if len(lengths) != 1 or min(lengths) < 2 or not are_bits:
        return lists
    return [each and [str(p) for p, mark in enumerate(each) if said_by(mark)] for each in lists]
