"""The files of one data set, less those that --include and --exclude leave out."""

import fnmatch
import glob
import os
import re
from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from transferlab.data import files
from transferlab.data.options import DataOptions
from transferlab.data.reading.names import HELD_OUT, stem
from transferlab.runtime.errors import InputError
from transferlab.text import shell
from transferlab.text.console import abbreviate, count

MAX_FILES = 1_000_000


class Entry(NamedTuple):
    """An image as the user's files describe it."""

    name: str  # Relative to the tree's folder, with forward slashes; or absolute.
    label: str
    split: str | None = None
    group: str = ""


def has_held_out(entries: list[Entry]) -> bool:
    return any(entry.split in HELD_OUT for entry in entries)


class Tree:
    """A data folder, walked once and only if need be. It gathers the notes of a reading."""

    def __init__(self, folder: Path, options: DataOptions, shown: Path | None = None) -> None:
        self.folder, self.options = folder, options
        self.shown = shown or folder  # An archive, where `folder` is its unpacked form.
        self.notes: list[str] = []
        self.unused: dict[str, str] = {}  # The tables that were set aside, each with the reason.
        self.embedded: dict[str, Path] = {}  # The files taken out of Parquet tables.
        self.label_columns: list[str] = []  # The headers above the labels, if a table gives them.
        self.places: dict[str, str] = {}  # The row in which each label first stands.
        self._include, self._exclude = _globs(options.include), _globs(options.exclude)

    @cached_property
    def _names(self) -> list[str]:
        names = list(islice(files.walk(self.folder), MAX_FILES + 1))
        if len(names) > MAX_FILES:
            raise InputError(f"{self.shown} holds more than the limit of {MAX_FILES:,} files.")
        for option, patterns in (("include", self._include), ("exclude", self._exclude)):
            for text, pattern in patterns.items():
                if not any(map(pattern.match, names)):
                    raise InputError(
                        f"--{option} {shell.quote(text)} matches nothing in {self.shown}. "
                        f"Paths are relative to it, such as {abbreviate(names[:1])}."
                    )
        return names

    @cached_property
    def all_images(self) -> set[str]:
        """With those that the user leaves out, as a table may still name them."""
        found = {n for n in self._names if not n.endswith("/") and files.is_image(self.folder, n)}
        if left_out := [image for image in found if not self.wants(image)]:
            self.notes.append(
                f"Left out by --include or --exclude: {count(len(left_out), 'image')}."
            )
        return found

    @cached_property
    def images(self) -> list[str]:
        return [name for name in self._names if name in self.all_images and self.wants(name)]

    @cached_property
    def stems(self) -> set[str]:
        return set(map(stem, self.images))

    @cached_property
    def others(self) -> list[str]:
        """The files that are no images, and the empty folders, whose names end in a slash."""
        others = [name for name in self._names if name not in self.all_images]
        return [name for name in others if not _matches(self._exclude, name)]

    def wants(self, image: str) -> bool:
        if self._include and not _matches(self._include, image):
            return False
        return not (self._exclude and _matches(self._exclude, image))

    def path(self, name: str) -> Path:
        return self.embedded.get(name) or self.folder / name

    def name(self, path: str) -> str:
        """The name of an absolute path."""
        return os.path.normpath(path).removeprefix(f"{self.folder}{os.sep}").replace(os.sep, "/")

    def excluding(self, names: Iterable[str]) -> str:
        """The option that leaves out these files or folders, as well as what is left out now."""
        patterns = (glob.escape(name).replace(",", "?") for name in names)
        # A bare name would also match a folder of that name further down.
        return self.excluding_globs(p if "/" in p else f"./{p}" for p in patterns)

    def excluding_globs(self, patterns: Iterable[str]) -> str:
        return f"--exclude {shell.quote(','.join([*self._exclude, *patterns]))}"


def _matches(globs: dict[str, re.Pattern[str]], name: str) -> bool:
    return any(pattern.match(name) for pattern in globs.values())


def _globs(text: str | None) -> dict[str, re.Pattern[str]]:
    """Each matches a path or a folder above it. One without a slash may match at any depth."""
    found = {}
    for written in filter(None, map(str.strip, (text or "").split(","))):
        pattern = written.replace("\\", "/").rstrip("/")
        anywhere = "/" not in pattern or pattern.startswith("**/")
        pattern = pattern.removeprefix("./").removeprefix("**/")
        forms = [pattern, f"{pattern}/*"]
        forms += [f"*/{form}" for form in forms if anywhere]
        found[written] = re.compile("|".join(map(fnmatch.translate, forms)))
    return found
