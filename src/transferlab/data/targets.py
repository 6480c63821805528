"""The task that a set's labels make, and what in them would leave nothing to learn or judge."""

import re
from collections import Counter
from collections.abc import Collection

from transferlab.data.options import DataOptions
from transferlab.data.reading import numbers, spellings
from transferlab.data.reading.layouts import Listing
from transferlab.runtime.errors import InputError
from transferlab.runtime.tasks import KINDS, Classification, Ordinal, Regression, Task
from transferlab.runtime.tasks.multilabel import names_in
from transferlab.text.console import abbreviate, count

# The kinds that give each image one of a few names, and all whose outputs are names.
NAMED = {name for name, kind in KINDS.items() if issubclass(kind, Classification)}
NOUNS = {name: kind.noun for name, kind in KINDS.items() if kind is not Regression}
_FEWEST = 3  # One for each split.


def names_of(kind: str, label: str) -> list[str]:
    """The class, the grade or the labels of an image. A number has no name."""
    if kind == "multilabel":
        return list(names_in(label))
    return [label] if kind in NAMED else []


def task_of(kind: str, options: DataOptions, labels: list[str]) -> Task:
    """The task of these training labels."""
    if issubclass(graded := KINDS[kind], Ordinal):
        return graded(tuple(_in_order(set(labels), options)))
    if kind == "classification" and all(re.fullmatch(r"-?[0-9]+(\.0)?", n) for n in set(labels)):
        # So that column k of the probabilities is class k, as in scikit-learn.
        return Classification(tuple(sorted(sorted(set(labels)), key=float)))
    return KINDS[kind].for_labels(labels)


def _in_order(grades: set[str], options: DataOptions) -> list[str]:
    if options.grades:
        spelt = spellings.unified([*grades, *options.order])
        places = {spelt[grade]: place for place, grade in enumerate(options.order)}
        if unlisted := sorted(grade for grade in grades if spelt[grade] not in places):
            raise InputError(
                f"--grades lacks {abbreviate([*map(repr, unlisted)], 20)}. "
                "List every grade, as the labels spell it."
            )
        return sorted(grades, key=lambda grade: places[spelt[grade]])
    keys: dict[str, tuple[float, ...]]
    # In a grade such as (1), brackets are no minus.
    if numbers.among(grades).keys() == grades and "(" not in "".join(grades):
        keys = {grade: (value,) for grade, value in numbers.read([*grades], repr).items()}
    else:
        keys = {g: tuple(map(float, re.findall(r"(?:^-)?\d+(?:\.\d+)?", g))) for g in grades}
    if not all(keys.values()) or len(set(keys.values())) < len(grades):
        raise InputError(
            f"The names of the grades do not tell their order: {abbreviate(sorted(grades), 20)}. "
            "List them from the lowest to the highest, as in --grades mild,moderate,severe."
        )
    return sorted(grades, key=keys.__getitem__)


def check(listing: Listing) -> None:
    """Refuse what the labels alone show to be unfit for training, before any image is read."""
    training = [entry.label for entry in listing.entries if entry.split in (None, "train")]
    if not training:
        raise InputError(
            f"{listing.tree.shown} has no training images: its splits include no train."
        )
    if listing.kind == "regression" and len(set(training)) == 1:
        raise InputError(
            f"Every training image of the {listing.layout} has the value {float(training[0]):g}, "
            "so there is nothing to learn. Check --label-column, or add other images."
        )
    if listing.kind in NOUNS and len(listing.tree.label_columns) == 1:
        sizes = Counter(name for label in listing.labels for name in names_of(listing.kind, label))
        for rarer, usual, is_slip in spellings.alike(sizes):
            if is_slip:
                raise InputError(
                    f"{listing.place(rarer)}: {rarer!r}, on {count(sizes[rarer], 'image')}, looks "
                    f"like a slip for {usual!r}, on {sizes[usual]:,}. If they are one, spell them "
                    "alike. If not, give it a name that differs more."
                )
    if issubclass(KINDS[listing.kind], Ordinal):
        options = listing.tree.options
        if not options.grades and numbers.among(listing.labels):
            for label in listing.labels:
                if not re.search(r"[0-9]", label):
                    raise InputError(
                        f"{listing.place(label)}: the grade {label!r} is no number, as the others "
                        "are. Correct it, or list all the grades in order with --grades."
                    )
        _in_order(set(listing.labels), options)
        spelt = spellings.unified([*training, *options.order])
        trained = {spelt[grade] for grade in training}
        if absent := [repr(grade) for grade in options.order if spelt[grade] not in trained]:
            raise InputError(
                f"No training image is of grade {abbreviate(absent)}. "
                "Add some, or leave it out of --grades."
            )
    if listing.kind == "multilabel":
        columns = listing.tree.label_columns
        _check_labels(listing.labels, training, columns if columns[1:] else ())


def _check_labels(labels: list[str], training: list[str], columns: Collection[str]) -> None:
    sizes = Counter(name for label in labels for name in names_in(label))
    trained = Counter(name for label in training for name in names_in(label))
    names = sorted({*sizes, *spellings.unified(columns).values()})
    remedy = "leave it out of --label-column" if columns else "remove the label"
    if not names:
        raise InputError("No image has any label. Check --label-column.")
    if rare := [f"{name!r} is on {sizes[name]}" for name in names if sizes[name] < _FEWEST]:
        raise InputError(
            f"Too rare to judge: of {len(labels):,} images, the label {abbreviate(rare, 20)}. "
            f"A label needs {_FEWEST} or more. Add images, or {remedy}."
        )
    if common := [
        repr(name)
        for name in names
        if len(labels) - sizes[name] < _FEWEST or trained[name] == len(training)
    ]:
        raise InputError(
            f"Too few images lack the label {abbreviate(common, 20)} to learn or judge it. "
            f"Add images without it, or {remedy}."
        )
