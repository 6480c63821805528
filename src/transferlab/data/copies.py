"""Finding augmented copies: one picture turned, cropped, mirrored or brightened."""

import json
import re
from pathlib import Path

import numpy as np

from transferlab.data import cache, cached_rows, similar_pairs
from transferlab.data.duplicates import Duplicates, components, firsts, merge
from transferlab.host.paths import digest
from transferlab.runtime.images import map_threads
from transferlab.text import console

Files = list[tuple[Path, str]]  # Each with its hash.
# Part of every key. Raise it when sketches or the search change.
_METHOD = 1
_SEARCHED_WHOLE = 300
# Most sets hold a few second shots, so every image is searched only if the sample has more copies:
# a tenth of a class's images, within these bounds, or this many in all.
_IN_A_CLASS, _IN_ALL = (3, 8), 10
# More images than this that look alike, or that do so in place, are a crowd and not copies.
_MOST, _MOST_IN_PLACE = 50, 10
_ROBOFLOW = re.compile(r"(.+)\.rf\.[0-9a-zA-Z]{20,}\.\w+")


def join(
    found: Duplicates, files: Files, labels: list[str], thumbnails: np.ndarray, rows: np.ndarray
) -> Duplicates:
    """`found`, with each image in one set with its copies."""
    classes = np.unique(labels, return_inverse=True)[1]
    # One image stands for its duplicates, and the hashes' order makes that of the files irrelevant.
    order = np.lexsort((classes, np.array([content for _, content in files])))
    chosen = order[np.unique(firsts(zip(found.sets[order], classes[order], strict=True)))]
    distinct = [files[place] for place in chosen]

    def fill(folder: Path) -> None:
        result = _search(distinct, classes[chosen], thumbnails, rows[chosen])
        (folder / "copies.json").write_text(json.dumps(result))

    key = digest(_METHOD, [content for _, content in distinct], classes[chosen].tolist())
    numbers, crowded = json.loads((cache.ensure(f"copies-{key}", fill) / "copies.json").read_text())
    by_content = np.arange(len(files))
    by_content[chosen] = chosen[firsts(numbers)]
    by_name = _named_alike([path for path, _ in files], classes)
    copies = merge(by_content.tolist(), by_name.tolist())
    alone = int((np.bincount(copies) == 1).sum())
    look_alikes = min(max(found.look_alikes, crowded), alone)
    return found._replace(sets=merge(found.sets.tolist(), copies.tolist()), look_alikes=look_alikes)


def _named_alike(paths: list[Path], classes: np.ndarray) -> np.ndarray:
    """Roboflow keeps the source's name, but another folder or class may have its own `1.jpg`."""
    sources = (_ROBOFLOW.fullmatch(path.name) for path in paths)
    sets = firsts(
        (path.parent, label, source[1]) if source else ""
        for path, label, source in zip(paths, classes, sources, strict=True)
    )
    crowded = _in_crowds(sets, classes, np.bincount(classes), _MOST)
    return np.where(crowded, np.arange(len(paths)), sets)


def _search(
    files: Files, classes: np.ndarray, thumbnails: np.ndarray, rows: np.ndarray
) -> tuple[list[int], int]:
    """A number for each file that its copies share, and how many files are in crowds."""
    sizes, sets = np.bincount(classes), np.arange(len(files))
    if len(files) > _SEARCHED_WHOLE:
        sample = _sample(classes, thumbnails, rows)
        found, _ = _sets([files[p] for p in sample], classes[sample], sizes)
        sets[sample] = sample[firsts(found.tolist())]
        copies = np.bincount(classes, sets != np.arange(len(files)))
        enough = np.clip(np.bincount(classes[sample]) / 10, *_IN_A_CLASS)
        if (copies < enough).all() and copies.sum() < _IN_ALL:
            return sets.tolist(), 0
    sets, crowded = _sets(files, classes, sizes)
    return sets.tolist(), crowded


def _sample(classes: np.ndarray, thumbnails: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each class's first images by hash, and for each the one whose thumbnail is nearest.

    The pairs in a sample grow with its square, so the root of a class's size is enough.
    """
    labels, chosen = np.unique(classes), []
    for label in labels:
        places = np.flatnonzero(classes == label)
        size = round(max(1.5, 4 / len(labels) ** 0.5) * len(places) ** 0.5)
        chosen += [places[:size], places[similar_pairs.nearest(thumbnails, rows[places], size)]]
    return np.unique(np.concatenate(chosen))


def _sets(files: Files, classes: np.ndarray, class_sizes: np.ndarray) -> tuple[np.ndarray, int]:
    from transferlab.data import alignment, visual_words  # A warm command does without OpenCV.

    key = cached_rows.ensure(("sketch", _METHOD), files, alignment.pack)
    sketches = [
        *map(alignment.unpack, np.asarray(cached_rows.pixels(key)), cached_rows.values(key))
    ]
    pairs = visual_words.neighbours([sketch.descriptors for sketch in sketches], classes)
    matches = map_threads(lambda pair: alignment.match(*(sketches[p] for p in pair)), pairs)
    tracked = zip(pairs, console.track(matches, "Looking for copies", len(pairs)), strict=True)
    alike = np.array([(*pair, *match) for pair, match in tracked if match], int).reshape(-1, 4)
    links, (same, in_place) = alike[:, :2], alike[:, 2:].T > 0

    def linked(chosen: np.ndarray) -> np.ndarray:
        return components(len(files), [tuple(chosen.T)])

    # Shots from one camera can agree as well as copies do. Only their number gives them away.
    crowded = _in_crowds(linked(links), classes, class_sizes, _MOST)
    crowded |= _in_crowds(linked(links[in_place]), classes, class_sizes, _MOST_IN_PLACE)
    # Where crowds are common, a pair in place is only a small one.
    if crowded.sum() > len(np.unique(links)) / 4:
        same &= ~in_place
    # Under another label, a turned or brightened image may be the very thing to tell apart.
    same &= ~crowded[links].any(1) & (classes[links[:, 0]] == classes[links[:, 1]])
    return linked(links[same]), int(crowded.sum())


def _in_crowds(
    sets: np.ndarray, classes: np.ndarray, class_sizes: np.ndarray, most: int
) -> np.ndarray:
    """Whether each image's set has over `most` images, or is most of the classes that it is in."""
    sizes = np.bincount(sets)
    numbers, labels = np.unique([sets, classes], axis=1)
    limits = np.clip(np.bincount(numbers, class_sizes[labels]) / 2, 1, most)
    return (sizes > limits)[sets]
