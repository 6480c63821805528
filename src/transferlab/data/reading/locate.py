"""From what a table writes for an image to the file that it means."""

import filecmp
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile
from operator import eq
from urllib.parse import unquote

from transferlab.data.files import SUFFIXES
from transferlab.data.reading import names
from transferlab.data.reading.tree import Tree
from transferlab.runtime.errors import InputError
from transferlab.text.console import abbreviate

# Label Studio puts this before the name of each file that is uploaded to it.
_UPLOADED = re.compile(r"(?<=/upload/)(\d+/)?[0-9a-f]{8}-")
_OTHER_SUFFIX = re.compile(r"\.[a-z][a-z0-9]{1,4}$")


def _normal(written: str) -> str:
    # macOS and spreadsheets spell accents differently.
    return unicodedata.normalize("NFC", written.replace("\\", "/")).removeprefix("./")


def _bare(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(SUFFIXES) else name


def _loose(name: str) -> str:
    """A file name without what conversions and spreadsheets change: extension, case and zeros."""
    bare = _OTHER_SUFFIX.sub("", name.rpartition("/")[2].casefold())
    digits = bare.removesuffix(".0")
    return digits.lstrip("0") or "0" if digits.isdigit() else bare.replace(" ", "_")


class Locator:
    """Finds images by path, by name, by name without extension, or by the tail of a foreign path.

    A column is read in the strictest way that finds most of it, so that one missing file is
    reported and not replaced by a namesake.
    """

    def __init__(self, tree: Tree, walked: bool = True) -> None:
        self.tree = tree
        self._walked = walked  # Without the walk, a table that gives true paths costs none.

    @cached_property
    def _all(self) -> set[str]:
        return {*self.tree.images, *self.tree.left_out}

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for image in sorted(self._all):
            name = _normal(image.rpartition("/")[2])
            for spelling in {name, _bare(name)}:
                found[spelling].append(image)
        return dict(found)

    @cached_property
    def _by_loose_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for image in sorted(self._all):
            found[_loose(_normal(image))].append(image)
        return dict(found)

    def fits(self, table: str, column: Sequence[str], exact_only: bool = False) -> list[list[str]]:
        """For each cell, the files that it may mean."""
        folder = names.folder_of(table)
        best: list[list[str]] = [[] for _ in column]
        for way in (self._exact, self._by_tail, self._loosely)[: 1 if exact_only else 3]:
            best = [known or way(folder, cell) for known, cell in zip(best, column, strict=True)]
            if 2 * sum(map(bool, best)) > len(column):
                break
        return best

    def _exact(self, folder: str, written: str) -> list[str]:
        written = written.replace("\\", "/")
        name = f"{folder}/{written}" if folder else written
        if written in self.tree.embedded:
            return [written]
        if self._walked and name in self._all:
            return [name]
        if self._walked and "/" not in written and written.isascii():
            return []
        # On disk, as the path may lead out of the folder or into a hidden one.
        for spelling in {written, *(unicodedata.normalize(f, written) for f in ("NFC", "NFD"))}:
            path = os.path.join(self.tree.folder, folder, spelling)
            if os.path.isfile(path):
                return [self.tree.name(path)]
        return []

    def _by_tail(self, _: str, written: str) -> list[str]:
        written = _normal(written).lstrip("/")
        found = self._by_name.get(written.rpartition("/")[2], [])
        if "/" not in written:
            return found
        folders = f"/{names.folder_of(written)}"
        return [image for image in found if f"/{_normal(names.folder_of(image))}".endswith(folders)]

    def _loosely(self, _: str, written: str) -> list[str]:
        written = _normal(written)
        if "://" in written or "?d=" in written:
            written = unquote(written.replace("?d=", "").partition("?")[0])
        for spelling in (written, _UPLOADED.sub("", written)):
            name = spelling.rpartition("/")[2]
            found = self._by_name.get(name) or self._by_loose_name.get(_loose(name))
            if found and name:
                shared = [_shared_folders(spelling, image) for image in found]
                return [image for image, n in zip(found, shared, strict=True) if n == max(shared)]
        return []

    def locate(self, table: str, column: list[str], splits: list[str | None]) -> list[str]:
        """One file for each cell. That of a cell which fits none does not exist."""
        folder = names.folder_of(table)
        fits = [
            self._likeliest(found, folder, split) if len(found) > 1 else found
            for found, split in zip(self.fits(table, column), splits, strict=True)
        ]
        if any(len(found) > 1 for found in fits):
            fits = self._in_one_folder(table, column, fits)
        located = [
            found[0]
            if found
            else self.tree.name(os.path.join(self.tree.folder, folder, _normal(c)))
            for found, c in zip(fits, column, strict=True)
        ]
        meant: dict[str, str] = {}
        for image, cell in zip(located, column, strict=True):
            other = meant.setdefault(image, cell)
            if other != cell and not _same_place(other, cell):
                raise InputError(
                    f"In {table}, both {other!r} and {cell!r} fit {image}, and no other file. "
                    "Write each path relative to the table's folder."
                )
        return located

    def _likeliest(self, found: list[str], folder: str, split: str | None) -> list[str]:
        """Those in the row's own split, and beside the table, if any are."""
        if split:
            named = [{*map(names.split_in, image.split("/")[:-1])} - {None} for image in found]
            own = [image for image, splits in zip(found, named, strict=True) if split in splits]
            found = own or found
        found = [image for image in found if self.tree.wants(image)] or found[:1]
        return [image for image in found if folder and image.startswith(f"{folder}/")] or found

    def _in_one_folder(
        self, table: str, column: list[str], fits: list[list[str]]
    ) -> list[list[str]]:
        """Namesakes are told apart only by a folder that alone holds all of the table's images."""

        def base(image: str, cell: str) -> str:
            return "/".join(image.split("/")[: -1 - _normal(cell).count("/")])

        pairs = list(zip(fits, column, strict=True))
        held = Counter(b for found, cell in pairs for b in {base(image, cell) for image in found})
        full = [b for b, number in held.items() if number == sum(map(bool, fits))]
        full = [b for b in full if b == names.folder_of(table)] or full
        if len(full) == 1:
            pairs = [
                ([i for i in found if base(i, cell) == full[0]], cell) for found, cell in pairs
            ]
        for found, cell in pairs:
            first, *others = [self.tree.path(image) for image in found] or [self.tree.folder]
            if not all(os.path.isfile(p) and filecmp.cmp(first, p, False) for p in others):
                raise InputError(
                    f"In {table}, {cell!r} fits several files: {abbreviate(found, 3)}. Write each "
                    "path in full, or keep one kind with --include or --exclude, as in "
                    f"{self._keeping_first(found, [base(image, cell) for image in found])}."
                )
        return [found for found, _ in pairs]

    def _keeping_first(self, found: list[str], bases: list[str]) -> str:
        if len({image.rpartition(".")[2] for image in found}) == len(found) > len(set(bases)):
            return self.tree.excluding_globs(f"*.{i.rpartition('.')[2]}" for i in found[1:4])
        bases = bases if len(set(bases)) == len(bases) else [*map(names.folder_of, found)]
        likeliest = min(bases, key=lambda base: ("image" not in base.lower(), base.count("/")))
        return self.tree.excluding([base for base in bases if base != likeliest][:10])


def _shared_folders(written: str, image: str) -> int:
    trails = (path.casefold().split("/")[-2::-1] for path in (written, _normal(image)))
    return len([*takewhile(bool, map(eq, *trails))])


def _same_place(first: str, second: str) -> bool:
    a, b = (
        f"/{_bare(os.path.normpath(_normal(cell)))}".replace(os.sep, "/")
        for cell in (first, second)
    )
    return a.endswith(b) or b.endswith(a)
