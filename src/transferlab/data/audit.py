"""From an inventory to a data set fit to train on, or the reasons why it is not."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from transferlab.data import balanced_splits, hints, leaks, recognition, splits, targets
from transferlab.data.check_result import CheckResult, note
from transferlab.data.dataset import Dataset, Item, by_split, in_order
from transferlab.data.files import SPLITS
from transferlab.data.inventory import Inventory, take_inventory
from transferlab.data.options import DataOptions
from transferlab.data.reading import numbers
from transferlab.data.reading.tables import FRAME
from transferlab.data.split_csv import LoggedSplit
from transferlab.runtime.errors import InputError
from transferlab.text import console
from transferlab.text.console import abbreviate, count

_IMBALANCED = 3
_FEWEST_VAL = 30
_FEW_POSITIVES = 10
_LISTED = 20


@dataclass(frozen=True)
class Audit:
    """A data set, the inventory that it was made from, and what was found on the way."""

    dataset: Dataset
    inventory: Inventory
    findings: CheckResult
    notes: list[str]  # Those of the findings, with the hints among them still marked as such.


def audit(
    options: DataOptions,
    need_test: bool = False,
    trained_on: Collection[str] = (),
    earlier: LoggedSplit | None = None,
    optional: Collection[str] = (),
) -> Audit:
    """`trained_on` marks what the starting weights have learnt, and `earlier` is --split-from's.

    Cross-validation can stand in for the `optional` splits, if no image has been learnt.
    """
    found = take_inventory(options, for_training=True)
    if earlier and options.group_pattern != "none":
        found = earlier.grouped(found)
    problems = unreadable_problems(found, options)
    training = [item.label for item in found.items if item.split in (None, "train")]
    if not training:
        raise InputError(f"None of the training images in {found.root} can be read.")
    task = targets.task_of(found.kind, options, training)
    problems += _name_problems(found, list(task.outputs), options)
    sides = earlier.sides(found) if earlier else None
    met = recognition.exposure(found, {"train": trained_on}, same_task=False) if trained_on else []
    try:
        chosen = _splits(found, options, need_test, sides, () if any(met) else optional)
    except InputError as error:
        alike = found.duplicates and options.duplicates != "keep"
        hint = " If some only look like duplicates, use --duplicates keep." if alike else ""
        problems.append(f"{error}{hint}{_if_amounts(found)}")
        chosen = [item.split or "train" for item in found.items]
    items = [replace(item, split=split) for item, split in zip(found.items, chosen, strict=True)]
    reasons: dict[int, str] = {}
    if options.duplicates != "keep":
        reasons = leaks.find(found, chosen)
        problems += leaks.problems(found.kind, items, reasons, options)
        learnt = {place for place, split in enumerate(met) if split and chosen[place] != "train"}
        reasons = dict.fromkeys(sorted(learnt), leaks.LEARNT) | reasons
    kept = by_split(in_order([item for place, item in enumerate(items) if place not in reasons]))
    learnt_in = {chosen[place] for place, why in reasons.items() if why == leaks.LEARNT}
    problems += [
        f"The starting weights have trained on all the {split} images. Hold out others, "
        "or use --duplicates keep and accept flattered scores."
        for split in SPLITS
        if split in learnt_in and split not in kept
    ]
    if found.kind not in targets.NAMED and not problems:
        problems += _lost_in_training(found.kind, list(task.outputs), kept.get("train", []))
    if found.kind == "regression" and "train" in kept:  # Its scale must owe nothing to test images.
        task = targets.task_of(found.kind, options, [item.label for item in kept["train"]])
    dataset = Dataset(
        found.root,
        task,
        kept,
        [*found.unreadable.items(), *((items[p].name, why) for p, why in reasons.items())],
        frozenset([*(item.split for item in found.items), *(earlier.splits if earlier else ())]),
        any(met),
        _name(found, options),
    )
    notes = found.notes + leaks.notes(found, items, reasons)
    if found.look_alikes and not found.groups:
        seen = f"{count(found.look_alikes, 'image')} look like others but differ in detail"
        remedy = "If they are frames of one scene, give them a group with --group-pattern."
        notes.append(hints.Hint(f"{seen}, and count as different. {remedy}"))
    if earlier and sides:
        known = sum(map(bool, sides))
        notes.append(
            f"{count(known, 'image')} keep their splits from {earlier.source}, "
            f"and {len(items) - known:,} are new."
        )
    findings = _findings(dataset, found, reasons, notes, problems)
    return Audit(dataset, found, findings, notes + findings.notes[len(notes) :])


def _name(found: Inventory, options: DataOptions) -> str:
    """A folder or archive goes by its own name, and a table by its folder's and its own."""
    given, name = options.data_root, found.root.name or Dataset.name
    if given and given.name == FRAME:
        name = f"DataFrame-{len(found.items)}-rows"
    elif given and given.is_file() and found.root.is_dir():
        name = f"{given.parent.name}/{given.name}"
    if not options.label_column:
        return name
    return f"{name} ({abbreviate(options.label_column.split(','), 4)})"


