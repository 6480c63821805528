"""Telling which images a model has met, by their files' hashes and by their content."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from transferlab.console import count
from transferlab.data import fingerprints
from transferlab.data.dataset import Item, in_order
from transferlab.data.inventory import Inventory
from transferlab.runtime.errors import InputError
from transferlab.runtime.model_config import SHORT_HASH, ModelConfig

Marks = Mapping[str, Collection[str]]  # By split, as `dataset.short_hashes` gives them.


def recognise(found: Inventory, marks: Marks) -> list[str | None]:
    """The split in which each image's own picture was met. Of several, the first in `marks`."""
    by_hash = {m[:SHORT_HASH]: split for split in reversed([*marks]) for m in marks[split]}
    met = [by_hash.get(item.hash[:SHORT_HASH]) for item in found.items]
    # Among look-alikes, an original that is at hand has had a closer look than a fingerprint gives.
    at_hand = {item.hash[:SHORT_HASH] for item in found.items} if found.look_alikes else set()
    known = [(split, m) for split in marks for m in sorted(marks[split]) if m[SHORT_HASH:]]
    unknown = [place for place, split in enumerate(met) if split is None]
    matches = fingerprints.nearest(
        [found.items[place].fingerprint for place in unknown], [m[SHORT_HASH:] for _, m in known]
    )
    for place, match in zip(unknown, matches, strict=True):
        if match >= 0 and known[match][1][:SHORT_HASH] not in at_hand:
            met[place] = known[match][0]
    return met


def exposure(found: Inventory, marks: Marks) -> list[str | None]:
    """As `recognise`, but an image has also been met where its duplicates or its group have."""
    met, order = recognise(found, marks), [*marks]
    splits = defaultdict(set)
    for item, split in zip(found.items, met, strict=True):
        if split and item.group:
            splits[item.group].add(split)
    return [
        min(splits[item.group], key=order.index) if item.group in splits else split
        for item, split in zip(found.items, met, strict=True)
    ]


@dataclass(frozen=True)
class Selection:
    """The images of a folder that models can fairly be scored on."""

    split: str
    items: list[Item]
    left_out: dict[str, int]  # How many, by the reason.

    def text(self) -> str:
        reasons = [f"{number:,} {reason}" for reason, number in self.left_out.items()]
        left_out = f"left out {sum(self.left_out.values()):,}"
        scored = f"Scored {count(len(self.items), 'image')}"
        return f"{scored}, and {left_out}{': ' if reasons else ''}{'; '.join(reasons)}."


_LEARNT, _CHOSEN_ON = "that a model has trained on", "that a model was chosen on"


def held_out(items: list[Item], config: ModelConfig, split: str) -> list[Item] | None:
    """The very files of one of the model's own splits, if all are among these."""
    wanted = {mark[:SHORT_HASH] for mark in config.seen.get(split, ())}
    own = [item for item in items if item.hash[:SHORT_HASH] in wanted]
    whole = own and {item.hash[:SHORT_HASH] for item in own} == wanted
    return in_order([item for item in own if item.split == split] or own) if whole else None


def select(found: Inventory, models: Sequence[ModelConfig], split: str | None) -> Selection:
    """One split of the folder or, if it has none, all that is new to the models.

    With no `split` asked for, that is val where the folder has splits or is the model's own.
    """
    name, given = split or "val", {item.split for item in found.items if item.split}
    reasons = _reasons(found, models, name)
    if not given and name != "all" and len(models) == 1:
        hashes = {mark[:SHORT_HASH] for marks in models[0].seen.values() for mark in marks}
        pairs = zip(found.items, reasons, strict=True)
        grown = any(not why and item.hash[:SHORT_HASH] not in hashes for item, why in pairs)
        if (split or not grown) and (own := held_out(found.items, models[0], name)):
            others = len(found.items) - len(own)
            return Selection(
                name, own, {f"that are not in its {name} split": others} if others else {}
            )
    if given and name not in (*given, "all"):
        raise InputError(
            f"{found.root} has no {name} split. Use --split {' or '.join(sorted(given))}."
        )
    places = [p for p, item in enumerate(found.items) if name in (item.split, "all") or not given]
    if given and name == "train":
        return Selection(name, in_order([found.items[place] for place in places]), {})
    # Images that chose an epoch are scored when asked for, or when there is nothing else.
    asked = split in ("val", "all") or (given and name == "val")
    spared = (None, _CHOSEN_ON) if asked or all(reasons[p] for p in places) else (None,)
    if name == "test" and split:
        spared = (None,)
    kept = [found.items[place] for place in places if reasons[place] in spared]
    left_out = {
        why: number
        for why in (_LEARNT, _CHOSEN_ON)
        if why not in spared and (number := sum(reasons[place] == why for place in places))
    }
    if not kept:
        verb = "trained or was chosen on" if _CHOSEN_ON in left_out else "trained on"
        raise InputError(
            f"The model {verb} every one of these images in {found.root}, so all "
            f"{len(places):,} are left out. Give images that are new to it."
        )
    if not given or name == "all":
        name = "val" if name != "all" and all(reasons[p] for p in places) else "all"
    return Selection(name, in_order([replace(item, split=name) for item in kept]), left_out)


def _reasons(found: Inventory, models: Sequence[ModelConfig], split: str) -> list[str | None]:
    """Why each image is not new to some model."""
    reasons: list[str | None] = [None] * len(found.items)
    for config in models:
        seen = config.seen
        marks = {
            _LEARNT: config.trained_on,
            _CHOSEN_ON: seen.get("val", ()),
            "test": seen.get("test", ()),
        }
        # A duplicate that the run itself scored stays, so that its figures can be repeated.
        own = {mark[:SHORT_HASH] for mark in seen.get(split, ())} if split != "train" else set()
        for place, why in enumerate(exposure(found, marks)):
            item = found.items[place]
            if item.split == split and item.hash[:SHORT_HASH] in own:
                continue
            if why == _LEARNT or (why == _CHOSEN_ON and not reasons[place]):
                reasons[place] = why
    return reasons
