"""The groups that the user names, by a table's column or by a pattern on the images' names."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from transferlab.data.files import as_text
from transferlab.runtime.errors import InputError
from transferlab.text.console import abbreviate, count

_MISSING = {"nan", "<na>", "#n/a", "null"}


def in_name(pattern: str, name: str) -> str:
    """The group that the pattern finds in a file's name or, if it has a slash, in its path."""
    match = re.search(pattern, name.rpartition("/")[2])
    if not match and "/" in pattern:
        match = re.search(pattern, name)
    return as_text(match[1 if match.re.groups else 0] or "") if match else ""


def _form(pattern: str, name: str) -> str:
    """What the names of one scheme have in common: 17L.png and 204R.jpg are both 0a."""
    stem = re.sub(r"\.\w+$", "", name.rpartition("/")[2])
    depth = name.count("/") if "/" in pattern else 0
    return "/" * depth + re.sub(r"\d+", "0", re.sub(r"[^\W\d_]+", "a", stem))


def naming(pattern: str | None, names: Iterable[str]) -> dict[str, Any]:
    """What a model keeps of its group pattern."""
    if not pattern:
        return {}
    return {"pattern": pattern, "forms": sorted({_form(pattern, name) for name in names})}


def by_naming(kept: Mapping[str, Any], names: Iterable[str]) -> list[str]:
    """Groups by a model's pattern. In a name of another form, such as 1.jpg, it finds none."""
    pattern, forms = kept["pattern"], set(kept["forms"])
    return [in_name(pattern, name) if _form(pattern, name) in forms else "" for name in names]


def in_column(cells: Sequence[str], hashes: Collection[str], is_logged: bool) -> list[str]:
    """Without the file hashes by which our own tables tie duplicates, which are found anew."""
    ours = not set(cells).isdisjoint(hashes) or (is_logged and not all(cells))
    return [
        "" if cell.lower() in _MISSING or (ours and re.fullmatch("[0-9a-f]{64}", cell)) else cell
        for cell in cells
    ]


def require(names: Sequence[str], groups: Sequence[str], cause: str, remedy: str) -> None:
    """An image without a group could fall on the other side from the rest of its patient."""
    if lacking := [name for name, group in zip(names, groups, strict=True) if not group]:
        raise InputError(f"{cause} {count(len(lacking), 'image')}: {abbreviate(lacking)}. {remedy}")
