"""Which pictures share the most rare keypoints, without matching every pair."""

import numpy as np
from scipy.sparse import csr_array

from transferlab.data.alignment import MIRRORED

_CENTRES = 256
_TRAINING_IMAGES = 200
# A word in more images than this tells little, and would make the time grow with their square.
_COMMONEST = 500
_OWN_CLASS, _OTHER_CLASSES = 5, 1
_TILE = 256


def neighbours(descriptors: list[np.ndarray], classes: np.ndarray) -> list[tuple[int, int]]:
    """Each image with its likeliest partners, in its own class and outside it."""
    training = np.concatenate(descriptors[:: len(descriptors) // _TRAINING_IMAGES + 1])
    if not len(training):
        return []
    codebooks = [_codebook(half) for half in np.hsplit(training.astype(np.float32), 2)]
    upright = _bags([_words(each, codebooks) for each in descriptors])
    mirrored = _bags([_words(each[:, MIRRORED], codebooks) for each in descriptors])
    images = upright.sum(0) + 1
    rarity = np.log(1 + len(descriptors) / images) * (images <= _COMMONEST)
    index = (upright * rarity**2).T.tocsr()
    norms = np.sqrt(index.sum(0) + 1)
    pairs = set()
    for top in range(0, len(descriptors), _TILE):
        rows = slice(top, top + _TILE)
        scores = (upright[rows] @ index).maximum(mirrored[rows] @ index)
        others, shared = (np.split(a, scores.indptr[1:-1]) for a in (scores.indices, scores.data))
        for image, (found, score) in enumerate(zip(others, shared, strict=True), top):
            ranked = found[np.argsort(-score / norms[found], kind="stable")]
            own = classes[ranked] == classes[image]
            partners = [
                *ranked[own & (ranked != image)][:_OWN_CLASS],
                *ranked[~own][:_OTHER_CLASSES],
            ]
            pairs |= {(min(image, other), max(image, other)) for other in map(int, partners)}
    return sorted(pairs)


def _codebook(vectors: np.ndarray) -> np.ndarray:
    """Centres after a few rounds of k-means."""
    centres = vectors[:: len(vectors) // _CENTRES + 1]
    for _ in range(4):
        places = _nearest(vectors, centres), np.arange(len(vectors))
        members = csr_array((np.ones(len(vectors), np.float32), places))
        # Whole numbers keep the products exact, so the words do not depend on the BLAS.
        centres = np.rint(members @ vectors / members.sum(1).clip(1)[:, None])
    return centres


def _nearest(vectors: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return (vectors @ centres.T - np.square(centres).sum(1) / 2).argmax(1)


def _words(descriptors: np.ndarray, codebooks: list[np.ndarray]) -> np.ndarray:
    """A word is the pair of centres that lie nearest to a descriptor's two halves."""
    first, second = map(_nearest, np.hsplit(descriptors.astype(np.float32), 2), codebooks)
    return np.unique(first * _CENTRES + second).astype(np.int32)


def _bags(words: list[np.ndarray]) -> csr_array:
    starts, flat = np.cumsum([0, *map(len, words)]), np.concatenate(words)
    return csr_array((np.ones(len(flat), np.float32), flat, starts), (len(words), _CENTRES**2))
