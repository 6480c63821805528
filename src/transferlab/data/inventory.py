"""What is in a data folder: each image read, labelled, and tied to its duplicates and its group."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from transferlab.data import duplicates, fingerprints, groups, label_marks, lines, scan, targets
from transferlab.data.dataset import Item
from transferlab.data.files import as_text
from transferlab.data.options import BUILT_IN_LINES, DataOptions
from transferlab.data.reading import kinds, layouts
from transferlab.data.reading.manifests import Manifest
from transferlab.runtime.errors import InputError
from transferlab.text.console import abbreviate, count

_BLACK = 17  # The most that 12 bits of 16 can reach, in 255.
_SLIGHT = 0.25  # Numbers this many standard deviations apart are one thing measured twice.


@dataclass(frozen=True)
class Inventory:
    """The readable images, with the splits that the user gave. Sets are of places in `items`."""

    root: Path
    layout: str
    kind: str  # Of target.
    items: list[Item]
    duplicates: list[list[int]]
    identical: list[bool]  # For each set of duplicates: the same pixels, or only the same picture.
    # For each image, what it shares with those that count as one with it.
    ties: Sequence[int | str]
    look_alikes: int  # How many images resemble another, and differ from it in detail.
    unreadable: dict[str, str]
    notes: list[str]
    manifests: Sequence[Manifest] = ()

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
        """The sets of duplicates whose labels differ, and for numbers more than slightly."""
        if self.kind == "regression":
            values = np.array([float(item.label) for item in self.items])
            slight = _SLIGHT * values.std()
            return [each for each in self.duplicates if np.ptp(values[each]) > slight]
        return [each for each in self.duplicates if len({self.items[p].label for p in each}) > 1]


def take_inventory(
    options: DataOptions, classes: Collection[str] = (), for_training: bool = False
) -> Inventory:
    """`classes` are the outputs of the model that the images are meant for, if there is one."""
    if options.data_root is None:
        raise InputError("Say where the images are, with --data-root.")
    root = lines.folder() if str(options.data_root) == BUILT_IN_LINES else options.data_root
    listing = layouts.discover(root, options, classes)
    tree, root = listing.tree, listing.tree.shown
    if not listing.entries:
        raise InputError(f"{root} holds no labelled images.")
    spelled = label_marks.as_spelled(listing.manifests, listing.entries, tree.options.kind)
    listing = kinds.settle(replace(listing, entries=spelled), classes)
    if for_training:
        targets.check(listing)
    entries = listing.entries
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
    label_marks.check_contents(listing.manifests, entries, hashes)
    black = np.flatnonzero(thumbnails.max((1, 2, 3))[rows] < _BLACK)
    tree.notes += _nearly_black(
        [as_text(entries[p].name) for p in black], [paths[p] for p in black], len(paths)
    )

    # Copies are sought within a class. Numbers and sets of labels would make classes of one image.
    labels = [entry.label if listing.kind in targets.NAMED else "" for entry in entries]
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
        listing.kind,
        items,
        sets,
        identical,
        _ties(labels, hashes, found.sets, options),
        found.look_alikes,
        unreadable,
        tree.notes,
        listing.manifests,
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
