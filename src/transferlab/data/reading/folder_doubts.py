"""Folders that stand where classes would, and may be something else.

Each doubt names the folder and gives the options for either reading. --label-pattern settles all.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import chain, combinations, islice

import numpy as np

from transferlab.data.reading import names
from transferlab.data.reading.folders import Folder, Layout, arrange
from transferlab.data.reading.preferences import best
from transferlab.data.reading.tree import Entry, Tree
from transferlab.runtime.errors import UnreadableImage
from transferlab.runtime.images import decode
from transferlab.text import shell
from transferlab.text.console import abbreviate

_SOURCE = "batch|part|patient|subject|participant|case|fold|shard|chunk|session|study|scan|video"
_SOURCES = re.compile(rf"(.*[\W_])?({_SOURCE}|images?)[\W_]*\d+", re.I)
_SERIES = re.compile(
    rf"(.*[\W_])?({_SOURCE}|images?|day|cam|camera|site|run|seq|clip|slide|p)[\W_]*\d+"
    r"|\d{4}([\W_]?\d\d){0,2}|0\d+",
    re.I,
)
_MASK_WORDS = "masks?|seg|segmentations?|trimaps?|gt|groundtruth|truth|annotations?|labels?|matte"
_MASK_ENDING = re.compile(rf"[\W_]({_MASK_WORDS})([\W_]?\d{{1,2}})?$", re.I)
_CAMERAS = re.compile(r"img|image|images|dsc[nf]?|pxl|photo|pic|frame|aug|copy|screenshot|p|im")
_VARIANTS = re.compile(
    r"^(old|new|extra|more|orig|left|right|front|back|side|top|aug|flip|rot|crop|copy|small)", re.I
)
_ORIGINAL = re.compile("colou?r|rgb|orig|raw|^images?$", re.I)
_PREFIXED = r"(?:^|/)([^/\d]+?)[-._ ]*\d+\.\w+$"
_SAMPLES, _SIDE = 6, 32


def about_layout(tree: Tree, layout: Layout, classes: Collection[str]) -> Iterator[str]:
    """Folders that are named as `classes`, which a model is known to have, are classes."""
    yield from _strangers(tree, layout)
    for split, parent in layout.parents.items():
        yield from _nested_copy(tree, parent)
        yield from _masks(tree, parent)
        if split in (None, "train") and not parent.inside.keys() <= set(classes):
            doubts = chain(_versions(tree, parent), _names(tree, parent), _prefixed(tree, parent))
            yield from _or_classes(parent, doubts)


def about_listed(tree: Tree, entries: list[Entry]) -> Iterator[str]:
    """For the images of lists without labels, whose folders are to be the classes."""
    layout = arrange([entry.name for entry in entries if entry.split in (None, "train")])
    for parent in layout.parents.values():
        yield from _or_classes(parent, _names(tree, parent))


def _or_classes(parent: Folder, doubts: Iterator[str]) -> Iterator[str]:
    for doubt in doubts:
        yield f"{doubt} If the classes are {_paths(parent.folders)}, give {_level(parent, 0)}."


def _level(parent: Folder, deeper: int, role: str = "label") -> str:
    """The option that takes labels or groups from the parent's folders, or from deeper ones."""
    depth = len(parent.path.split("/")) if parent.path else 0
    return f"--{role}-pattern {shell.quote('^' + '[^/]+/' * (depth + deeper) + '([^/]+)/')}"


def _paths(folders: list[Folder]) -> str:
    return abbreviate([folder.path for folder in folders], 4)


def _leaving_out(tree: Tree, folders: list[Folder]) -> str:
    return tree.excluding(folder.path for folder in folders[:10])


def _strangers(tree: Tree, layout: Layout) -> Iterator[str]:
    for folder in layout.strangers:
        if (split := names.split_in(folder.name)) and split in layout.parents:
            yield (
                f"{layout.parents[split].path} and {folder.path} are both the {split} split. "
                f"Merge them, or leave one out, as with {_leaving_out(tree, [folder])}."
            )
    if others := layout.strangers:
        splits = _paths([*layout.parents.values(), *layout.unlabelled])
        yield (
            f"{tree.shown} mixes split folders ({splits}) with other folders of images "
            f"({_paths(others)}). Leave those out with {_leaving_out(tree, others)}."
        )


def _nested_copy(tree: Tree, parent: Folder) -> Iterator[str]:
    for folder in parent.folders:
        again = (folder.unwrapped().inside.keys() & parent.inside.keys()) - {folder.name}
        if len(again) > 1 and 2 * len(again) >= len(folder.unwrapped().inside):
            yield (
                f"{folder.path} is no class: it holds the classes beside it once more "
                f"({abbreviate(sorted(again))}). Leave it out with {_leaving_out(tree, [folder])}."
            )


