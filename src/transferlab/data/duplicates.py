"""Finding copies: equal pixels, and the same picture re-encoded, resized or mirrored."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import chain

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

# Copies correlate at 0.997 or more. Different knee X-rays, which all look alike, reach 0.978.
CORRELATION = 0.99
# Correlation is blind to colour and brightness, so no 4x4 block may differ by more than this.
COLOUR_LEVELS = 24
_TILE = 1024
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def _shapes(thumbnails: np.ndarray) -> np.ndarray:
    """Grey thumbnails as unit vectors with zero mean, whose products are correlations."""
    grey = thumbnails.reshape(len(thumbnails), -1, 3).astype(np.float32) @ _LUMA
    centred = grey - grey.mean(1, keepdims=True)
    # A flat picture has no shape, so it stays near zero and matches by equal pixels alone.
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 16)


def _blocks(images: np.ndarray) -> np.ndarray:
    """The means of each 32x32 image's 4x4 blocks, as one row."""
    blocks = images.reshape(len(images), 8, 4, 8, 4, -1).mean((2, 4), dtype=np.float32)
    return blocks.reshape(len(images), -1)


def _similar(thumbnails: np.ndarray, rows: np.ndarray, mirror: bool) -> Iterator[np.ndarray]:
    """Pairs of places in `rows` that look the same, in arrays of shape (2, pairs)."""
    way = -1 if mirror else 1
    starts = range(0, len(rows), _TILE)
    # Averaging blocks can only bring two pictures closer, so these short vectors rule out
    # nearly all pairs at a sixteenth of the cost, and never a true one.
    coarse = np.concatenate([4 * _blocks(_shapes(thumbnails[rows[s : s + _TILE]])) for s in starts])
    half_squares = np.square(coarse).sum(1, keepdims=True) / 2
    # With two more columns, one product gives how far within the greatest distance a pair lies.
    ones, slack = np.ones_like(half_squares), 1 - CORRELATION + 1e-4
    downs = np.hstack([coarse, slack - half_squares, ones])
    acrosses = np.hstack(
        [coarse.reshape(-1, 8, 8)[:, :, ::way].reshape(-1, 64), ones, -half_squares]
    )
    for top in starts:
        for left in starts[top // _TILE :]:
            margins = downs[top : top + _TILE] @ acrosses[left : left + _TILE].T
            if top == left:
                np.fill_diagonal(margins, -1)
            if len(a := np.flatnonzero(margins.max(1) >= 0)):
                first, second = top + a, left + np.flatnonzero(margins[a].max(0) >= 0)
                i, j = _alike(thumbnails[rows[first]], thumbnails[rows[second]][:, :, ::way])
                yield np.stack([first[i], second[j]])


def _alike(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, ...]:
    same_colour = cdist(_blocks(a), _blocks(b), "chebyshev") <= COLOUR_LEVELS
    return ((_shapes(a) @ _shapes(b).T >= CORRELATION) & same_colour).nonzero()


def _components(size: int, pairs: Iterable[np.ndarray]) -> np.ndarray:
    # Merged as they come: a video's frames give more pairs than memory would hold.
    labels = np.arange(size)
    for first, second in pairs:
        links = coo_array(
            (np.ones(len(first), bool), (labels[first], labels[second])), (size, size)
        )
        labels = connected_components(links, directed=False)[1][labels]
    return labels


def _sharing(keys: Iterable[Hashable]) -> np.ndarray:
    """Pairs that tie each place to the first with its key. An empty key ties nothing."""
    first: dict[Hashable, int] = {}
    return np.array([(i, i if k == "" else first.setdefault(k, i)) for i, k in enumerate(keys)]).T


def copy_sets(thumbnails: np.ndarray, rows: np.ndarray, labels: Sequence[str]) -> np.ndarray:
    """For each of the given rows, a number that it shares with its copies and their copies."""
    equal = _sharing(blake2b(thumbnails[row].tobytes(), digest_size=16).digest() for row in rows)
    # Only within a class: under another label, a mirror image is the very thing to tell apart.
    names, numbers = np.unique(labels, return_inverse=True)
    classes = (np.flatnonzero(numbers == number) for number in range(len(names)))
    mirrored = (
        places[pairs] for places in classes for pairs in _similar(thumbnails, rows[places], True)
    )
    return _components(len(rows), chain([equal], _similar(thumbnails, rows, False), mirrored))


def merge(*keyings: Sequence[Hashable]) -> np.ndarray:
    """Numbers for the sets that result when sharing any one key puts two places together."""
    return _components(len(keyings[0]), map(_sharing, keyings))
