"""Finding duplicates: equal pixels, and the same picture re-encoded, resized or turned."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from transferlab.data import similar_pairs
from transferlab.data.similar_pairs import Pairs

DETAIL = 64
# Resizing and JPEG move a smoothed pixel by less than this many levels, and this share of an edge.
_NOISE_LEVELS = 2.4
_EDGE_SHARE = 0.12
# Look-alikes are common from this many images and this share of the set.
_COMMON, _COMMON_SHARE = 10, 0.03
_BATCH = 512
# From places to their images' `detail`, and to their numbers of pixels.
Details = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Duplicates(NamedTuple):
    """For each image, numbers that it shares with others."""

    sets: np.ndarray  # With its duplicates, and theirs.
    identical: np.ndarray  # With those of the same pixels.
    look_alikes: int  # How many images resemble another and yet count as different.


def find(
    thumbnails: np.ndarray,
    rows: np.ndarray,
    labels: Sequence[str],
    details: Details,
) -> Duplicates:
    """The duplicates among these rows.

    A pair that differs in detail is a retouched or reframed photo in a set where that is rare.
    Where it is common, the set is one of look-alikes, such as parts under one inspection camera,
    and the detail is all that tells its images apart.
    """
    identical = firsts(blake2b(thumbnails[row].tobytes(), digest_size=16).digest() for row in rows)
    classes = np.unique(labels, return_inverse=True)[1]
    # An identical image under another label may have a turned twin there.
    distinct = np.unique(firsts(zip(identical.tolist(), labels, strict=True)))
    pairs = similar_pairs.find(thumbnails, rows[distinct], classes[distinct])
    pairs = pairs._replace(first=distinct[pairs.first], second=distinct[pairs.second])
    equal = np.arange(len(rows)), identical
    if not len(pairs.first):
        return Duplicates(identical, identical, 0)
    sure = pairs.where(_same_in_detail(pairs, details))
    strict = components(len(rows), [equal, sure[:2]])
    apart = pairs.where(strict[pairs.first] != strict[pairs.second])
    alike, same = (len(np.union1d(each.first, each.second)) for each in (apart, sure))
    if alike >= max(_COMMON, _COMMON_SHARE * len(distinct), same / 2):
        return Duplicates(strict, identical, alike)
    return Duplicates(components(len(rows), [equal, pairs[:2]]), identical, 0)


def detail(pixels: np.ndarray) -> np.ndarray:
    """From RGB pixels of side DETAIL: smoothed brightness, and how far each value may move."""
    from scipy import ndimage

    smooth = ndimage.gaussian_filter(pixels.astype(np.float32), (1.2, 1.2, 0))
    edges = ndimage.morphological_gradient(smooth, (3, 3, 1)).max(2)
    grey = smooth @ similar_pairs.LUMA
    # A saturated colour is clipped when JPEG halves its resolution, and that moves its brightness.
    slack = _NOISE_LEVELS + _EDGE_SHARE * (edges + np.ptp(smooth, axis=2) / 2)
    return np.stack([grey - grey.mean(), slack], -1).astype(np.float16)


def _same_in_detail(pairs: Pairs, details: Details) -> np.ndarray:
    places = np.union1d(pairs.first, pairs.second)
    found, sizes = details(places)
    # One camera's look-alikes are all of one size, so a pair of two sizes is a resized picture.
    same = (
        sizes[np.searchsorted(places, pairs.first)] != sizes[np.searchsorted(places, pairs.second)]
    )
    for turn in np.unique(pairs.turn):
        chosen = np.flatnonzero((pairs.turn == turn) & ~same)
        for batch in np.array_split(chosen, len(chosen) // _BATCH + 1):
            a, b = (found[np.searchsorted(places, p[batch])].astype(np.float32) for p in pairs[:2])
            b = similar_pairs.turned(b, turn)
            spreads = [np.square(each[..., 0]).sum((1, 2), keepdims=True) + 1 for each in (a, b)]
            gaps = np.abs(a[..., 0] - b[..., 0] * np.sqrt(spreads[0] / spreads[1]))
            same[batch] = (gaps <= (a[..., 1] + b[..., 1]) / 2).all((1, 2))
    return same


def components(size: int, links: Iterable[Sequence[np.ndarray]]) -> np.ndarray:
    first, second = map(np.concatenate, zip(*links, strict=True))
    graph = coo_array((np.ones(len(first), bool), (first, second)), (size, size))
    return connected_components(graph, directed=False)[1]


def firsts(keys: Iterable[Hashable]) -> np.ndarray:
    """For each place, the first with its key. An empty key ties nothing."""
    first: dict[Hashable, int] = {}
    return np.array([i if key == "" else first.setdefault(key, i) for i, key in enumerate(keys)])


def merge(*keyings: Sequence[Hashable]) -> np.ndarray:
    """Numbers for the sets that result when sharing any one key puts two places together."""
    size = len(keyings[0])
    return components(size, [(np.arange(size), firsts(keys)) for keys in keyings])