def load(
    options: DataOptions,
    need_test: bool = False,
    trained_on: Collection[str] = (),
    earlier: LoggedSplit | None = None,
    optional: Collection[str] = (),
) -> Dataset:
    """The audited data set, described on standard error. Raises if it is unfit to train on."""
    result = audit(options, need_test, trained_on, earlier, optional)
    if result.findings.problems:
        raise InputError("\n".join(result.findings.problems))
    describe(result.dataset, result.inventory.layout)
    hints.say(result.notes, result.dataset.root)
    return result.dataset


def describe(dataset: Dataset, layout: str) -> None:
    sizes = ", ".join(f"{len(items):,} {split}" for split, items in dataset.splits.items())
    task = dataset.task
    if noun := targets.NOUNS.get(task.name):
        console.say(f"Data: {count(len(task.outputs), noun)} from {layout}; {sizes}.")
        title = _plural(noun) + (", from the lowest" if noun == "grade" else "")
        console.say(f"{title}: {abbreviate(list(task.outputs), 30)}.")
    else:
        values = _spread([item for items in dataset.splits.values() for item in items])
        low, _, high = (task.shown(repr(value)) for value in values.values())
        console.say(f"Data: numbers from {low} to {high}, from {layout}; {sizes}.")


def _plural(noun: str) -> str:
    return count(2, noun).removeprefix("2 ").capitalize()


def _spread(items: list[Item]) -> dict[str, float]:
    values = np.quantile([float(item.label) for item in items], [0, 0.5, 1]).tolist()
    return dict(zip(("lowest", "median", "highest"), values, strict=True))


def unreadable_problems(found: Inventory, options: DataOptions) -> list[str]:
    if not found.unreadable or options.skip_bad:
        return []
    lines = [f"\n  {name}: {why}" for name, why in found.unreadable.items()]
    more = f"\n  and {len(lines) - _LISTED:,} more, which `check --json` lists"
    return [
        f"Cannot read {count(len(lines), 'file')} in {found.root}:{''.join(lines[:_LISTED])}"
        f"{more if lines[_LISTED:] else ''}\n"
        "Mend or remove them, or go on without them with --skip-bad true."
    ]


def _if_amounts(found: Inventory) -> str:
    are_numbers = found.kind in targets.NAMED and numbers.among(i.label for i in found.items)
    return " If the labels are amounts, give --task regression." if are_numbers else ""


def _name_problems(found: Inventory, classes: list[str], options: DataOptions) -> list[str]:
    problems, kind, noun = [], found.kind, targets.NOUNS.get(found.kind)
    if len(classes) == 1 and kind in targets.NAMED:
        problems.append(
            f"{found.root} has only one {noun}, {classes[0]!r}. Two or more are needed. "
            "If the labels are in the files' names, give --label-pattern."
        )
    for split in SPLITS[1:]:
        held = {n for i in found.items if i.split == split for n in targets.names_of(kind, i.label)}
        if strangers := held - set(classes):
            names = abbreviate(sorted(map(repr, strangers)), _LISTED)
            problems.append(
                f"In {split} but not in train: {noun} {names}. Correct the name, add training "
                f"images, or remove the {noun}.{_if_amounts(found)}"
            )
    if kind not in targets.NAMED:
        return problems
    sizes = Counter(item.label for item in found.items)
    doubled = Counter(found.items[place].label for each in found.conflicting for place in each)
    versions = sorted(label for label, part in doubled.items() if part > max(2, sizes[label] / 2))
    if versions and options.duplicates == "auto":
        problems.append(
            f"Most images of class {abbreviate(versions)} are also in another class, as if these "
            "were versions of one set. Leave one out with --exclude, or give --duplicates drop."
        )
    return problems


def _lost_in_training(kind: str, names: list[str], train: list[Item]) -> list[str]:
    """What the labels had, and the training split lacks now that others are held out."""
    if kind == "regression":
        same = len({item.label for item in train}) < 2
        return ["The training images all have one value. Add images with others."] if same else []
    sizes = Counter(name for item in train for name in targets.names_of(kind, item.label))
    if lost := [repr(name) for name in names if sizes[name] in (0, len(train))]:
        return [
            f"The label {abbreviate(lost, _LISTED)} is on all the training images or on none. "
            "Add images, or remove the label."
        ]
    return []


