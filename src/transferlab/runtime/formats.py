"""The version stamped on everything that is stored and read back."""

import json
from typing import Any

from .errors import InputError

FORMAT_VERSION = 3


def check_version(found: object, what: str) -> None:
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{what} is damaged or was not written by transferlab.")
    if found > FORMAT_VERSION:
        raise InputError(
            f"{what} has format version {found}, and this transferlab reads up to "
            f"{FORMAT_VERSION}. Upgrade transferlab."
        )


def stored_text(content: dict[str, Any]) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, **content})


def read_stored(text: str, what: str) -> dict[str, Any]:
    try:
        stored = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{what} is damaged: {error}.") from error
    check_version(stored.pop("format_version", None), what)
    return dict(stored)
