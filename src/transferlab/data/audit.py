"""From a survey to a data set fit to train on, or the reasons why it is not."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

from transferlab import console
from transferlab.console import abbreviate, count
from transferlab.data import splits
from transferlab.data.dataset import Dataset, Item, in_order
from transferlab.data.files import SPLITS
from transferlab.data.findings import CheckResult
from transferlab.data.inventory import Inventory, is_much_of, take_inventory
from transferlab.data.options import DataOptions
from transferlab.runtime.errors import InputError

_IMBALANCED = 3


@dataclass(frozen=True)
class Audit:
    dataset: Dataset
    inventory: Inventory
    findings: CheckResult


def audit(options: DataOptions, need_test: bool = False, trained_on: Collection[str] = ()) -> Audit:
    """`trained_on` are the short hashes of the images that the starting weights have learnt."""
    found = take_inventory(options)
    problems = unreadable_problems(found, options)
    classes = sorted({item.label for item in found.items if item.split in (None, "train")})
    problems += _class_problems(found, classes)
    try:
        items = _with_splits(found.items, options, need_test)
    except InputError as error:
        alike = found.copies and options.duplicates != "keep"
        hint = " If some only look like copies, use --duplicates keep." if alike else ""
        problems.append(f"{error}{hint}")
        items = [replace(item, split=item.split or "train") for item in found.items]
    dropped = _leaks(found, items) if options.duplicates != "keep" else []
    problems += _drop_problems(items, dropped, options)
    learnt = _learnt(found, items, trained_on) if options.duplicates != "keep" else []
    kept = in_order(list(set(items) - {*dropped, *learnt}))
    by_split = {split: [item for item in kept if item.split == split] for split in SPLITS}
    problems += [
        f"The starting weights have trained on all the {split} images. Hold out others, "
        "or use --duplicates keep and accept flattered scores."
        for split in SPLITS
        if not by_split[split] and any(item.split == split for item in learnt)
    ]
    left_out = [*found.unreadable.items()] + [(i.name, "copies a held-out image") for i in dropped]
    left_out += [(item.name, "the starting weights trained on it") for item in learnt]
    dataset = Dataset(
        found.root,
        tuple(classes),
        {s: i for s, i in by_split.items() if i},
        left_out,
        frozenset(item.split for item in found.items),
        bool(found.met_by(trained_on)),
    )
    return Audit(dataset, found, _findings(dataset, found, dropped, learnt, problems))


def load(
    options: DataOptions, need_test: bool = False, trained_on: Collection[str] = ()
) -> Dataset:
    """The audited data set, described on standard error. Raises if it is unfit to train on."""
    result = audit(options, need_test, trained_on)
    if result.findings.problems:
        raise InputError("\n".join(result.findings.problems))
    sizes = ", ".join(f"{number:,} {split}" for split, number in result.findings.counts.items())
    console.say(
        f"Data: {len(result.dataset.classes)} classes from {result.inventory.layout}; {sizes}."
    )
    for note in result.findings.notes:
        console.say(note)
    return result.dataset


def unreadable_problems(found: Inventory, options: DataOptions) -> list[str]:
    if not found.unreadable or options.skip_bad:
        return []
    listed = "".join(f"\n  {name}: {why}" for name, why in found.unreadable.items())
    return [
        f"Cannot read {count(len(found.unreadable), 'file')} in {found.root}:{listed}\n"
        "Mend or remove them, or go on without them with --skip-bad true."
    ]


def _class_problems(found: Inventory, classes: list[str]) -> list[str]:
    if not classes:
        return [f"{found.root} has no training images: its splits include no train."]
    problems = []
    if len(classes) == 1:
        problems.append(f"{found.root} has only one class, {classes[0]!r}. Two or more are needed.")
    for split in SPLITS[1:]:
        if strangers := {i.label for i in found.items if i.split == split} - set(classes):
            names = abbreviate(sorted(map(repr, strangers)), 20)
            problems.append(
                f"In {split} but not in train: class {names}. "
                "Correct the name, add training images, or remove the class."
            )
    return problems


def _with_splits(items: list[Item], options: DataOptions, need_test: bool) -> list[Item]:
    """Cut the splits that were not given out of the training images."""
    given = {item.split for item in items}
    shares = {} if "val" in given else {"val": options.val_fraction}
    if "test" not in given and (need_test or "val" not in given) and options.test_fraction:
        shares["test"] = options.test_fraction
    if need_test and "test" not in given | shares.keys():
        raise InputError("This study needs a test split, so --test-fraction must be above 0.")
    # What is tied to a held-out image stays in training, where the leak check will meet it.
    held = {item.group for item in items if item.group and item.split not in (None, "train")}
    free = [item for item in items if item.split in (None, "train") and item.group not in held]
    if not shares or not free:
        if shares:
            raise InputError("Every training image shares a group with a held-out one.")
        return items
    chosen = splits.assign([i.label for i in free], [i.group or i.hash for i in free], shares)
    placed = dict(zip(free, chosen, strict=True))
    return [replace(item, split=placed.get(item, item.split)) for item in items]


def _leaks(found: Inventory, items: list[Item]) -> list[Item]:
    final = dict(zip(found.items, items, strict=True))
    sets = [[final[item] for item in copies] for copies in found.copies]
    mixed = [copies for copies in sets if any(item.split != "train" for item in copies)]
    return [item for copies in mixed for item in copies if item.split == "train"]


def _learnt(found: Inventory, items: list[Item], trained_on: Collection[str]) -> list[Item]:
    """The held-out images that are not new to the starting weights."""
    met = found.met_by(trained_on)
    pairs = zip(found.items, items, strict=True)
    return [item for given, item in pairs if given in met and item.split != "train"]


def _drop_problems(items: list[Item], dropped: list[Item], options: DataOptions) -> list[str]:
    sizes = Counter(item.label for item in items if item.split == "train")
    losses = Counter(item.label for item in dropped)
    if options.duplicates == "auto":
        hit = [c for c, n in losses.items() if is_much_of(n, sizes[c]) or n == sizes[c]]
        remedy = "Choose --duplicates drop, or --duplicates keep and accept flattered scores."
    else:
        hit = [label for label, lost in losses.items() if lost == sizes[label]]
        remedy = "Dropping them leaves nothing. Add other images, or use --duplicates keep."
    shares = [f"{losses[label]} of {sizes[label]} in {label!r}" for label in sorted(hit)]
    return (
        [f"Many training images copy held-out ones: {abbreviate(shares, 20)}. {remedy}"]
        if hit
        else []
    )


def _findings(
    dataset: Dataset, found: Inventory, dropped: list[Item], learnt: list[Item], problems: list[str]
) -> CheckResult:
    tallies = {split: Counter(i.label for i in items) for split, items in dataset.splits.items()}
    train = tallies.get("train", Counter()).values()
    imbalance = max(train, default=1) / min(train, default=1)
    conflicting = [copies for copies in found.copies if len({i.label for i in copies}) > 1]
    crossing = [copies for copies in found.copies if len({i.split for i in copies}) > 1]
    notes = list(found.notes)

    def note(names: list[str], text: str) -> None:
        if names:
            notes.append(f"{text} ({len(names):,}): {abbreviate(names)}.")

    def shown(sets: list[list[Item]]) -> list[str]:
        return [" = ".join(item.name for item in copies[:3]) for copies in sets]

    note([item.name for item in dropped], "Left out of training, as copies of held-out images")
    note([item.name for item in learnt], "Not scored, as the starting weights trained on them")
    lost = {item.name for item in dropped}
    remaining = [c for c in crossing if len({i.split for i in c if i.name not in lost}) > 1]
    note(shown(remaining), "Copies that cross splits and so flatter the scores")
    note(shown(conflicting), "Copies with conflicting labels")
    note(found.crossing_groups, "Groups that cross the given splits and so flatter the scores")
    note([] if problems else list(found.unreadable), "Left out as unreadable")
    for split, tally in tallies.items():
        note(
            [name for name in dataset.classes if not tally[name]], f"Classes with no {split} image"
        )
    if imbalance >= _IMBALANCED:
        notes.append(
            f"The largest class has {imbalance:.1f} times the training images of the smallest. "
            "Consider --monitor balanced_accuracy and --class-weight balanced."
        )
    return CheckResult(
        layout=found.layout,
        classes=list(dataset.classes),
        counts={split: len(items) for split, items in dataset.splits.items()},
        class_counts={split: {c: t[c] for c in dataset.classes} for split, t in tallies.items()},
        imbalance=imbalance,
        digest=dataset.digest,
        duplicates=[[item.name for item in copies] for copies in found.copies],
        conflicting=[[item.name for item in copies] for copies in conflicting],
        dropped=[item.name for item in dropped],
        crossing_groups=found.crossing_groups,
        unreadable=list(found.unreadable),
        notes=notes,
        problems=problems,
    )
