"""Pairs of thumbnails that look the same, upright or turned, without comparing all in full."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.fft import dctn

# Duplicates correlate at 0.997 or more. Different knee X-rays, which all look alike, reach 0.978.
CORRELATION = 0.99
# Correlation is blind to colour and brightness, so no 4x4 block may differ by more than this.
COLOUR_LEVELS = 24
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_TURNS = 8
_TILE = 1024
# A video's frames give more pairs than memory would hold, so each image keeps this many partners.
_PARTNERS = 8
_PAIRS_HELD = 4_000_000


class Pairs(NamedTuple):
    """Image `first` looks like image `second` given `turn`."""

    first: np.ndarray
    second: np.ndarray
    turn: np.ndarray
    correlation: np.ndarray

    def where(self, chosen: np.ndarray) -> "Pairs":
        return Pairs(*(column[chosen] for column in self))


def turned(images: np.ndarray, turn: int) -> np.ndarray:
    """A batch in one of its eight quarter-turns and mirror images. Turn 0 changes nothing."""
    images = images.swapaxes(1, 2) if turn & 4 else images
    return images[:, :: -1 if turn & 2 else 1, :: -1 if turn & 1 else 1]


def find(thumbnails: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> Pairs:
    """Pairs of places in `rows`, which index `thumbnails`."""
    # Averaging blocks can only bring two pictures closer, so these short vectors rule out
    # nearly all pairs at a sixteenth of the cost, and never a true one.
    coarse = _coarse(thumbnails, rows)
    found = [Pairs(*np.empty((4, 0), int))]
    held = 0
    for first, second, turn in _blocks_to_compare(coarse, labels):
        found.append(_alike(thumbnails, rows, first, second, turn))
        held += len(found[-1].first)
        if held > _PAIRS_HELD:
            found, held = [_closest(found)], 0
    return _closest(found)


def nearest(thumbnails: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """For each of the first `count` rows, the place of the likest other, upright or turned."""
    vectors = _turnless(_coarse(thumbnails, rows))
    downs, acrosses = _downs(vectors[:count]), _acrosses(vectors)
    found = []
    for place, down in enumerate(downs):
        closeness = acrosses @ down
        closeness[place] = -np.inf
        found.append(closeness.argmax())
    return np.array(found)


def _coarse(thumbnails: np.ndarray, rows: np.ndarray) -> np.ndarray:
    tiles = (thumbnails[rows[s : s + _TILE]] for s in range(0, len(rows), _TILE))
    return np.concatenate([4 * _blocks(_shapes(tile)) for tile in tiles])


def _blocks_to_compare(
    coarse: np.ndarray, labels: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
    for first, second in _near(coarse):
        yield first, second, 0
    # Only within a class: under another label, a turned image is the very thing to tell apart.
    turnless = _turnless(coarse)
    for label in np.unique(labels):
        places = np.flatnonzero(labels == label)
        for down, across in _near(turnless[places]):
            first, second = places[down], places[across]
            for turn in range(1, _TURNS):
                others = _downs(coarse[first]), _acrosses(turned(coarse[second], turn))
                i, j = _within_reach(*others, first[:, None] == second)
                if len(i):
                    yield first[i], second[j], turn


def _shapes(thumbnails: np.ndarray) -> np.ndarray:
    """Grey thumbnails as unit vectors with zero mean, whose products are correlations."""
    grey = thumbnails.reshape(len(thumbnails), -1, 3).astype(np.float32) @ LUMA
    centred = grey - grey.mean(1, keepdims=True)
    # A flat picture has no shape, so it stays near zero and matches by equal pixels alone.
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 16)


def _blocks(images: np.ndarray) -> np.ndarray:
    """The means of each 32x32 image's 4x4 blocks, as (images, 8, 8, channels)."""
    bands = images.reshape(len(images), 8, 4, -1).sum(2, dtype=np.float32)
    cells = bands.reshape(len(images), 8, 8, 4, -1)
    return (cells[:, :, :, 0] + cells[:, :, :, 1] + cells[:, :, :, 2] + cells[:, :, :, 3]) / 16


def _turnless(coarse: np.ndarray) -> np.ndarray:
    """Vectors that no turn changes, and that lie no further apart than the pictures in any turn.

    A mirror only changes the signs of cosine coefficients, and a quarter-turn transposes them.
    """
    sizes = np.abs(dctn(coarse[..., 0], axes=(1, 2), norm="ortho"))
    swapped = sizes.swapaxes(1, 2)
    return np.where(np.tri(8, dtype=bool), np.maximum(sizes, swapped), np.minimum(sizes, swapped))


# With two more columns each, one product gives how far within the greatest distance a pair lies.
def _downs(vectors: np.ndarray) -> np.ndarray:
    flat = vectors.reshape(len(vectors), -1)
    half = np.square(flat).sum(1, keepdims=True) / 2
    return np.hstack([flat, 1 - CORRELATION + 1e-4 - half, np.ones_like(half)])


def _acrosses(vectors: np.ndarray) -> np.ndarray:
    flat = vectors.reshape(len(vectors), -1)
    half = np.square(flat).sum(1, keepdims=True) / 2
    return np.hstack([flat, np.ones_like(half), -half])


def _within_reach(
    downs: np.ndarray, acrosses: np.ndarray, same: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    margins = downs @ acrosses.T
    if same is not None:
        margins[same] = -1
    down = np.flatnonzero(margins.max(1) >= 0)
    return down, np.flatnonzero((margins[down] >= 0).any(0))


def _near(vectors: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of places, down and across, that between them hold every close pair."""
    downs, acrosses = _downs(vectors), _acrosses(vectors)
    for top in range(0, len(vectors), _TILE):
        tile = downs[top : top + _TILE]
        for left in range(top, len(vectors), _TILE):
            same = np.eye(len(tile), dtype=bool) if top == left else None
            down, across = _within_reach(tile, acrosses[left : left + _TILE], same)
            if len(down):
                yield top + down, left + across


def _alike(
    thumbnails: np.ndarray, rows: np.ndarray, first: np.ndarray, second: np.ndarray, turn: int
) -> Pairs:
    a, b = thumbnails[rows[first]], turned(thumbnails[rows[second]], turn)
    correlations = _shapes(a) @ _shapes(b).T
    close = (correlations >= CORRELATION) & (first[:, None] != second)
    if len(crowded := np.flatnonzero(close.sum(1) > _PARTNERS)):
        earliest = close[crowded].argmax(1)
        cutoff = np.partition(correlations[crowded], -_PARTNERS - 1)[:, -_PARTNERS - 1, None]
        close[crowded] &= correlations[crowded] >= cutoff
        close[crowded, earliest] = True
    i, j = close.nonzero()
    gaps = np.abs(_blocks(a)[i] - _blocks(b)[j]).max((1, 2, 3), initial=0)
    pairs = Pairs(first[i], second[j], np.full(len(i), turn), correlations[i, j])
    return pairs.where(gaps <= COLOUR_LEVELS)


def _closest(found: list[Pairs]) -> Pairs:
    """Each image's closest partners, and its earliest, which keeps a crowd in one piece."""
    pairs = Pairs(*map(np.concatenate, zip(*found, strict=True)))
    kept = np.zeros(len(pairs.first), bool)
    for own, other in ((pairs.first, pairs.second), (pairs.second, pairs.first)):
        for preference, most in ((-pairs.correlation, _PARTNERS), (other, 1)):
            order = np.lexsort((preference, own))
            ranks = np.arange(len(order)) - np.searchsorted(own[order], own[order])
            kept[order[ranks < most]] = True
    return pairs.where(kept)
