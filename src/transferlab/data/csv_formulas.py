"""Escaping the CSV cells that a spreadsheet would run as formulas, and reading them back."""

import re
from typing import Any

_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_NUMBER = re.compile(r"'*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def _dangerous(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NUMBER.fullmatch(text)


def escape(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _dangerous(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _dangerous(cell[1:]) else cell