def _spread(items: list[str]) -> list[str]:
    return items[:: len(items) // _SAMPLES + 1]


def _is_mask(tree: Tree, image: str) -> bool:
    """Whether a few flat levels make up nearly all of the picture."""
    try:
        levels = np.array(decode(tree.path(image), 128).convert("L").histogram())
    except UnreadableImage:
        return False
    # JPEG smears the two levels of a black and white mask.
    flat = max(np.sort(levels)[-12:].sum(), levels[:16].sum() + levels[-16:].sum())
    return bool(flat > 0.95 * levels.sum())


def _mostly_masks(tree: Tree, images: list[str]) -> bool:
    sample = _spread(images)
    return 2 * sum(_is_mask(tree, image) for image in sample) > len(sample)


def _masks(tree: Tree, parent: Folder) -> Iterator[str]:
    """Masks go by their names and their looks, since 'mask' is also a class of faces."""
    suspects: dict[str, list[str]] = defaultdict(list)
    for folder in parent.subtree()[1:]:
        if any(re.fullmatch(_MASK_WORDS, word) for word in names.words(folder.name)):
            suspects[folder.name] += folder.all_images()
    for image in parent.all_images():
        if ending := _MASK_ENDING.search(names.stem(image)):
            suspects[f"*{ending[0][0]}{ending[1]}*.*"].append(image)
    suspected = {image for images in suspects.values() for image in images}
    if not suspects or not (others := [i for i in parent.all_images() if i not in suspected]):
        return
    masks = [glob for glob, images in islice(suspects.items(), 20) if _mostly_masks(tree, images)]
    if masks and not _mostly_masks(tree, others):
        yield (
            f"{suspects[masks[0]][0]} and others look like masks, which are no images to classify. "
            f"Leave them out with {tree.excluding_globs(masks)}."
        )


def _shape(tree: Tree, image: str) -> np.ndarray:
    try:
        grey = np.asarray(decode(tree.path(image), 128).convert("L").resize((_SIDE, _SIDE)), float)
    except UnreadableImage:
        return np.zeros(_SIDE**2)
    centred = (grey - grey.mean()).ravel()
    return centred / max(np.linalg.norm(centred), 1)


def _are_versions(tree: Tree, first: Folder, second: Folder) -> bool:
    """Whether files of one name show one picture. Classes share names too, such as 1.jpg."""
    a = {i.removeprefix(first.path).rpartition(".")[0]: i for i in first.all_images()}
    b = {i.removeprefix(second.path).rpartition(".")[0]: i for i in second.all_images()}
    shared = sorted(a.keys() & b.keys())
    if len(shared) < max(3, min(len(a), len(b)) / 2):
        return False
    sides = [[side[name] for name in _spread(shared)] for side in (a, b)]
    shapes = [np.stack([_shape(tree, image) for image in side]) for side in sides]
    correlations = np.abs(shapes[0] @ shapes[1].T)
    own = np.diag(correlations)
    typical = np.median(correlations[~np.eye(len(own), dtype=bool)])
    return bool(np.median(own) > max(0.6, typical + 0.05, (1 + typical) / 2))


def _versions(tree: Tree, parent: Folder) -> Iterator[str]:
    for holder in (parent, *parent.folders[:2]):
        for first, second in combinations(holder.folders[:4], 2):
            if _are_versions(tree, first, second):
                found = [f for f in holder.folders if f is first or _are_versions(tree, first, f)]
                original = best(found, lambda f: bool(_ORIGINAL.search(f.name)))[0]
                others = [folder for folder in found if folder is not original]
                option = tree.excluding(folder.path for folder in others)
                if holder is not parent:  # The other classes hold such folders too.
                    option = tree.excluding_globs(folder.name for folder in others)
                yield (
                    f"{_paths(found)} hold versions of the same pictures. "
                    f"Keep one, as with {option}."
                )


def _names(tree: Tree, parent: Folder) -> Iterator[str]:
    """What the names of the folders and of their subfolders say against them."""
    folders = parent.folders
    held_out = [f for f in folders if names.split_named(f.name) not in (None, "train")]
    plain = [f for f in folders if names.is_plain(f.name) and not _SOURCES.fullmatch(f.name)]
    if len(folders) > 1 and (odd := held_out + plain):
        # Of images/ and annotations/, it is the other that must go.
        holders = [f for f in plain if len(f.unwrapped().inside) > 1 and not held_out]
        leave = [f for f in folders if f is not holders[0]] if holders else odd
        yield (
            f"By its name, {odd[0].path} is no class. "
            f"Leave out what is no class, as with {_leaving_out(tree, leave)}."
        )
    yield from _subfolders(tree, parent)
    if len(folders) > 1 and all(_SOURCES.fullmatch(folder.name) for folder in folders):
        remedy = labels_remedy(parent.all_images())
        if all(f.inside and not any(map(names.split_in, f.inside)) for f in folders):
            options = f"{_level(parent, 1)} {_level(parent, 0, 'group')}"
            remedy = f"If their subfolders are the classes, give {options}."
        yield f"By their names, {_paths(folders)} are no classes. {remedy}"


def _subfolders(tree: Tree, parent: Folder) -> Iterator[str]:
    """Subfolders that recur across the folders, or hold most images, may be the classes."""
    total = len(parent.all_images())
    level = [(folder.name, folder) for folder in parent.folders]
    for deeper in (1, 2, 3):
        level = [(top, inner) for top, folder in level for inner in folder.folders]
        tops, sizes = defaultdict(set), Counter[str]()
        for top, folder in level:
            if not (names.split_named(folder.name) or _SERIES.fullmatch(folder.name)):
                tops[folder.name].add(top)
                sizes[folder.name] += len(folder.all_images())
        recurring = sorted(name for name in tops if len(tops[name]) > 1)
        if len(recurring) > 1 and 2 * sum(sizes[name] for name in recurring) > total:
            yield (
                f"The same subfolders ({abbreviate(recurring)}) recur in {_paths(parent.folders)}. "
                f"If they are the classes, give {_level(parent, deeper)}, and add "
                f"{_level(parent, 0, 'group')} if the folders above are patients or other groups."
            )
    nested = [f for f in parent.folders if len(f.unwrapped().inside) > 1 and not f.images]
    nested = [f for f in nested if not any(map(names.split_named, f.unwrapped().inside))]
    others = [folder for folder in parent.folders if folder not in nested[:1]]
    if len(nested) == 1 and others and len(nested[0].all_images()) > 0.6 * total:
        yield (
            f"Most images are in the subfolders of {nested[0].path}. "
            f"If those are the classes, give {_leaving_out(tree, others)}."
        )
    elif nested:
        tree.notes.append(
            f"The subfolders of {_paths(nested)} are pooled. If they are classes, give "
            f"{_level(parent, 1)}; if groups, such as patients, {_level(parent, 1, 'group')}."
        )


def _prefixes(images: list[str]) -> set[str]:
    """The words that the files' names begin with, if all are a word and a number and few differ."""
    found = set()
    for image in images:
        match = re.match(_PREFIXED, image.rpartition("/")[2])
        if not match or _CAMERAS.fullmatch(match[1].lower()):
            return set()
        found.add(match[1])
    return found if 1 < len(found) <= len(images) / 3 else set()


def _prefixed(tree: Tree, parent: Folder) -> Iterator[str]:
    found = [_prefixes(folder.all_images()) for folder in parent.folders]
    if len(found) > 1 and len(shared := set.intersection(*found)) > 1:
        if all(map(names.split_named, shared)):
            remedy = "If those are splits, give each a folder."
        else:
            remedy = f"If those are the classes, give --label-pattern {shell.quote(_PREFIXED)}."
        said = (
            f"In each of {_paths(parent.folders)}, file names begin with "
            f"{abbreviate(sorted(shared))}. {remedy}"
        )
        if sum(not _VARIANTS.search(prefix) for prefix in shared) > 1:
            yield said
        else:
            tree.notes.append(said)


def no_classes(tree: Tree, layout: Layout) -> str:
    if not tree.images:
        return f"{tree.shown} holds no images. Use JPEG, PNG, WebP, AVIF, HEIC, TIFF, BMP or GIF."
    training = [f for f in layout.unlabelled if names.split_in(f.name) == "train"]
    images = training[0].all_images() if training else tree.images
    where = tree.shown / names.folder_of(images[0])
    return f"The images in {where} have no classes. {labels_remedy(images)}"


def labels_remedy(images: list[str]) -> str:
    """How to give labels to images that have none."""
    if found := _prefixes(images):
        return (
            f"If the file names give them ({abbreviate(sorted(found))}), "
            f"give --label-pattern {shell.quote(_PREFIXED)}."
        )
    return (
        "Put them in one folder per class, add a CSV file with the columns path and label, "
        "or find the labels in their paths with --label-pattern."
    )
