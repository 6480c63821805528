"""Names that are one name in two spellings, and names that say there is no label."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from transferlab.data.files import as_text

_NO_LABEL = re.compile(
    r"#(n/a|nv|name\?|[a-z/0_]+!)|n/a|<na>|nan|null|tbd|to[ _-]?(do|label|sort|be[ _-]?labell?ed)"
    r"|un(labell?ed|sorted|assigned)|(no|not)[ _-]?label(l?ed)?|(new|untitled) folder[ (\d)]*",
    re.IGNORECASE,
)
_PERHAPS_NONE = {"na", "none", "unknown", "missing", "-1"}
_MARKS = re.compile(r"[?\-\N{EN DASH}\N{EM DASH}._/]+")
_RARE = 4  # A slip is at least this many times rarer than the name that was meant.


def unified(texts: Iterable[str]) -> dict[str, str]:
    """One spelling for each name, whose accents may be written in two ways, and for 3 and 3.0."""
    written, first = dict.fromkeys(texts), dict[str, str]()
    spellings = {}
    for text in written:
        whole = re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)
        plain = whole if whole in written else text
        spellings[text] = first.setdefault(unicodedata.normalize("NFC", plain), as_text(plain))
    return spellings


def placeholders(names: Collection[str]) -> list[str]:
    """Those that stand for no label. A dash is a class among signs such as + and =."""
    signs = any(not re.search(r"\w", name) and not _MARKS.fullmatch(name) for name in names)
    return [n for n in names if _NO_LABEL.fullmatch(n) or (_MARKS.fullmatch(n) and not signs)]


class Alike(NamedTuple):
    rarer: str
    usual: str
    is_slip: bool  # Whether it is too like the usual name, and too rare, to be meant.


def alike(sizes: Counter[str]) -> Iterator[Alike]:
    """Names that differ only in case, spaces or zeros, and rare ones that are a letter off."""
    commonest: dict[str, str] = {}
    near: dict[tuple[str, ...], str] = {}
    for name, size in sizes.most_common():
        plain = re.sub(
            r"^0+(?=\d+$)", "", re.sub(r"(?<=[^\W\d])[\s_-]+|^\s+|\s+$", "", name.casefold())
        )
        if (usual := commonest.setdefault(plain, name)) != name:
            has_case = len(name) == 1 and name.isalpha()  # Both a and A may be meant.
            yield Alike(name, usual, _RARE * size <= sizes[usual] and not has_case)
            continue
        # Numbers and single letters tell classes apart, as in type_a and type_b.
        telling = re.findall(r"\d+|(?<![^\W_])\w(?![^\W_])|[^\w\s.-]", name.casefold())
        shorter = [plain[:cut] + plain[cut + 1 :] for cut in range(len(plain))]
        forms = [form for form in (plain, *shorter) if len(form) > 2 and len(plain) < 100]
        others = [near.setdefault((form, *telling), name) for form in forms]
        usual = max(others, key=sizes.__getitem__, default=name)
        if _RARE * size <= sizes[usual]:
            yield Alike(name, usual, size < 3)


def notes(sizes: Counter[str]) -> list[str]:
    found = [
        f"{usual!r} and {rarer!r} are separate names. If they are one, spell them alike."
        for rarer, usual, _ in alike(sizes)
    ]
    if len(sizes) > 2 and "-2" not in sizes:
        found += [
            f"{name!r} is read as a name. If it means that there is no label, remove its images."
            for name in sizes
            if name.lower() in _PERHAPS_NONE
        ]
    more = [f"There are {len(found) - 5:,} more such doubts about names."] if found[5:] else []
    return found[:5] + more
