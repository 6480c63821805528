"""From what a table writes for an image to the file that it means."""

import filecmp
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from urllib.parse import unquote

from transferlab.data.files import SUFFIXES
from transferlab.data.reading import names
from transferlab.data.reading.preferences import best
from transferlab.data.reading.tree import Tree
from transferlab.runtime.errors import InputError
from transferlab.text.console import abbreviate

# Label Studio puts this before the name of each file that is uploaded to it.
_UPLOADED = re.compile(r"(?:(?<=/upload/)|(?<=^upload/))(\d+/)?[0-9a-f]{8}-")
_OTHER_SUFFIX = re.compile(r"\.[a-z][a-z0-9]{1,4}$")


def _normal(written: str) -> str:
    # macOS and spreadsheets spell accents differently.
    return unicodedata.normalize("NFC", written.replace("\\", "/")).removeprefix("./")


def _bare(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(SUFFIXES) else name


def _loose(name: str) -> str:
    """A file name without what conversions and spreadsheets change: extension, case and zeros."""
    bare = _OTHER_SUFFIX.sub("", name.casefold())
    digits = bare.removesuffix(".0")
    if digits.isdigit():
        return digits.lstrip("0") or "0"
    return bare.replace(" ", "_")


def _as_uploaded(name: str) -> str:
    """Without what Label Studio takes out of a name: accents, brackets and other signs."""
    return re.sub(r"[^-\w.]", "", unicodedata.normalize("NFD", name.replace(" ", "_")))


class Locator:
    """Finds images by path, by name, by name without extension, or by the tail of a foreign path.

    A column is read in the strictest way that finds most of it, so that one missing file is
    reported and not replaced by a namesake.
    """

    def __init__(self, tree: Tree, walked: bool = True) -> None:
        self.tree = tree
        self._walked = walked  # Without the walk, a table that gives true paths costs none.

    def _index(self, spellings: Callable[[str], Iterable[str]]) -> dict[str, list[str]]:
        found = defaultdict(list)
        for image in sorted(self.tree.all_images):
            for spelling in spellings(_normal(image.rpartition("/")[2])):
                found[spelling].append(image)
        return dict(found)

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        return self._index(lambda name: {name, _bare(name)})

    @cached_property
    def _by_loose_name(self) -> dict[str, list[str]]:
        return self._index(lambda name: {_loose(name)})

    @cached_property
    def _by_uploaded_name(self) -> dict[str, list[str]]:
        return self._index(lambda name: {_as_uploaded(name)})

    def fits(self, table: str, cells: list[str], exact_only: bool = False) -> list[list[str]]:
        """For each cell, the files that it may mean."""
        folder = names.folder_of(table)
        found = [self._exact(folder, cell) for cell in cells]
        for way in (self._by_tail, self._loosely):
            if exact_only or 2 * sum(map(bool, found)) > len(cells):
                break
            found = [known or way(cell) for known, cell in zip(found, cells, strict=True)]
        return found

    def _exact(self, folder: str, written: str) -> list[str]:
        written = written.replace("\\", "/")
        name = f"{folder}/{written}" if folder else written
        if written in self.tree.embedded:
            return [written]
        if self._walked and name in self.tree.all_images:
            return [name]
        if self._walked and "/" not in written and written.isascii():
            return []
        # On disk, as the path may lead out of the folder or into a hidden one.
        for spelling in {written, *(unicodedata.normalize(f, written) for f in ("NFC", "NFD"))}:
            path = os.path.join(self.tree.folder, folder, spelling)
            if os.path.isfile(path):
                return [self.tree.name(path)]
        return []

    def _by_tail(self, written: str) -> list[str]:
        written = _normal(written).lstrip("/")
        found = self._by_name.get(written.rpartition("/")[2], [])
        if "/" not in written:
            return found
        folders = f"/{names.folder_of(written)}"
        return [image for image in found if f"/{_normal(names.folder_of(image))}".endswith(folders)]

    def _loosely(self, written: str) -> list[str]:
        written = _normal(written)
        is_upload = _UPLOADED.search(written)
        if "://" in written or "?d=" in written or is_upload:
            written = _normal(unquote(written.replace("?d=", "").partition("?")[0]))
        for spelling in (written, _UPLOADED.sub("", written)):
            name = spelling.rpartition("/")[2]
            found = self._by_name.get(name) or self._by_loose_name.get(_loose(name))
            if is_upload and not found:
                found = self._by_uploaded_name.get(_as_uploaded(name))
            if found and name:
                return best(found, partial(_shared_folders, spelling))
        return []

    def locate(self, table: str, cells: list[str], splits: list[str | None]) -> list[str]:
        """One file for each cell. That of a cell which fits none does not exist."""
        folder, fits = names.folder_of(table), self.fits(table, cells)
        if any(len(found) > 1 for found in fits):
            fits = [self._likeliest(f, folder, s) for f, s in zip(fits, splits, strict=True)]
            fits = _in_one_folder(folder, cells, fits)
        located, meant = [], dict[str, str]()
        for cell, found in zip(cells, fits, strict=True):
            if len(found) > 1:
                self._check_copies(table, cell, found)
            if not found:
                found = [self.tree.name(os.path.join(self.tree.folder, folder, _normal(cell)))]
            other = meant.setdefault(found[0], cell)
            if other != cell and not _same_place(other, cell):
                raise InputError(
                    f"In {table}, both {other!r} and {cell!r} fit {found[0]}, and no other file. "
                    "Write each path relative to the table's folder."
                )
            located.append(found[0])
        return located

    def _likeliest(self, found: list[str], folder: str, split: str | None) -> list[str]:
        """Of namesakes, those in the row's own split, not left out, and beside the table."""
        found = best(found, lambda image: split in names.splits_above(image))
        found = [image for image in found if self.tree.wants(image)] or found[:1]
        return best(found, lambda image: image.startswith(f"{folder}/"))

    def _check_copies(self, table: str, cell: str, found: list[str]) -> None:
        """A cell may fit several files only if they are the same."""
        first, *others = map(self.tree.path, found)
        if all(os.path.isfile(other) and filecmp.cmp(first, other, False) for other in others):
            return
        bases = [_base(image, cell) for image in found]
        suffixes = [image.rpartition(".")[2] for image in found]
        if len(set(bases)) < len(found) == len(set(suffixes)):
            option = self.tree.excluding_globs(f"*.{suffix}" for suffix in suffixes[1:4])
        else:
            if len(set(bases)) < len(found):
                bases = [*map(names.folder_of, found)]
            of_images = best(bases, lambda base: "image" in base.lower())
            kept = min(of_images, key=lambda base: base.count("/"))
            option = self.tree.excluding([base for base in bases if base != kept][:10])
        raise InputError(
            f"In {table}, {cell!r} fits several files: {abbreviate(found, 3)}. Write each "
            f"path in full, or keep one kind with --include or --exclude, as in {option}."
        )


def _base(image: str, cell: str) -> str:
    """The folder from which the cell leads to the image."""
    return "/".join(image.split("/")[: -1 - _normal(cell).count("/")])


def _in_one_folder(folder: str, cells: list[str], fits: list[list[str]]) -> list[list[str]]:
    """Namesakes are told apart only by a folder that alone holds all of the table's images."""
    pairs = list(zip(cells, fits, strict=True))
    bases = [{_base(image, cell) for image in found} for cell, found in pairs if found]
    full = best(list(set.intersection(*bases)), lambda base: base == folder)
    if len(full) != 1:
        return fits
    return [[image for image in found if _base(image, cell) in full] for cell, found in pairs]


def _shared_folders(written: str, image: str) -> int:
    """How many folders, from the file upwards, the two paths have in common."""
    ours, theirs = (path.casefold().split("/")[:-1] for path in (written, _normal(image)))
    shared = 0
    while ours and theirs and ours.pop() == theirs.pop():
        shared += 1
    return shared


def _same_place(first: str, second: str) -> bool:
    a, b = (
        f"/{_bare(os.path.normpath(_normal(cell)))}".replace(os.sep, "/")
        for cell in (first, second)
    )
    return a.endswith(b) or b.endswith(a)
