"""Names that are one name in two spellings."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from transferlab.data.files import as_text


def unified(texts: Iterable[str]) -> dict[str, str]:
    """One spelling for each name, whose accents may be written in two ways, and for 3 and 3.0."""
    written, first = dict.fromkeys(texts), dict[str, str]()
    spellings = {}
    for text in written:
        whole = re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)
        plain = whole if whole in written else text
        spellings[text] = first.setdefault(unicodedata.normalize("NFC", plain), as_text(plain))
    return spellings


def notes(names: Iterable[str]) -> list[str]:
    by_letters = defaultdict(list)
    for name in dict.fromkeys(names):
        by_letters[name.casefold().strip()].append(repr(name))
    return [
        f"{' and '.join(alike)} are separate classes. If they are one, spell them alike."
        for alike in by_letters.values()
        if len(alike) > 1
    ]
