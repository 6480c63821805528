"""A stratified split that keeps groups whole and hardly changes when images are added."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from transferlab.host.paths import digest
from transferlab.runtime.errors import InputError
from transferlab.text.console import abbreviate


def assign(labels: Sequence[str], units: Sequence[str], shares: dict[str, float]) -> list[str]:
    """A split for each image: one of `shares`, or train. Images of one unit stay together.

    Units stand in the order of their names' hashes. Test is taken from one end of that line and
    val from the other, so a new image can only shift those next to a boundary.
    """
    sizes = Counter(labels)
    contents: dict[str, Counter[str]] = defaultdict(Counter)
    holders: dict[str, set[str]] = defaultdict(set)
    for label, unit in zip(labels, units, strict=True):
        contents[unit][label] += 1
        holders[label].add(unit)
    small = sorted(label for label in sizes if len(holders[label]) <= len(shares))
    if small:
        raise _too_small(small, shares)

    placed: dict[str, str] = {}
    filled: dict[str, Counter[str]] = defaultdict(Counter)

    def put(unit: str, split: str) -> None:
        placed[unit] = split
        filled[split].update(contents[unit])

    # The rarest class chooses first, since a unit may hold several classes.
    for label in sorted(sizes, key=lambda label: (len(holders[label]), label)):
        free = sorted(holders[label] - placed.keys(), key=digest)
        if free and not filled["train"][label]:
            # The largest unit must train, or it could leave training with next to nothing.
            put(max(free, key=lambda unit: (contents[unit][label], _middling(unit))), "train")
        for later, (split, share) in enumerate(reversed(shares.items())):
            free = [unit for unit in free if unit not in placed]
            line = free if split == "test" else free[::-1]
            spare = len(line) - (len(shares) - 1 - later)
            for unit in line[: max(spare, 1)]:
                have = filled[split][label]
                if not have or have + contents[unit][label] / 2 < share * sizes[label]:
                    put(unit, split)
        for unit in free:
            if unit not in placed:
                put(unit, "train")
    if untrained := sorted(sizes.keys() - filled["train"].keys()):
        raise _too_small(untrained, shares)
    if any(not filled[split] for split in shares):
        raise _too_small(sorted(sizes), shares)
    return [placed[unit] for unit in units]


def extend(
    labels: Sequence[str],
    units: Sequence[str],
    shares: dict[str, float],
    known: Sequence[str | None],
    optional: Collection[str] = (),
) -> list[str]:
    """As `assign`, but `known` images keep their splits. New units fill what each split lacks.

    An `optional` split may stay empty.
    """
    sizes, filled = Counter(labels), Counter(zip(known, labels, strict=True))
    # An optional split that is new may be merged away, so it must not starve one that goes on.
    waiting = set(optional) - set(known)
    placed: dict[str, str] = {}
    new: dict[str, Counter[str]] = defaultdict(Counter)
    for label, unit, split in zip(labels, units, known, strict=True):
        if not split:
            new[unit][label] += 1
        elif placed.get(unit) != "train":  # What is tied to a training image must not be scored.
            placed[unit] = split
    for unit in sorted(new, key=lambda unit: (unit not in placed, digest(unit))):
        label = min(new[unit], key=lambda label: (sizes[label], label))
        lacking = [
            split
            for split, share in shares.items()
            if not filled[split, label]
            or filled[split, label] + new[unit][label] / 2 < share * sizes[label]
        ]
        emptiest = min(
            lacking,
            key=lambda split: (split in waiting, filled[split, label] / shares[split]),
            default="train",
        )
        split = placed.setdefault(unit, emptiest if filled["train", label] else "train")
        filled.update({(split, each): number for each, number in new[unit].items()})
    chosen = [split or placed[unit] for split, unit in zip(known, units, strict=True)]
    untrained = sorted(label for label in sizes if not filled["train", label])
    if untrained or not shares.keys() <= {*chosen, *optional}:
        lacks = (
            f"class {abbreviate(untrained, 20)} has no training image"
            if untrained
            else "a split is empty, as too few images are new"
        )
        raise InputError(
            f"With the splits of --split-from, {lacks}. Add images, or leave the option out."
        )
    return chosen


def _middling(unit: str) -> float:
    """Highest for a unit in the middle of the line, which no held-out split would take."""
    return -abs(int(digest(unit), 16) / 16**32 - 0.5)


def _too_small(classes: list[str], shares: dict[str, float]) -> InputError:
    return InputError(
        f"Too few images to split into {', '.join(['train', *shares])}: "
        f"class {abbreviate(classes, 20)}. "
        f"A class needs {len(shares) + 1} images that are neither duplicates nor of one group. "
        "Add images, remove the class, or give the split yourself."
    )
