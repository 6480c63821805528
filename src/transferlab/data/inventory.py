"""What is in a data folder: each image read, labelled, and tied to its duplicates and its group."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from transferlab.data import duplicates, fingerprints, groups, lines, scan
from transferlab.data.dataset import Item
from transferlab.data.files import as_text
from transferlab.data.options import BUILT_IN_LINES, DataOptions
from transferlab.data.reading import layouts
from transferlab.data.reading.layouts import Listing
from transferlab.data.reading.tree import Entry
from transferlab.runtime.errors import InputError
from transferlab.text.console import abbreviate, count

_BLACK = 17  # The most that 12 bits of 16 can reach, in 255.


@dataclass(frozen=True)
class Inventory:
    """The readable images, with the splits that the user gave. Sets are of places in `items`."""

    root: Path
    layout: str
    items: list[Item]
    duplicates: list[list[int]]
    identical: list[bool]  # For each set of duplicates: the same pixels, or only the same picture.
    # For each image, what it shares with those that count as one with it.
    ties: Sequence[int | str]
    look_alikes: int  # How many images resemble another, and differ from it in detail.
    unreadable: dict[str, str]
    notes: list[str]

    @cached_property
    def groups(self) -> dict[str, list[int]]:
        """As the user named them."""
        places = defaultdict(list)
        for place, item in enumerate(self.items):
            if item.own_group:
                places[item.own_group].append(place)
        return dict(places)

    def grouped(self, named: Sequence[str]) -> "Inventory":
        """With these groups. Those that a duplicate joins become one, under the first name."""
        units = list(named)
        for members in _sets(duplicates.merge(self.ties, named)):
            names = [named[member] for member in members if named[member]]
            unit = min(names or [self.items[member].hash for member in members])
            for member in members:
                units[member] = unit
        columns = zip(self.items, units, named, strict=True)
        return replace(self, items=[replace(i, group=u, own_group=own) for i, u, own in columns])

    def without_crowds(self) -> "Inventory":
        """With a crowd of look-alikes taken for the different images that it is."""
        prints = [item.fingerprint for item in self.items]
        ties: list[int | str] = list(range(len(prints)))
        crowded = fingerprints.crowded([prints[each[0]] for each in self.duplicates], prints)
        for members, is_crowd in zip(self.duplicates, crowded, strict=True):
            for member in members:
                ties[member] = prints[member] if is_crowd else members[0]
        return replace(self, ties=ties).grouped([item.own_group for item in self.items])

    @property
    def conflicting(self) -> list[list[int]]:
        """The sets of duplicates whose labels differ."""
        return [each for each in self.duplicates if len({self.items[p].label for p in each}) > 1]


def take_inventory(options: DataOptions, classes: Collection[str] = ()) -> Inventory:
    """`classes` are those of the model that the images are meant for, if there is one."""
    if options.data_root is None:
        raise InputError("Say where the images are, with --data-root.")
    root = lines.folder() if str(options.data_root) == BUILT_IN_LINES else options.data_root
    listing = layouts.discover(root, options, classes)
    tree, root = listing.tree, listing.tree.shown
    entries = _distinct(listing)
    if not entries:
        raise InputError(f"{root} holds no labelled images.")
    paths = [tree.path(entry.name) for entry in entries]
    scanned = scan.scan(paths)
    unreadable = {
        as_text(entries[place].name): why for place, why in sorted(scanned.errors.items())
    }
    if len(scanned.errors) == len(entries):
        name, why = next(iter(unreadable.items()))
        raise InputError(
            f"None of the {len(entries):,} images of the {listing.layout} in {root} can be read. "
            f"The first, {name}: {why}. {' '.join(tree.notes)}".strip()
        )
    entries, paths = [entries[p] for p in scanned.places], [paths[p] for p in scanned.places]
    hashes, thumbnails, rows = scanned.hashes, scanned.thumbnails, scanned.rows
    black = np.flatnonzero(thumbnails.max((1, 2, 3))[rows] < _BLACK)
    tree.notes += _nearly_black(
        [as_text(entries[p].name) for p in black], [paths[p] for p in black], len(paths)
    )

    labels = [entry.label for entry in entries]
    found = scan.duplicates_among(scanned, paths, labels)
    columns = zip(paths, entries, hashes, fingerprints.of(thumbnails, rows), strict=True)
    items = [
        Item(path, as_text(entry.name), entry.label, content, entry.split, fingerprint=fingerprint)
        for path, entry, content, fingerprint in columns
    ]
    sets = _sets(found.sets)
    identical = [len(set(found.identical[members])) == 1 for members in sets]
    inventory = Inventory(
        root,
        listing.layout,
        items,
        sets,
        identical,
        _ties(labels, hashes, found.sets, options),
        found.look_alikes,
        unreadable,
        tree.notes,
    )
    cells = groups.in_column([e.group for e in entries], hashes, "split.csv" in listing.layout)
    return _grouped(inventory, [entry.name for entry in entries], cells, options)


def _nearly_black(names: list[str], paths: list[Path], total: int) -> list[str]:
    if not names:
        return []
    said = f"Nearly black: {count(len(names), 'image')} ({abbreviate(names, 3)})."
    if 2 * len(names) > total and scan.has_16_bits(paths[0]):
        raise InputError(
            f"{said} They have 16 bits but use 12 or fewer, so a model would see next to nothing. "
            "Scale all by one factor to the range 0 to 65535, or save them with 8 bits."
        )
    return [f"{said} If these hold 12-bit values in 16-bit files, scale them to the full range."]


def is_much_of(part: int, class_size: int) -> bool:
    return part > max(2, 0.2 * class_size)


def _ties(
    labels: list[str], hashes: list[str], sets: np.ndarray, options: DataOptions
) -> Sequence[int | str]:
    """Under `keep`, a crowd of duplicates is taken for different images; only equal files tie."""
    ties: list[int] = sets.tolist()
    if options.duplicates != "keep":
        return ties
    sizes, shares = Counter(labels), Counter(zip(ties, labels, strict=True))
    crowds = {tie for (tie, label), part in shares.items() if is_much_of(part, sizes[label])}
    return [content if tie in crowds else tie for content, tie in zip(hashes, ties, strict=True)]


def _sets(numbers: np.ndarray) -> list[list[int]]:
    """The places that share a number, where two or more do."""
    places = defaultdict(list)
    for place in np.flatnonzero(np.bincount(numbers)[numbers] > 1).tolist():
        places[numbers[place]].append(place)
    return list(places.values())


def _spellings(texts: Iterable[str]) -> dict[str, str]:
    """One spelling for each name, whose accents may be written in two ways, and for 3 and 3.0."""
    written, first = dict.fromkeys(texts), dict[str, str]()
    spellings = {}
    for text in written:
        whole = re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)
        plain = whole if whole in written else text
        spellings[text] = first.setdefault(unicodedata.normalize("NFC", plain), as_text(plain))
    return spellings


def _distinct(listing: Listing) -> list[Entry]:
    """Each file once in a split, and each class and group under one spelling."""
    labels = _spellings(entry.label for entry in listing.entries)
    groups = _spellings(entry.group for entry in listing.entries)
    entries: dict[tuple[str, str | None], Entry] = {}
    for name, label, split, group in listing.entries:
        known = entries.setdefault((name, split), Entry(name, labels[label], split, groups[group]))
        if known.label != labels[label]:
            raise InputError(
                f"{name} is listed as both {known.label!r} and {labels[label]!r} in the "
                f"{listing.layout}, but an image cannot have several labels. Keep one."
            )
    by_letters = defaultdict(list)
    for label in dict.fromkeys(labels.values()):
        by_letters[label.casefold().strip()].append(repr(label))
    listing.tree.notes += [
        f"{' and '.join(alike)} are separate classes. If they are one, spell them alike."
        for alike in by_letters.values()
        if len(alike) > 1
    ]
    return list(entries.values())


def _grouped(
    found: Inventory, names: list[str], cells: list[str], options: DataOptions
) -> Inventory:
    """With the groups of the table's column, and of the pattern where that is blank."""
    if not (pattern := options.pattern):
        if any(cells) or options.group_column not in (None, "none"):
            remedy = "Fill them in, give --group-pattern, or use none with --group-column none."
            shown = [item.name for item in found.items]
            groups.require(shown, cells, f"The {found.layout} gives no group to", remedy)
        return found.grouped(cells)
    named = [groups.in_name(pattern, name) or cell for name, cell in zip(names, cells, strict=True)]
    cause = f"--group-pattern {pattern} finds no group in"
    groups.require([item.name for item in found.items], named, cause, "Change it, or their names.")
    found = found.grouped(named)
    for item, cell in zip(found.items, cells, strict=True):
        # Format version 2 wrote one name for groups that a duplicate joins.
        if cell not in ("", item.own_group, item.group):
            raise InputError(
                f"{item.name} is of group {cell!r} in the {found.layout}, but of "
                f"{item.own_group!r} by --group-pattern. Correct the one that is wrong."
            )
    return found
