"""Finding copies: equal pixels, and the same picture re-encoded or resized."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import chain

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

# Copies correlate at 0.997 or more. Different knee X-rays, which all look alike, reach 0.978.
CORRELATION = 0.99
# Correlation is blind to colour and brightness, so no 4x4 block may differ by more than this.
COLOUR_LEVELS = 24
_TILE = 1024


def _shapes(thumbnails: np.ndarray) -> torch.Tensor:
    """Grey thumbnails as unit vectors with zero mean, whose products are correlations."""
    grey = torch.tensor(thumbnails).float() @ torch.tensor([0.299, 0.587, 0.114])
    grey = grey.flatten(1)
    centred = grey - grey.mean(1, keepdim=True)
    # A flat picture has no shape, so it stays near zero and matches by equal pixels alone.
    return centred / centred.norm(dim=1, keepdim=True).clamp_min(16)


def _blocks(images: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.avg_pool2d(images, 4).flatten(1)


def _similar(thumbnails: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Pairs of places in `rows` that look the same, in arrays of shape (2, pairs)."""
    starts = range(0, len(rows), _TILE)
    # Averaging blocks can only bring two pictures closer, so these short vectors rule out
    # nearly all pairs at a sixteenth of the cost, and never a true one.
    coarse = torch.cat(
        [4 * _blocks(_shapes(thumbnails[rows[s : s + _TILE]]).view(-1, 1, 32, 32)) for s in starts]
    )
    half_squares = coarse.square().sum(1) / 2
    for top in starts:
        for left in starts[top // _TILE :]:
            down, across = slice(top, top + _TILE), slice(left, left + _TILE)
            closeness = torch.addmm(-half_squares[across], coarse[down], coarse[across].T)
            if top == left:
                closeness.fill_diagonal_(-2)
            needed = half_squares[down] - (1 - CORRELATION) - 1e-4
            a = (closeness.amax(1) >= needed).nonzero().flatten()
            if len(a):
                b = (closeness[a] >= needed[a, None]).any(0).nonzero().flatten()
                first, second = top + a.numpy(), left + b.numpy()
                i, j = _alike(thumbnails[rows[first]], thumbnails[rows[second]])
                yield np.stack([first[i], second[j]])


def _alike(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    colours = [_blocks(torch.tensor(each).permute(0, 3, 1, 2).float()) for each in (a, b)]
    same_colour = torch.cdist(colours[0], colours[1], p=float("inf")) <= COLOUR_LEVELS
    return ((_shapes(a) @ _shapes(b).T >= CORRELATION) & same_colour).nonzero().T.numpy()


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


def copy_sets(thumbnails: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each of the given rows, a number that it shares with its copies and their copies."""
    equal = _sharing(blake2b(thumbnails[row].tobytes(), digest_size=16).digest() for row in rows)
    return _components(len(rows), chain([equal], _similar(thumbnails, rows)))


def merge(*keyings: Sequence[Hashable]) -> np.ndarray:
    """Numbers for the sets that result when sharing any one key puts two places together."""
    return _components(len(keyings[0]), map(_sharing, keyings))
