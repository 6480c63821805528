"""What is in a data folder: each image read, labelled, and tied to its copies and its group."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from transferlab.console import abbreviate, count
from transferlab.data import duplicates, layouts, lines
from transferlab.data.dataset import Item
from transferlab.data.files import Entry, Listing, as_text
from transferlab.data.options import BUILT_IN_LINES, DataOptions
from transferlab.data.scan import scan
from transferlab.runtime.errors import InputError
from transferlab.runtime.model_config import SHORT_HASH


@dataclass(frozen=True)
class Inventory:
    root: Path
    layout: str
    items: list[Item]  # The readable ones, with the splits that the user gave.
    copies: list[list[Item]]
    crossing_groups: list[str]
    unreadable: dict[str, str]
    notes: list[str]

    def met_by(self, trained_on: Collection[str]) -> set[Item]:
        """The images with one of these short hashes, and their copies."""
        met = {item for item in self.items if item.hash[:SHORT_HASH] in trained_on}
        return met.union(*(copies for copies in self.copies if met.intersection(copies)))


def take_inventory(options: DataOptions) -> Inventory:
    if options.data_root is None:
        raise InputError("Say where the images are, with --data-root.")
    root = lines.folder() if str(options.data_root) == BUILT_IN_LINES else options.data_root
    listing = layouts.discover(root, options)
    entries = _grouped(_distinct(listing), options.group_pattern)
    if not entries:
        raise InputError(f"{listing.root} holds no labelled images.")
    scanned = scan([entry.path for entry in entries])
    unreadable = {
        _name(entry.path, listing.root): scanned.errors[entry.path]
        for entry in entries
        if entry.path in scanned.errors
    }
    if not (entries := [entry for entry in entries if entry.path not in scanned.errors]):
        name, why = next(iter(unreadable.items()))
        raise InputError(f"No image in {listing.root} can be read. The first, {name}: {why}.")
    items = [
        Item(e.path, _name(e.path, listing.root), e.label, scanned.hashes[e.path], e.split, e.group)
        for e in entries
    ]
    rows = np.array([scanned.rows[entry.path] for entry in entries])
    black = [
        i.name for i, row in zip(items, rows, strict=True) if scanned.thumbnails[row].max() < 16
    ]
    if black:
        listing.notes.append(
            f"Nearly black: {count(len(black), 'image')} ({abbreviate(black)}). "
            "If these hold 12-bit values in 16-bit files, scale them to the full range."
        )
    splits_of = defaultdict(set)
    for item in items:
        splits_of[item.group].add(item.split)
    crossing = sorted(group for group, splits in splits_of.items() if group and len(splits) > 1)

    copy_numbers = duplicates.copy_sets(scanned.thumbnails, rows, [item.label for item in items])
    ties = _ties(items, copy_numbers, options)
    for members in _sets(duplicates.merge(ties, [item.group for item in items])):
        named = [items[member].group for member in members if items[member].group]
        unit = min(named or [items[member].hash for member in members])
        for member in members:
            items[member] = replace(items[member], group=unit)
    copies = [[items[member] for member in members] for members in _sets(copy_numbers)]
    return Inventory(
        listing.root, listing.layout, items, copies, crossing, unreadable, listing.notes
    )


def is_much_of(part: int, class_size: int) -> bool:
    return part > max(2, 0.2 * class_size)


def _ties(items: list[Item], copy_numbers: np.ndarray, options: DataOptions) -> list[int | str]:
    """Under `keep`, a crowd of look-alikes is taken for different images; only equal files tie."""
    ties: list[int | str] = copy_numbers.tolist()
    if options.duplicates != "keep":
        return ties
    sizes = Counter(item.label for item in items)
    shares = Counter(zip(ties, (item.label for item in items), strict=True))
    crowds = {tie for (tie, label), part in shares.items() if is_much_of(part, sizes[label])}
    return [item.hash if tie in crowds else tie for item, tie in zip(items, ties, strict=True)]


def _sets(numbers: np.ndarray) -> list[list[int]]:
    """The places that share a number, where two or more do."""
    places = defaultdict(list)
    for place, number in enumerate(numbers.tolist()):
        places[number].append(place)
    return [members for members in places.values() if len(members) > 1]


def _name(path: Path, root: Path) -> str:
    return as_text((path.relative_to(root) if path.is_relative_to(root) else path).as_posix())


def _distinct(listing: Listing) -> list[Entry]:
    """Each file once in a split, and each class under one spelling of its accents."""
    spellings: dict[str, str] = {}
    entries: dict[tuple[Path, str | None], Entry] = {}
    for entry in listing.entries:
        label = spellings.setdefault(
            unicodedata.normalize("NFC", entry.label), as_text(entry.label)
        )
        known = entries.setdefault((entry.path, entry.split), replace(entry, label=label))
        if known.label != label:
            raise InputError(
                f"{entry.path} is listed as both {known.label!r} and {label!r}. Keep one label."
            )
    by_letters = defaultdict(list)
    for label in spellings.values():
        by_letters[label.casefold().strip()].append(repr(label))
    listing.notes += [
        f"{' and '.join(labels)} are separate classes. If they are one, spell them alike."
        for labels in by_letters.values()
        if len(labels) > 1
    ]
    return list(entries.values())


def _grouped(entries: list[Entry], pattern: str | None) -> list[Entry]:
    if pattern is None:
        return entries
    if any(entry.group for entry in entries):
        raise InputError("The manifest has a group column already, so leave out --group-pattern.")
    grouped = []
    for entry in entries:
        match = re.search(pattern, entry.path.name)
        group = match and match[1 if match.re.groups else 0]
        if not group:
            raise InputError(
                f"--group-pattern {pattern} finds no group in the name of {entry.path}."
            )
        grouped.append(replace(entry, group=as_text(group)))
    return grouped
