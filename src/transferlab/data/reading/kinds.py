"""Which kind of target a set's labels are, and each label in the form that its kind keeps."""

import glob
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace

from transferlab.data.reading import label_cells, names, numbers, separators, spellings
from transferlab.data.reading.layouts import Listing
from transferlab.data.reading.tree import Entry
from transferlab.runtime.errors import InputError
from transferlab.runtime.tasks.multilabel import as_label
from transferlab.text.console import abbreviate, count

# Fewer images with several labels than this, or than this share, may as well be slips.
_SEVERAL, _SEVERAL_SHARE = 3, 0.02
_HUNDREDS = 100
_IF_NONE = ", or give --task multilabel if it may have none"
_NAMES_CLASSES = re.compile(r"label|class|categor|id$|code|^\d+$")


def settle(listing: Listing, known: Collection[str]) -> Listing:
    """With its kind, and each file once in a split. `known` are the outputs of a model."""
    kind = listing.tree.options.kind
    if kind == "auto":
        kind = _only_reading(listing)
    if kind == "multilabel":
        labels = _sets(listing, known)
    else:
        _check_one_each(listing, kind)
        labels = _numbers(listing) if kind == "regression" else _classes(listing, known)
    groups = spellings.unified(entry.group for entry in listing.entries)
    entries: dict[tuple[str, str | None], Entry] = {}
    for entry, label in zip(listing.entries, labels, strict=True):
        made = entry._replace(label=label, group=groups[entry.group])
        first = entries.setdefault((entry.name, entry.split), made)
        if first.label != label:
            other = "" if kind == "regression" else ", or give --task multilabel if both apply"
            raise InputError(
                f"{entry.name} is listed as both {first.label!r} and {label!r} in the "
                f"{listing.layout}. Keep one{other}."
            )
    return replace(listing, entries=list(entries.values()), kind=kind)


def _lists(listing: Listing) -> dict[str, list[str]]:
    """The labels that are lists, each with its names. Only a table has such."""
    labels = set(listing.labels) if listing.tree.label_columns else set()
    return {label: found for label in labels if (found := label_cells.listed(label)) is not None}


def _only_reading(listing: Listing) -> str:
    labels, tree = listing.labels, listing.tree
    in_folders = listing.layout.endswith("folders")
    if tree.label_columns and (why := _why_several(listing)):
        tree.notes.append(f"The task is multilabel, as {why}.")
        return "multilabel"
    # Folders such as 1.2 and 3.10 are more often the sections of a catalogue.
    if numbers.are_measurements(labels) and (not in_folders or len(set(labels)) >= _HUNDREDS):
        tree.notes.append(
            "The task is regression, as the labels are numbers with fractions. "
            "If they name classes, give --task classification."
        )
        return "regression"
    if len(values := numbers.among(labels)) > 2:
        _check_not_measured(listing, values)
        tree.notes.append(
            "The labels are numbers, and are read as classes. If they are grades, give "
            "--task ordinal; if they are amounts, --task regression."
        )
    return "classification"


def _why_several(listing: Listing) -> str | None:
    """What shows that an image can have several labels. Too little of it is refused later."""
    labels, lists, tree = listing.labels, _lists(listing), listing.tree
    enough = max(_SEVERAL, _SEVERAL_SHARE * len({entry.name for entry in listing.entries}))
    if any(len(each) != 1 for each in lists.values()) and len(tree.label_columns) == 1:
        return "the cells hold lists of labels"
    if lists:
        several = sum(len(lists.get(label, ())) > 1 for label in labels)
        return f"{count(several, 'image')} have several labels" if several >= enough else None
    cells = set(labels) - {""}
    mark = separators.evident(cells)
    if mark and not _is_decimal_comma(cells, mark):
        several = sum(mark in label for label in labels)
        are_numbers = mark == "," and all(map(numbers.parse, cells))
        if mark in separators.CLEAR and several >= enough and not are_numbers:
            return f"{count(several, 'cell')} hold labels with {mark!r} between them"
        label = separators.joined(cells, mark)[0]
        if mark in separators.CLEAR or not tree.options.label_column:
            raise InputError(
                f"{listing.place(label)}: {label!r} looks like several labels. If it is, give "
                "--task multilabel. If not, correct it, or give --task classification"
                f"{' or --task regression' if are_numbers else ''}."
            )
        tree.notes.append(f"{label!r} is one class. If it is several, give --task multilabel.")
    elif separators.recurring(cells) in separators.CLEAR and not numbers.among(labels):
        tree.notes.append("Each cell is one class. If it lists several, give --task multilabel.")
    # Rows that repeat an image with the same label are those of several raters.
    rows = Counter((entry.name, entry.label) for entry in listing.entries)
    several = sum(size > 1 for size in Counter(name for name, _ in rows).values())
    if several >= enough and max(rows.values()) == 1 and not numbers.are_measurements(labels):
        return f"{count(several, 'image')} have several rows with different labels"
    return None


