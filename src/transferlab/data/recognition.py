"""Telling which images a model has met, by their files' hashes and by their content."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from transferlab.data import duplicates, fingerprints
from transferlab.data.dataset import Item, Mark, in_order, name_digest
from transferlab.data.inventory import Inventory
from transferlab.data.targets import NAMED
from transferlab.runtime.errors import InputError
from transferlab.runtime.model_config import SHORT_HASH, ModelConfig
from transferlab.text.console import abbreviate, count

Marks = Mapping[str, Collection[str]]  # By split, as `dataset.short_hashes` gives them.


class Met(NamedTuple):
    """The split in which an image was met, and what was met of it."""

    split: str
    what: str


def originals(items: Sequence[Item], marks: Sequence[Mark]) -> list[int]:
    """For each image, the place of the first mark of its file, or else of its picture, or -1."""
    by_hash = {mark.hash: place for place, mark in reversed([*enumerate(marks)])}
    places = [by_hash.get(item.short_hash, -1) for item in items]
    # An original that is at hand makes up for what an earlier format version did not store.
    prints = {place: marks[place].fingerprint for place in sorted(by_hash.values())}
    prints |= {p: item.fingerprint for p, item in zip(places, items, strict=True) if p >= 0}
    known = [place for place in prints if prints[place]]
    unknown = [row for row, place in enumerate(places) if place < 0]
    matches = fingerprints.nearest(
        [items[r].fingerprint for r in unknown], [prints[p] for p in known]
    )
    for row, match in zip(unknown, matches, strict=True):
        places[row] = known[match] if match >= 0 else -1
    return places


def exposure(found: Inventory, marks: Marks, same_task: bool) -> list[Met | None]:
    """Where each image, its group or a duplicate was met. Of several splits, the first in `marks`.

    Another task may number its patients alike, so there a group counts only if its label is here.
    """
    splits = [split for split in marks for _ in marks[split]]
    parsed = [Mark.parse(mark) for split in marks for mark in sorted(marks[split])]
    labels, order = {name_digest(item.label) for item in found.items}, [*marks]
    if found.kind not in NAMED:  # A group's next image seldom has the very same number or labels.
        same_task = same_task or any(mark.label in labels for mark in parsed)
    by_group = {
        mark.group: splits[place]
        for place, mark in reversed([*enumerate(parsed)])
        if same_task or mark.label in labels
    }
    named = [item.own_group for item in found.items]
    # Among look-alikes, what passes for a duplicate may well be another part.
    ties = range(len(named)) if found.look_alikes else found.without_crowds().ties
    units = duplicates.merge(ties, named).tolist()
    met: list[list[Met]] = [[] for _ in named]
    by_unit: dict[int, dict[str, Met]] = {unit: {} for unit in units}
    for row, place in enumerate(originals(found.items, parsed)):
        item = found.items[row]
        if place >= 0:
            same = parsed[place].hash == item.short_hash
            met[row].append(Met(splits[place], "this file" if same else "this picture"))
        if item.own_group and (split := by_group.get(name_digest(item.own_group))):
            met[row].append(Met(split, f"its group, {item.own_group}"))
        for split, _ in met[row]:
            relative = Met(split, f"{item.name}, a duplicate or of the same group")
            by_unit[units[row]].setdefault(split, relative)
    return [
        min([*own, *by_unit[unit].values()], key=lambda each: order.index(each.split), default=None)
        for own, unit in zip(met, units, strict=True)
    ]


@dataclass(frozen=True)
class FairImages:
    """The images of a folder that models can fairly be scored on."""

    split: str
    items: list[Item]
    left_out: dict[str, int] = field(default_factory=dict)  # How many, by the kind of reason.
    reasons: dict[str, str] = field(default_factory=dict)  # Why each was left out, by its name.

    def text(self) -> str:
        kinds = "; ".join(f"{number:,} {kind}" for kind, number in self.left_out.items())
        scored = f"Scored {count(len(self.items), 'image')}"
        text = f"{scored}, and left out {sum(self.left_out.values()):,}"
        return (
            f"{text}: {kinds}. They are {abbreviate([*self.reasons], 3)}." if kinds else f"{text}."
        )


_LEARNT, _CHOSEN_ON = "a model has trained on", "a model was chosen on"


def held_out(items: list[Item], config: ModelConfig, split: str) -> list[Item] | None:
    """The very files of one of the model's own splits, if all are among these."""
    wanted = {mark[:SHORT_HASH] for mark in config.seen.get(split, ())}
    own = [item for item in items if item.short_hash in wanted]
    whole = own and {item.short_hash for item in own} == wanted
    return in_order([item for item in own if item.split == split] or own) if whole else None


