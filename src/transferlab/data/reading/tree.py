"""The files of one data set, less those that --include and --exclude leave out."""

import fnmatch
import glob
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from transferlab.data import files
from transferlab.data.options import DataOptions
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


@dataclass(frozen=True)
class _Contents:
    images: list[str]
    left_out: list[str]  # Images, by the user's choice.
    others: list[str]
    empty: list[str]


class Tree:
    """A data folder, walked once and only if need be. It gathers the notes of a reading."""

    def __init__(self, folder: Path, options: DataOptions, shown: Path | None = None) -> None:
        self.folder, self.options = folder, options
        self.shown = shown or folder  # An archive, where `folder` is its unpacked form.
        self.notes: list[str] = []
        self.passed_over: dict[str, str] = {}  # Files that were not used, each with the reason.
        self.embedded: dict[str, Path] = {}  # The files taken out of Parquet tables.
        self._include, self._exclude = _globs(options.include), _globs(options.exclude)

    @cached_property
    def _contents(self) -> _Contents:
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
        found = _Contents([], [], [], [])
        for name in names:
            if not name.endswith("/") and files.is_image(self.folder, name):
                (found.images if self.wants(name) else found.left_out).append(name)
            elif not self._excludes(name):
                (found.empty if name.endswith("/") else found.others).append(name)
        if found.left_out:
            left_out = count(len(found.left_out), "image")
            self.notes.append(f"Left out by --include or --exclude: {left_out}.")
        return found

    @property
    def images(self) -> list[str]:
        return self._contents.images

    @property
    def left_out(self) -> list[str]:
        return self._contents.left_out

    @property
    def others(self) -> list[str]:
        return self._contents.others

    @property
    def empty(self) -> list[str]:
        return self._contents.empty

    def _excludes(self, name: str) -> bool:
        return any(pattern.match(name) for pattern in self._exclude.values())

    def wants(self, image: str) -> bool:
        if self._include and not any(pattern.match(image) for pattern in self._include.values()):
            return False
        return not (self._exclude and self._excludes(image))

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

    def pass_over(self, name: str, reason: str) -> None:
        self.passed_over.setdefault(name, reason)

    def note_unused(self, reason: str, images: list[str]) -> None:
        if images:
            listed = f"{count(len(images), 'image')} ({abbreviate(images, 3)})"
            self.notes.append(f"Not used, as {reason}: {listed}.")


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
