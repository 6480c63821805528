"""Recognising how a data set is laid out."""

from itertools import islice
from pathlib import Path

from transferlab.console import abbreviate, count
from transferlab.data import lists, manifests
from transferlab.data.files import (
    MAX_IMAGES,
    SPLIT_NAMES,
    Entry,
    Listing,
    check_count,
    holds_images,
    images_under,
    is_image,
    visible,
)
from transferlab.data.options import DataOptions
from transferlab.runtime.errors import InputError


def discover(root: Path, options: DataOptions) -> Listing:
    if root.is_file():
        return manifests.read([root], options)
    children = visible(root)
    folders = [child for child in children if holds_images(child)]
    found, rejected = manifests.find(children, options)
    if found:
        return _with_unlisted(manifests.read(found, options))
    if by_split := lists.find(children):
        return _with_unlisted(lists.read(root, by_split))
    # Beside class folders, a table that is no manifest is a stray file. Elsewhere it was meant.
    if rejected and len(folders) < 2:
        raise InputError(rejected[0])
    notes = [f"Not used: {reason}" for reason in rejected]
    notes += [f"Not used: {child} is empty." for child in children if _is_empty_list(child)]
    if by_split := _split_folders(folders):
        listing = Listing(root, "split folders", [], notes)
        for split, folder in by_split.items():
            _add_classes(listing, folder, split)
        return listing
    if len(folders) == 1 and any(map(holds_images, visible(folders[0]))):
        listing = discover(folders[0], options)
        listing.notes += notes
        return listing
    if folders:
        listing = Listing(root, "class folders", [], notes)
        _add_classes(listing, root, None)
        return listing
    if any(map(is_image, children)):
        raise InputError(
            f"The images in {root} have no classes. Put them in one folder per class, "
            "or add a CSV file with the columns path and label."
        )
    raise InputError(f"{root} holds no images. Use JPEG, PNG, WebP, AVIF, HEIC, TIFF, BMP or GIF.")


def _is_empty_list(path: Path) -> bool:
    """What a failed export leaves."""
    table = path.suffix.lower() in (".csv", ".tsv") or path.stem.lower() in SPLIT_NAMES
    return table and path.is_file() and path.stat().st_size == 0


def _split_folders(folders: list[Path]) -> dict[str, Path]:
    """The folders by split, or nothing if they are classes, one of which may be 'train'."""
    named = [folder for folder in folders if folder.name.lower() in SPLIT_NAMES]
    others = [folder.name for folder in folders if folder not in named]
    if not any(sum(map(holds_images, visible(folder))) > 1 for folder in named):
        if others or len(named) < 2:
            return {}
        raise InputError(
            f"The split folders in {named[0].parent} need two or more class folders inside them."
        )
    if others:
        raise InputError(
            f"{named[0].parent} mixes split folders ({abbreviate([f.name for f in named])}) "
            f"with other folders of images ({abbreviate(others)}). "
            "Move one kind away, or list the images in a CSV."
        )
    return lists.by_split(named)


def _add_classes(listing: Listing, folder: Path, split: str | None) -> None:
    loose = []
    for child in visible(folder):
        if child.is_dir():
            found = list(islice(images_under(child), MAX_IMAGES + 1))
            listing.entries += [Entry(path, child.name, split) for path in found]
            check_count(len(listing.entries), listing.root)
            if not found:
                listing.notes.append(f"The folder {child} holds no images and is not used.")
        elif is_image(child):
            loose.append(child.name)
    if loose:
        listing.notes.append(
            f"Not used, as they are in no class folder: {count(len(loose), 'image')} "
            f"in {folder} ({abbreviate(loose)})."
        )


def _with_unlisted(listing: Listing) -> Listing:
    listed = {entry.path for entry in listing.entries}
    present = islice(images_under(listing.root), MAX_IMAGES)
    if unlisted := [path.name for path in present if path not in listed]:
        listing.notes.append(
            f"Not used, as they are not in the {listing.layout}: "
            f"{count(len(unlisted), 'image')} ({abbreviate(unlisted)})."
        )
    return listing
