"""Images that would flatter a score by standing on both sides of a split."""

from collections import Counter

from transferlab.data.check_result import note
from transferlab.data.dataset import Item
from transferlab.data.files import SPLITS
from transferlab.data.inventory import Inventory, is_much_of
from transferlab.data.options import DataOptions
from transferlab.data.targets import names_of
from transferlab.text.console import abbreviate

# Why an image is left out.
DUPLICATE, GROUP = "duplicates a held-out image", "shares a group with a held-out image"
LEARNT = "the starting weights trained on it"


def find(found: Inventory, chosen: list[str]) -> dict[int, str]:
    """Of images that belong together, only those in the last of their splits stay."""
    reasons: dict[int, str] = {}
    for why, sets in ((GROUP, found.groups.values()), (DUPLICATE, found.duplicates)):
        for members in sets:
            last = max((chosen[place] for place in members), key=SPLITS.index)
            reasons |= {place: why for place in members if chosen[place] != last}
    return reasons


def problems(
    kind: str, items: list[Item], leaks: dict[int, str], options: DataOptions
) -> list[str]:
    def parts(item: Item) -> list[str]:
        if kind == "regression":
            return ["all"]
        return [*map(repr, names_of(kind, item.label))] or ["those with no label"]

    sizes = Counter((item.split, part) for item in items for part in parts(item))
    found = []
    for split, title in (("train", "training"), ("val", "validation")):
        lost = [place for place in leaks if items[place].split == split]
        losses = Counter(part for place in lost for part in parts(items[place]))
        whole = [label for label, number in losses.items() if number == sizes[split, label]]
        if split == "val" and len(lost) < sum(item.split == "val" for item in items):
            whole = []  # Validation can do without a class.
        if options.duplicates == "auto":
            hit = [c for c, n in losses.items() if is_much_of(n, sizes[split, c]) or c in whole]
            remedy = "Choose --duplicates drop, or --duplicates keep and accept flattered scores."
        else:
            hit = whole
            remedy = "Dropping them leaves nothing. Add other images, or use --duplicates keep."
        if hit:
            shares = [f"{losses[c]} of {sizes[split, c]} in {c}" for c in sorted(hit)]
            how = "share a group with" if GROUP in map(leaks.get, lost) else "duplicate"
            found.append(
                f"Many {title} images, such as {items[lost[0]].name}, {how} "
                f"{'test' if split == 'val' else 'held-out'} ones: "
                f"{abbreviate(shares, 20)}. {remedy}"
            )
    return found


def notes(found: Inventory, items: list[Item], reasons: dict[int, str]) -> list[str]:
    def lost(reason: str, *among: str) -> list[str]:
        return [
            items[p].name for p, why in reasons.items() if why == reason and items[p].split in among
        ]

    def crosses(members: list[int]) -> bool:
        return len({items[place].split for place in members if place not in reasons}) > 1

    def shown(sets: list[list[int]]) -> list[str]:
        names = ([items[place].name for place in members] for members in sets)
        return [" = ".join(n if len(n) < 4 else [*n[:2], f"{len(n) - 2:,} more"]) for n in names]

    return [
        *note("Left out of training, as duplicates of held-out images", lost(DUPLICATE, "train")),
        *note("Left out of training, as their groups are held out", lost(GROUP, "train")),
        *note("Left out of validation, as duplicates of test images", lost(DUPLICATE, "val")),
        *note("Left out of validation, as their groups are in test", lost(GROUP, "val")),
        *note(
            "Left out of scoring, as the starting weights trained on them",
            lost(LEARNT, "val", "test"),
        ),
        *note(
            "Duplicates that cross splits and so flatter the scores",
            shown([*filter(crosses, found.duplicates)]),
        ),
        *note(
            "Groups that cross splits and so flatter the scores",
            sorted(g for g, m in found.groups.items() if crosses(m)),
        ),
        *note("Duplicates with conflicting labels", shown(found.conflicting)),
    ]
