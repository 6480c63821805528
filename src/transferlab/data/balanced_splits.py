"""Splits for numbers and for sets of labels, where an image counts towards several strata."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from functools import partial
from itertools import product
from statistics import fmean

from transferlab.host.paths import digest
from transferlab.runtime.errors import InputError
from transferlab.runtime.tasks.multilabel import names_in
from transferlab.text.console import abbreviate

_MOST_BINS, _UNITS_IN_A_BIN = 10, 4
_ATTEMPTS = 30
_COMMON = 0.1  # A small split could by chance lack images without a label that is on this share.
Known = Sequence[str | None]  # The splits that --split-from fixes.


def of_numbers(
    labels: Sequence[str],
    units: Sequence[str],
    shares: dict[str, float],
    known: Known | None = None,
    optional: Collection[str] = (),
) -> list[str]:
    """A split for each image, such that each split has its share of every part of the range."""
    values = defaultdict(list)
    for label, unit in zip(labels, units, strict=True):
        values[unit].append(float(label))
    ranked = sorted(values, key=lambda unit: (fmean(values[unit]), digest(unit)))
    bins = max(1, min(_MOST_BINS, len(ranked) // _UNITS_IN_A_BIN))
    # Stratum k is all the bins up to k, so what one bin's share is rounded by, the next makes up.
    strata = {unit: range(rank * bins // len(ranked), bins) for rank, unit in enumerate(ranked)}
    dealer = _Dealer([strata[unit] for unit in units], units, shares, known, optional)
    return dealer.deal([bins - 1])


def of_label_sets(
    labels: Sequence[str],
    units: Sequence[str],
    shares: dict[str, float],
    known: Known | None = None,
    optional: Collection[str] = (),
) -> list[str]:
    """A split for each image, such that each split has images with and without every label."""
    sets = [set(names_in(label)) for label in labels]
    sizes = Counter(name for names in sets for name in names)
    common = {name for name, size in sizes.items() if size > _COMMON * len(sets)}
    strata = [
        ([*map(repr, names)] or ["none"]) + [f"not {name!r}" for name in common - names]
        for names in sets
    ]
    dealer = _Dealer(strata, units, shares, known, optional)
    rare = sorted(name for name in sizes if len(dealer.holders[repr(name)]) <= len(shares))
    if rare and not known:
        raise InputError(
            f"Too rare to judge: the label {abbreviate([*map(repr, rare)], 20)}. A label needs "
            f"{len(shares) + 1} training images that are neither duplicates nor of one group. "
            "Add images, remove the label, or give the split yourself."
        )
    return dealer.deal(dealer.holders.keys() - {"none"})


class _Dealer:
    """Iterative stratification of whole units, which stand in the order of their names' hashes."""

    def __init__(
        self,
        strata: Sequence[Collection[Hashable]],
        units: Sequence[str],
        shares: dict[str, float],
        known: Known | None,
        optional: Collection[str],
    ) -> None:
        self.units, self.known = units, known or [None] * len(units)
        self.optional = optional if known else ()
        # An optional split that is new may be merged away, so it must not starve one that goes on.
        waiting = set(self.optional) - set(self.known)
        order = sorted(shares, key=lambda split: (split in waiting, split != "test"))
        self.shares = {split: shares[split] for split in order}
        self.contents: dict[str, Counter[Hashable]] = defaultdict(Counter)
        for own, unit in zip(strata, units, strict=True):
            self.contents[unit].update(own)
        self.sizes = Counter(stratum for own in strata for stratum in own)
        self.holders: dict[Hashable, list[str]] = defaultdict(list)
        for unit in sorted(self.contents, key=digest):
            for stratum in self.contents[unit]:
                self.holders[stratum].append(unit)
        self.unplaced = Counter({stratum: len(held) for stratum, held in self.holders.items()})
        self.placed: dict[str, str] = {}
        self.filled: dict[str, Counter[Hashable]] = defaultdict(Counter)
        # What is tied to a training image must not be scored, so train comes first.
        for split in ("train", "test", "val"):
            for unit, side in zip(units, self.known, strict=True):
                if side == split and unit not in self.placed:
                    self._put(unit, split)

    def _cover(self, strata: list[Hashable]) -> None:
        """One unit of each stratum for each split.

        Rare labels that share their images can block each other. The stratum that went short then
        chooses first, and the last attempt stands.
        """
        known = set(self.placed)
        for _ in range(_ATTEMPTS):
            for unit in self.placed.keys() - known:
                self.filled[self.placed.pop(unit)].subtract(self.contents[unit])
                self.unplaced.update(self.contents[unit].keys())
            short = []
            for stratum, split in product(strata, ("train", *self.shares)):
                if self.filled[split][stratum]:
                    continue
                if free := self._free(stratum, split):
                    self._put(min(free, key=partial(self._harm, stratum, split)), split)
                else:
                    short.append(stratum)
            if set(short) <= set(strata[: len(set(short))]):
                return
            strata = sorted(strata, key=lambda stratum: stratum not in short)

    def deal(self, everywhere: Collection[Hashable]) -> list[str]:
        """Each split gets some of these strata, and then its share of all."""
        rarest_first = sorted(self.holders, key=lambda each: (len(self.holders[each]), str(each)))
        self._cover([stratum for stratum in rarest_first if stratum in everywhere])
        for stratum in rarest_first:
            for split, share in self.shares.items():
                for unit in self._free(stratum, split):
                    half = self.contents[unit][stratum] / 2
                    if self.filled[split][stratum] + half < share * self.sizes[stratum]:
                        self._put(unit, split)
            for unit in self._free(stratum, "train"):
                self._put(unit, "train")
        chosen = [side or self.placed[u] for side, u in zip(self.known, self.units, strict=True)]
        if not {"train", *self.shares} <= {*chosen, *self.optional}:
            raise InputError(
                "With the splits of --split-from, a split is empty, as too few images are new. "
                "Add images, or leave the option out."
                if any(self.known)
                else f"Too few images to split into {', '.join(['train', *self.shares])}. Each "
                "needs one that is neither a duplicate of the others nor of their group."
            )
        return chosen

    def _put(self, unit: str, split: str) -> None:
        self.placed[unit] = split
        self.filled[split].update(self.contents[unit])
        self.unplaced.subtract(self.contents[unit].keys())

    def _free(self, stratum: Hashable, split: str) -> list[str]:
        """Test takes from one end of the line, val from the other, and train from the middle."""
        line = [unit for unit in self.holders[stratum] if unit not in self.placed]
        start = len(line) // 2 if split == "train" else 0
        return line[::-1] if split == "val" else line[start:] + line[:start]

    def _harm(self, stratum: Hashable, split: str, unit: str) -> tuple[int, float]:
        """How many strata would run out before each split has one, and how badly the size fits."""
        starved = sum(
            self.unplaced[other] <= sum(not self.filled[s][other] for s in ("train", *self.shares))
            for other in self.contents[unit]
            if self.filled[split][other]
        )
        size = self.contents[unit][stratum]
        if split == "train":  # The largest must train, or it could leave training next to nothing.
            return starved, -size
        return starved, max(size, 2 * self.shares[split] * self.sizes[stratum])