def _splits(
    found: Inventory,
    options: DataOptions,
    need_test: bool,
    sides: list[str | None] | None,
    optional: Collection[str],
) -> list[str]:
    """Each image's split. Those that were not given are taken from the training images."""
    items = found.items
    given = {item.split for item in items}
    shares = {} if "val" in given else {"val": options.fractions["val"]}
    if "test" not in given and (need_test or "val" not in given) and options.fractions["test"]:
        shares["test"] = options.fractions["test"]
    if need_test and "test" not in given | shares.keys():
        raise InputError("This study needs a test split, so --test-fraction must be above 0.")
    # What is tied to a held-out image stays in training, where the leak check will meet it.
    held = {item.group for item in items if item.group and item.split not in (None, "train")}
    free = [p for p, i in enumerate(items) if i.split in (None, "train") and i.group not in held]
    if shares and not free:
        raise InputError("Every training image shares a group with a held-out one.")
    labels, units = [items[p].label for p in free], [items[p].unit for p in free]
    chosen = [item.split or "train" for item in items]
    known = [sides[place] for place in free] if sides else None
    if not known and not shares:
        return chosen
    if found.kind == "regression":
        made = balanced_splits.of_numbers(labels, units, shares, known, optional)
    elif found.kind == "multilabel":
        made = balanced_splits.of_label_sets(labels, units, shares, known, optional)
    elif known:
        made = splits.extend(labels, units, shares, known, optional)
    else:
        made = splits.assign(labels, units, shares)
    for place, split in zip(free, made, strict=True):
        chosen[place] = split
    return chosen


def _findings(
    dataset: Dataset,
    found: Inventory,
    reasons: dict[int, str],
    notes: list[str],
    problems: list[str],
) -> CheckResult:
    kind = found.kind
    classes = list(dataset.task.outputs) if kind in targets.NOUNS else []
    tallies = {
        split: Counter(name for item in items for name in targets.names_of(kind, item.label))
        for split, items in dataset.splits.items()
    }
    train = tallies.get("train", Counter()).values()
    imbalance = max(train, default=1) / min(train, default=1)
    notes = notes + note("Left out as unreadable", [] if problems else list(found.unreadable))
    plural = _plural(dataset.task.noun)
    for split, tally in tallies.items():
        notes += note(f"{plural} with no {split} image", [c for c in classes if not tally[c]])
    if kind == "multilabel":
        few = [c for c in classes if sum(tally[c] for tally in tallies.values()) < _FEW_POSITIVES]
        notes += note(f"Labels on under {_FEW_POSITIVES} images, whose scores tell little", few)
    if 0 < (val := len(dataset.splits.get("val", ()))) < _FEWEST_VAL:
        remedy = (
            "Move some from train to val"
            if "val" in dataset.given
            else "Add images, or raise --val-fraction"
        )
        step = f": each moves its accuracy by {100 / val:.0f} points"
        notes.append(
            f"The val split has only {count(val, 'image')}, too few to choose an epoch"
            f"{step if kind in targets.NAMED else ''}. {remedy}."
        )
    if imbalance >= _IMBALANCED and kind == "classification":
        notes.append(
            f"The largest class has {imbalance:.1f} times the training images of the smallest. "
            "If the rare ones matter most, give --costs or --monitor balanced_accuracy."
        )

    def names(sets: list[list[int]]) -> list[list[str]]:
        return [[found.items[place].name for place in members] for members in sets]

    crossing = [
        g for g, members in found.groups.items() if len({found.items[p].split for p in members}) > 1
    ]
    return CheckResult(
        layout=found.layout,
        task=kind,
        classes=classes,
        counts={split: len(items) for split, items in dataset.splits.items()},
        class_counts={split: {c: t[c] for c in classes} for split, t in tallies.items()},
        values={s: _spread(items) for s, items in dataset.splits.items() if kind == "regression"},
        without_labels={
            split: sum(not targets.names_of(kind, item.label) for item in items)
            for split, items in dataset.splits.items()
            if kind == "multilabel"
        },
        imbalance=imbalance,
        digest=dataset.digest,
        duplicates=names(found.duplicates),
        likeness=["identical" if same else "similar" for same in found.identical],
        conflicting=names(found.conflicting),
        dropped=[found.items[place].name for place, why in reasons.items() if why != leaks.LEARNT],
        crossing_groups=sorted(crossing),
        unreadable=list(found.unreadable),
        notes=notes,
        problems=problems,
    )