def select(found: Inventory, models: Sequence[ModelConfig], split: str | None) -> FairImages:
    """One split of the folder or, if it has none, all that is new to the models.

    With no `split` asked for, that is val where the folder has splits or is the model's own.
    """
    name, given = split or "val", {item.split for item in found.items if item.split}
    met = _met(found, models, name)
    if not given and name != "all" and len(models) == 1:
        own = _own_split(found, models[0], name)
        if own and (split or not _has_grown(found, models[0], met)):
            return own
    if given and name not in (*given, "all"):
        raise InputError(
            f"{found.root} has no {name} split. Use --split {' or '.join(sorted(given))}."
        )
    places = [p for p, item in enumerate(found.items) if name in (item.split, "all") or not given]
    if given and name == "train":
        return FairImages(name, in_order([found.items[place] for place in places]))

    lost = {place: each for place in places if (each := met[place])}
    nothing_new = len(lost) == len(places)
    # Images that chose an epoch are scored when asked for, or when there is nothing else.
    # They never pass for a test split.
    asked = split in ("val", "all") or (given and name == "val")
    if (asked or nothing_new) and name != "test":
        lost = {place: each for place, each in lost.items() if each.split == _LEARNT}
    items = found.without_crowds().items
    kept = [items[place] for place in places if place not in lost]
    kinds = Counter(each.split for each in lost.values())
    left_out = {f"that {why}": kinds[why] for why in (_LEARNT, _CHOSEN_ON) if kinds[why]}
    named = {items[place].name: f"{why} {what}" for place, (why, what) in lost.items()}
    if not kept:
        verb = "trained or was chosen on" if kinds[_CHOSEN_ON] else "trained on"
        raise InputError(
            f"The model {verb} every one of these images in {found.root}, so all "
            f"{len(places):,} are left out. For {next(iter(named))}, {next(iter(named.values()))}. "
            "Give images that are new to it."
        )
    if not given and name != "all":
        name = "val" if nothing_new else "all"
    return FairImages(name, in_order([replace(item, split=name) for item in kept]), left_out, named)


def _own_split(found: Inventory, model: ModelConfig, split: str) -> FairImages | None:
    """One of the model's own splits, if the folder holds all of it."""
    if not (own := held_out(found.items, model, split)):
        return None
    why = f"not in its {split} split"
    others = sorted({item.name for item in found.items} - {item.name for item in own})
    left_out = {f"that are {why}": len(others)} if others else {}
    return FairImages(split, own, left_out, dict.fromkeys(others, why))


def _has_grown(found: Inventory, model: ModelConfig, met: list[Met | None]) -> bool:
    """Whether the folder holds an image that the model has met in no way."""
    hashes = {mark[:SHORT_HASH] for marks in model.seen.values() for mark in marks}
    unmet = (item for item, how in zip(found.items, met, strict=True) if not how)
    return any(item.short_hash not in hashes for item in unmet)


def _met(found: Inventory, models: Sequence[ModelConfig], split: str) -> list[Met | None]:
    """Why each image is not new to some model."""
    reasons: list[Met | None] = [None] * len(found.items)
    for config in models:
        seen = config.seen
        marks = {
            _LEARNT: config.trained_on,
            _CHOSEN_ON: seen.get("val", ()),
            "test": seen.get("test", ()),
        }
        # A duplicate that the run itself scored stays, so that its figures can be repeated.
        own = {mark[:SHORT_HASH] for mark in seen.get(split, ())} if split != "train" else set()
        for place, met in enumerate(exposure(found, marks, same_task=True)):
            item = found.items[place]
            if not met or (item.split == split and item.short_hash in own):
                continue
            if met.split == _LEARNT or (met.split == _CHOSEN_ON and not reasons[place]):
                reasons[place] = met
    return reasons