def _is_decimal_comma(cells: set[str], mark: str) -> bool:
    """12,5 may stand beside 12 and 5 by chance, but not most numbers do, and no list is 5,5."""
    if mark != "," or not (with_comma := [cell for cell in numbers.among(cells) if mark in cell]):
        return False
    repeats = any(len(set(cell.split(mark))) == 1 for cell in with_comma)
    return repeats or 2 * len(separators.joined(cells, mark)) <= len(with_comma)


def _check_not_measured(listing: Listing, values: Collection[str]) -> None:
    """Whole numbers in a column such as grams are no classes if they are many and scattered."""
    columns = listing.tree.label_columns
    if len(columns) != 1 or _NAMES_CLASSES.search(names.key(columns[0])):
        return
    sizes = Counter(listing.labels)
    lone = 2 * sum(sizes[value] == 1 for value in values) > len(values) > numbers.MOST_GRADES
    counted = set(values) <= set(map(str, range(len(values) + 1)))
    if lone or (len(values) >= _HUNDREDS and not counted):
        raise InputError(
            f"The column {columns[0]} holds {len(values):,} different numbers. If they are "
            "amounts, give --task regression. If they name classes, give --task classification."
        )


def _no_label(listing: Listing, label: str, other: str = "") -> InputError:
    image = next(entry.name for entry in listing.entries if entry.label == label)
    return InputError(
        f"{listing.place(label)} has no label: {image[-80:]!r}. Fill it in or remove it{other}."
    )


def _check_one_each(listing: Listing, kind: str) -> None:
    if "" in listing.labels:
        may_be_sets = any(mark in label for label in set(listing.labels) for mark in "|;")
        raise _no_label(listing, "", _IF_NONE if may_be_sets else "")
    lists = _lists(listing)
    for label in filter(lists.__contains__, listing.labels):
        if not lists[label]:
            raise _no_label(listing, label, _IF_NONE)
        if len(lists[label]) > 1:
            raise InputError(
                f"{listing.place(label)} has several labels ({abbreviate(lists[label])}), and "
                f"{kind} takes one. Give each image one label, or give --task multilabel."
            )


def _check_names(listing: Listing, sizes: Counter[str], known: Collection[str]) -> None:
    tree = listing.tree
    for name in spellings.placeholders(sizes):
        if name in known or tree.options.label_pattern:
            continue
        remedy = "Fill it in or remove the row"
        if not tree.label_columns:
            remedy = f"Leave its images out with {tree.excluding_globs([glob.escape(name)])}"
        raise InputError(
            f"{listing.place(name)}: {name!r} stands for no label, on "
            f"{count(sizes[name], 'image')}. {remedy}. If it is meant, give it another name."
        )
    tree.notes += spellings.notes(sizes)


def _classes(listing: Listing, known: Collection[str]) -> list[str]:
    lists = _lists(listing)
    labels = [lists[label][0] if label in lists else label for label in listing.labels]
    spelt = spellings.unified(labels)
    _check_names(listing, Counter(map(spelt.__getitem__, labels)), known)
    return [spelt[label] for label in labels]


def _numbers(listing: Listing) -> list[str]:
    values = numbers.read(listing.labels, listing.place)
    return [repr(values[label]) for label in listing.labels]


def _sets(listing: Listing, known: Collection[str]) -> list[str]:
    """For each entry, all the labels that any row gives to its image."""
    given, notes = _lists(listing), listing.tree.notes
    if blanks := listing.labels.count(""):
        if given:  # Such a table has its own way to say none.
            none = "0 in each column" if listing.tree.label_columns[1:] else "[]"
            raise _no_label(listing, "", f", or write {none} if the image has none")
        notes.append(f"A blank cell is an image with no label: {count(blanks, 'image')}.")
    cells = set(listing.labels) - given.keys()
    whole = {*known, *(name for each in given.values() for name in each)}
    bare = {cell: cell[1:-1] if re.fullmatch(r"\[.*\]", cell) else cell for cell in cells - whole}
    marks = separators.of(set(bare.values()) - {""}, whole)
    given |= {cell: separators.cut(bare[cell], marks) if cell in bare else [cell] for cell in cells}
    if marks and listing.tree.options.kind != "auto":
        notes.append(f"Labels are parted at {' and '.join(map(repr, marks))}.")
    spelt = spellings.unified(name for label in listing.labels for name in given[label])
    sizes = Counter(spelt[name] for label in listing.labels for name in given[label])
    _check_names(listing, sizes, known)
    by_image: dict[str, set[str]] = defaultdict(set)
    for entry in listing.entries:
        by_image[entry.name].update(spelt[name] for name in given[entry.label])
    return [as_label(by_image[entry.name]) for entry in listing.entries]
