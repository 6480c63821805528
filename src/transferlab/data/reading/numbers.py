"""Numbers as people and spreadsheets write them: 12.5, 12,5, 1 200, 1.2E+03, 12 kg or $12."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from transferlab.runtime.errors import InputError

# Up to this many values that repeat may as well be classes or grades.
MOST_GRADES = 20
_LONGEST = 60
_CELL = re.compile(
    r"([+-]?)([$€£¥]?) ?([+-]?[0-9.,][0-9.,' ]*?(?:[eE][+-]?[0-9]+)?) ?([^0-9\s.,+-][^0-9]{0,11})?"
)
# By the decimal mark. The other mark, a space or an apostrophe may part the thousands.
_FORMS = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d?\d?([{other}' ]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_PLAIN = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")
_PLAIN |= {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}  # As East Asian keyboards type.
_OWED = re.compile(r"^\((.+)\)$|^(.*\d)-$")  # Accountants write -5 as (5) or 5-.


class Number(NamedTuple):
    unit: str
    values: dict[str, float]  # By each decimal mark with which it can be read.

    @property
    def is_whole(self) -> bool:
        # From 2**53 on, every float is whole.
        return all(value.is_integer() and abs(value) < 2**53 for value in self.values.values())


def parse(cell: str) -> Number | None:
    plain = " ".join(cell.translate(_PLAIN).split())
    if len(plain) > _LONGEST or not (match := _CELL.fullmatch(_OWED.sub(r"-\1\2", plain))):
        return None
    sign, currency, digits, unit = match.groups("")
    values = {
        mark: float(re.sub(rf"[^\deE+\-{mark}]", "", sign + digits).replace(",", "."))
        for mark, form in _FORMS.items()
        if form.fullmatch(sign + digits)
    }
    finite = values and all(map(math.isfinite, values.values()))
    return Number(currency + unit, values) if finite else None


def among(cells: Iterable[str]) -> dict[str, Number]:
    """The cells that are numbers of the commonest unit, if most of the filled cells are."""
    sizes = Counter(filter(None, cells))
    found = {cell: number for cell in sizes if (number := parse(cell))}
    units = Counter[str]()
    for cell, number in found.items():
        units[number.unit] += sizes[cell]
    usual = [unit for unit, size in units.items() if 2 * size > sizes.total()]
    return {cell: number for cell, number in found.items() if number.unit in usual}


def are_measurements(cells: list[str]) -> bool:
    """Whether they have fractions, and values too many, or too few, to be classes."""
    found = among(cells)
    # A column with one 2.5 among its class numbers holds a slip, and no measurements.
    measured = [c for c, n in found.items() if not n.is_whole or re.search(r"[.,]\d+[eE]", c)]
    fractions = len(measured) > len(found) / 10
    return fractions and not 1 < len(found) <= min(MOST_GRADES, len(cells) / 3)


def read(cells: list[str], place: Callable[[str], str]) -> dict[str, float]:
    """The value of each cell. Those that fit one decimal mark alone settle it for the others."""
    found = among(cells)
    for cell in cells:
        if cell not in found:
            others = f", as others such as {next(iter(found))!r} are" if found else ""
            what = "in the same unit" if found and parse(cell) else "a finite number"
            raise InputError(
                f"{place(cell)}: {cell[:80]!r} is not {what}{others}. Correct it or remove it."
            )
    marks = {mark for number in found.values() if len(number.values) == 1 for mark in number.values}
    # 1.250 has a decimal point, unless it stands beside 980, which has no decimals at all.
    if not marks and all("." in cell for cell in found):
        marks = {"."}
    values = {}
    for cell, number in found.items():
        readings = sorted(set(number.values.values()))
        if len(readings) > 1 and len(marks) != 1:
            raise InputError(
                f"{place(cell)}: {cell!r} could be {readings[0]:g} or {readings[1]:.0f}. "
                "If that is a decimal mark, add a 0 to the decimals of this one number. "
                "If not, write all the numbers without marks for thousands."
            )
        values[cell] = (number.values[min(marks)] if readings[1:] else readings[0]) + 0.0  # No -0.
    return values
