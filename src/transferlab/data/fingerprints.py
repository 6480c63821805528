"""Recognising a picture after it was saved again or resized, from 35 bytes that cannot show it.

A fingerprint is the picture's mean colour and 256 bits, each the sign of one fixed random mixture
of its coarse pattern. Similar pictures agree in most bits, and unrelated ones in about half.
Models store fingerprints, so the way that they are computed must never change.
"""

import hashlib
from collections.abc import Sequence

import numpy as np

from transferlab.data.candidates import LUMA

_BITS, _FREQUENCIES = 256, 16
# Coefficients above this size count alike, so that the outline that a set shares cannot dominate.
_STRONG = 10
_COLOUR_LEVELS = 12
# In differing bits: always a match, and never one.
_SURE, _FARTHEST = 6, 44
# In between, a match must be this much nearer than the crowd of look-alikes behind it.
_CROWD, _RATIO = 8, 0.36
_CELLS = 2**24


def of(thumbnails: np.ndarray, rows: np.ndarray) -> list[str]:
    """The fingerprints of these rows of 32x32 thumbnails."""
    cosines = np.cos(np.outer(np.arange(_FREQUENCIES), np.arange(32) + 0.5) * np.pi / 32) / 4
    cosines[0] /= np.sqrt(2)
    cosines = cosines.astype(np.float32)
    stream = hashlib.shake_256(b"transferlab fingerprint").digest(_FREQUENCIES**2 * _BITS // 8)
    mixtures = _signs(np.frombuffer(stream, np.uint8).reshape(_FREQUENCIES**2, -1))
    found = []
    for start in range(0, len(rows), 1024):
        pixels = thumbnails[rows[start : start + 1024]].reshape(-1, 1024, 3).astype(np.float32)
        grey = (pixels @ LUMA).reshape(-1, 32, 32)
        pattern = (cosines @ grey @ cosines.T).reshape(len(grey), -1)[:, 1:]
        bits = pattern / np.sqrt(pattern**2 + _STRONG**2) @ mixtures[1:] > 0
        colours = np.rint(np.ones(1024, np.float32) @ pixels / 1024).astype(np.uint8)
        found += [row.tobytes() for row in np.hstack([colours, np.packbits(bits, axis=1)])]
    return [each.hex() for each in found]


def nearest(wanted: Sequence[str], known: Sequence[str]) -> np.ndarray:
    """For each wanted fingerprint, the place of the known one of the same picture, or -1."""
    places = np.full(len(wanted), -1)
    if not wanted or not known:
        return places
    (colours, signs), (known_colours, known_signs) = _unpacked(wanted), _unpacked(known)
    step = max(1, _CELLS // len(known))
    for start in range(0, len(wanted), step):
        distances = (_BITS - signs[start : start + step] @ known_signs.T) / 2
        for row in np.flatnonzero(distances.min(1) <= _FARTHEST):
            own = distances[row]
            close = np.flatnonzero(own <= _FARTHEST)
            gaps = np.abs(known_colours[close] - colours[start + row]).max(1)
            if len(close := close[gaps <= _COLOUR_LEVELS]):
                best = close[own[close].argmin()]
                others = own[own > own[best] + _SURE]  # Not the picture's own duplicates.
                crowd = np.partition(others, _CROWD)[_CROWD] if len(others) > _CROWD else _BITS
                if own[best] <= max(_SURE, _RATIO * crowd):
                    places[start + row] = best
    return places


def _signs(packed: np.ndarray) -> np.ndarray:
    return np.unpackbits(packed, axis=1).astype(np.float32) * 2 - 1


def _unpacked(fingerprints: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    data = np.frombuffer(bytes.fromhex("".join(fingerprints)), np.uint8)
    data = data.reshape(len(fingerprints), -1)
    return data[:, :3].astype(int), _signs(data[:, 3:])
