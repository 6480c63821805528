"""The split.csv that a run logs, and what a later command takes from it."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path

from transferlab.data import groups, recognition
from transferlab.data.csv_formulas import unescape
from transferlab.data.dataset import SPLIT_HEADER, Item, Mark, by_split
from transferlab.data.files import SPLITS
from transferlab.data.inventory import Inventory
from transferlab.runtime.errors import InputError
from transferlab.text.console import abbreviate


@dataclass(frozen=True)
class LoggedSplit:
    """An earlier run's images. Their paths are relative to a folder that is not recorded."""

    source: str
    splits: dict[str, list[Item]]
    left_out: list[tuple[str, str]]

    @classmethod
    def parse(cls, source: str, split_csv: str, left_out_csv: str = "") -> "LoggedSplit":
        header, *rows = _rows(split_csv) or [[]]
        ours = tuple(header) in (SPLIT_HEADER, SPLIT_HEADER[:-1]) and rows
        if not ours or any(len(row) != len(header) or row[2] not in SPLITS for row in rows):
            raise InputError(f"{source} is not a split.csv as transferlab writes it.")
        named = groups.in_column([row[3] for row in rows], [row[4] for row in rows], is_logged=True)
        items = [
            Item(Path(name), name, label, content, split, group, "".join(fingerprint), own)
            for (name, label, split, group, content, *fingerprint), own in zip(
                rows, named, strict=True
            )
        ]
        left_out = [(row[0], row[1]) for row in _rows(left_out_csv)[1:]]
        return cls(source, by_split(items), left_out)

    @property
    def items(self) -> list[Item]:
        return [item for items in self.splits.values() for item in items]

    def _earlier(self, found: Inventory) -> list[Item | None]:
        """What each image was in this run: by its content, or else by its path."""
        items = self.items
        by_name = {item.name: item for item in items}
        exact = {(item.name, item.hash): item for item in items}
        marks = [Mark(item.short_hash, item.fingerprint) for item in items]
        return [
            exact.get((item.name, item.hash)) or (items[p] if p >= 0 else by_name.get(item.name))
            for item, p in zip(found.items, recognition.originals(found.items, marks), strict=True)
        ]

    def grouped(self, found: Inventory) -> Inventory:
        """With this run's groups, if it had some and the images have none of their own."""
        if found.groups or not any(item.own_group for item in self.items):
            return found
        named = [old.own_group if old else "" for old in self._earlier(found)]
        groups.require(
            [item.name for item in found.items],
            named,
            f"There are groups in {self.source}, but none for",
            "Give --group-pattern or a group column, or do without by --group-pattern none.",
        )
        return found.grouped(named)

    def sides(self, found: Inventory) -> list[str | None]:
        """The split that each image had."""
        sides = [old.split if old else None for old in self._earlier(found)]
        if not any(sides):
            raise InputError(f"None of the images in {found.root} is in {self.source}.")
        kept = {item.hash for item in found.items if item.split not in ("val", "test")}
        moved = [
            item.name
            for item, side in zip(found.items, sides, strict=True)
            # A duplicate of a training image is the audit's to deal with.
            if item.split in ("val", "test")
            and side not in (None, item.split)
            and item.hash not in kept
        ]
        if moved:
            raise InputError(
                f"The data set holds out images that were in another split in {self.source}: "
                f"{abbreviate(moved)}. Move them back, or leave out --split-from."
            )
        return sides


def _rows(text: str) -> list[list[str]]:
    try:
        return [[*map(unescape, row)] for row in csv.reader(io.StringIO(text, newline="")) if row]
    except csv.Error:
        return []
