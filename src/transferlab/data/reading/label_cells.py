"""From the cells of a table's row to its label."""

import json
import re

from transferlab.data.reading.tables import Table
from transferlab.runtime.errors import InputError
from transferlab.text.console import abbreviate

YES, NO = {"1", "1.0", "true", "yes"}, {"0", "0.0", "false", "no", ""}
_LIST = re.compile(r"""\[\s*(["'\]]|\d+\s*[,\]])|\{\s*"choices\"""")


def label(table: Table, number: int, columns: list[int]) -> str:
    """The label in this row, or an empty one. Several columns are one-hot."""
    row = table.rows[number]
    if len(columns) == 1:
        given = _listed(row[columns[0]].replace("\N{NO-BREAK SPACE}", " "))
    else:
        given = [table.header[column] for column in columns if row[column].lower() not in NO]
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
    return given[0] if given else ""


def _listed(cell: str) -> list[str]:
    """The labels in a cell that may hold a list, as JSON, Python or Label Studio write one."""
    if not _LIST.match(cell):
        return [cell]
    try:
        value = json.loads(cell if '"' in cell else cell.replace("'", '"'))
    except (ValueError, RecursionError):
        return [cell]
    value = value["choices"] if isinstance(value, dict) else value
    return [*map(str, value)] if isinstance(value, list) else [cell]


def joined(classes: set[str]) -> str | None:
    """A label that is made of others, such as 'rust scab' beside 'rust' and 'scab'."""
    for name in sorted(classes):
        for gap in (r"\s*[|;,]\s*", r"\s*[+&/]\s*", r"\s+"):
            known = [part in classes for part in re.split(gap, name)]
            if len(known) > 1 and (all(known) or ("|" in name and any(known))):
                return name
    return None
