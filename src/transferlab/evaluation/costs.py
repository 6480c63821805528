"""Reading --costs and --max-missed, which give a number to each of some classes."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from transferlab.runtime.errors import InputError, suggestion
from transferlab.text.console import abbreviate

# A name may hold commas and equals signs, so an entry ends only at a number before a comma.
_ENTRY = re.compile(r"\s*(.+?)\s*=\s*([-+]?[\d.]+(?:[eE][-+]?\d+)?)\s*(?:,|$)")


def entries_of(text: str) -> dict[str, float]:
    entries: dict[str, float] = {}
    place = 0
    while place < len(text):
        if not (entry := _ENTRY.match(text, place)):
            raise ValueError("write it as CLASS=COST, such as defect=10,crack=2.5")
        name, cost, place = entry[1], float(entry[2]), entry.end()
        if not 0 < cost < math.inf:
            raise ValueError(
                f"the cost of missing {name!r} must be above 0. A class that is not named costs 1"
            )
        if entries.setdefault(name, cost) != cost:
            raise ValueError(f"{name!r} is given two costs")
    return entries


def as_text(given: Any) -> str | None:
    """Costs from text or a mapping, in one spelling, so that equal costs are one setting."""
    if isinstance(given, Mapping):
        given = ",".join(f"{name}={cost}" for name, cost in given.items())
    if given in (None, "", "auto", "none", "None"):
        return None
    return ",".join(f"{name}={cost:.12g}" for name, cost in sorted(entries_of(str(given)).items()))


def shares_as_text(given: Any) -> str | None:
    """As `as_text`, for shares."""
    with suppress(ValueError):
        text = as_text(given)
        if all(share < 1 for share in entries_of(text or "").values()):
            return text
    raise ValueError("give each class one share between 0 and 1, such as defect=0.01 for 1%")


def named(text: str | None, classes: Sequence[str], option: str) -> dict[str, float]:
    entries = entries_of(text or "")
    for name in entries:
        if name not in classes:
            raise InputError(
                f"{option} names the class {name!r}, and the classes are "
                f"{abbreviate(list(classes), 20)}.{suggestion(name, classes)}"
            )
    return entries


def by_class(text: str | None, classes: Sequence[str]) -> tuple[float, ...]:
    """A cost for each class, or nothing if none was given."""
    entries = named(text, classes, "--costs")
    return tuple(entries.get(name, 1.0) for name in classes) if entries else ()
