"""Recognising a picture after it was saved again or resized, from 83 bytes that cannot show it.

The coarse part is the mean colour and 256 bits, each the sign of one fixed random mixture of the
picture's pattern. Similar pictures agree in most bits, and unrelated ones in about half. The fine
part, which format version 2 lacks, is 48 random mixtures of its pixels, of which only the last
digits are kept. They tell by how many grey levels two similar pictures differ.
Models store fingerprints, so the way that they are computed must never change.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from transferlab.data.similar_pairs import LUMA

_BITS, _FREQUENCIES = 256, 16
COARSE = 2 * (3 + _BITS // 8)  # In hexadecimal digits.
_FINE, _STEPS_PER_LEVEL = 48, 8
# Coefficients above this size count alike, so that the outline that a set shares cannot dominate.
_STRONG = 10
_COLOUR_LEVELS = 12
# In differing bits: the most for one picture, and the most for two that look alike.
_FARTHEST, _ALIKE = 44, 80
# A match must be clearly nearer than the closest few known pictures are to each other.
_CLEARLY, _CLOSEST_SHARE, _SAMPLE = 0.6, 0.02, 200
_CROWD = 8
_CELLS = 2**24


def of(thumbnails: np.ndarray, rows: np.ndarray) -> list[str]:
    """The fingerprints of these rows of 32x32 thumbnails."""
    cosines = np.cos(np.outer(np.arange(_FREQUENCIES), np.arange(32) + 0.5) * np.pi / 32) / 4
    cosines[0] /= np.sqrt(2)
    cosines = cosines.astype(np.float32)
    mixtures = _random_signs(b"transferlab fingerprint", _FREQUENCIES**2, _BITS)
    fine_mixtures = _random_signs(b"transferlab fine fingerprint", 1024, _FINE) / 32
    fine_mixtures -= fine_mixtures.mean(0)
    found = []
    for start in range(0, len(rows), 1024):
        pixels = thumbnails[rows[start : start + 1024]].reshape(-1, 1024, 3).astype(np.float32)
        grey = pixels @ LUMA
        pattern = (cosines @ grey.reshape(-1, 32, 32) @ cosines.T).reshape(len(grey), -1)[:, 1:]
        bits = pattern / np.sqrt(pattern**2 + _STRONG**2) @ mixtures[1:] > 0
        colours = np.rint(np.ones(1024, np.float32) @ pixels / 1024).astype(np.uint8)
        fine = (np.rint(_STEPS_PER_LEVEL * grey @ fine_mixtures) % 256).astype(np.uint8)
        found += [row.tobytes() for row in np.hstack([colours, np.packbits(bits, axis=1), fine])]
    return [each.hex() for each in found]


@dataclass(frozen=True)
class _Measure:
    """A distance from one fingerprint to others, and what its values mean."""

    apart: Callable[[np.ndarray, np.ndarray], np.ndarray]
    saved: float  # How far an ordinary saving or resizing moves a picture.
    degraded: float  # How far a harsh one does.
    unrelated: float
    grain: float  # By how much rounding alone can make it too small.


def nearest(wanted: Sequence[str], known: Sequence[str]) -> np.ndarray:
    """For each wanted fingerprint, the place of the known one of the same picture, or -1."""
    whole = np.array([len(each) > COARSE for each in known], bool)
    places = np.full(len(wanted), -1)
    if wanted and not whole.all():
        coarse = _matches(_bytes(wanted, COARSE), _bytes(known, COARSE), _IN_BITS)
        places = np.where(whole[coarse], -1, coarse)
    if wanted and whole.any():
        first_place = {known[place]: place for place in np.flatnonzero(whole)[::-1].tolist()}
        among = np.array(list(first_place.values()))
        fine = _matches(_bytes(wanted), _bytes(list(first_place)), _IN_LEVELS)
        places = np.where(fine >= 0, among[fine], places)
    return places


def crowded(wanted: Sequence[str], known: Sequence[str]) -> list[bool]:
    """Whether each has more near twins among the known than a picture has copies."""
    if not wanted or not known:
        return []
    rows = _bits_apart(_bytes(wanted), _bytes([*set(known)], COARSE))
    return [bool(np.sum(bits <= _FARTHEST) > _CROWD) for bits in rows]


def _matches(wanted: np.ndarray, known: np.ndarray, measure: _Measure) -> np.ndarray:
    @cache
    def spacing(member: int) -> float:
        """How near another known picture comes to this one. A lone twin is only its duplicate."""
        others = np.append(measure.apart(known[member], known), [np.inf, np.inf])
        first, second = np.partition(others, (1, 2))[1:3]
        return float(second if first < measure.saved and second > measure.unrelated else first)

    def limit(members: np.ndarray) -> float:
        """The distance that shows a match. Among look-alikes, no harsh change is allowed for."""
        spacings = sorted(map(spacing, members[:_SAMPLE].tolist()))
        clear = _CLEARLY * spacings[int(_CLOSEST_SHARE * len(spacings))] - measure.grain
        return measure.degraded if clear > measure.degraded else min(clear, measure.saved)

    places, sample = np.full(len(wanted), -1), np.arange(0, len(known), len(known) // _SAMPLE + 1)
    for row, bits in enumerate(_bits_apart(wanted, known)):
        close = np.flatnonzero(bits <= _FARTHEST)
        gaps = np.abs(known[close, :3].astype(int) - wanted[row, :3]).max(1)
        if len(close := close[gaps <= _COLOUR_LEVELS]):
            distances = measure.apart(wanted[row], known[close])
            least, alike = distances.min(), np.flatnonzero(bits <= _ALIKE)
            # Look-alikes may be the whole set, or a small part of it.
            if least < measure.degraded and least < limit(sample) and least < limit(alike):
                places[row] = close[distances.argmin()]
    return places


def _bits_between(one: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.unpackbits(others[:, 3:] ^ one[3:], axis=1).sum(1)


def _bits_apart(wanted: np.ndarray, known: np.ndarray) -> Iterator[np.ndarray]:
    """For each wanted fingerprint, in how many bits it differs from each known one."""
    signs, step = _signs(known[:, 3 : COARSE // 2]), max(1, _CELLS // len(known))
    for start in range(0, len(wanted), step):
        yield from (_BITS - _signs(wanted[start : start + step, 3 : COARSE // 2]) @ signs.T) / 2


def _levels_apart(one: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The root mean square difference of thumbnails. Bytes wrap around, so it stops near 9."""
    steps = (others[:, COARSE // 2 :] - one[COARSE // 2 :]).view(np.int8)
    return np.sqrt(np.square(steps, dtype=np.float32).mean(1)) / _STEPS_PER_LEVEL


_IN_BITS = _Measure(_bits_between, saved=7, degraded=20, unrelated=64, grain=1)
_IN_LEVELS = _Measure(_levels_apart, saved=0.75, degraded=3, unrelated=6, grain=0)


def _random_signs(seed: bytes, rows: int, columns: int) -> np.ndarray:
    stream = hashlib.shake_256(seed).digest(rows * columns // 8)
    return _signs(np.frombuffer(stream, np.uint8).reshape(rows, -1))


def _signs(packed: np.ndarray) -> np.ndarray:
    return np.unpackbits(packed, axis=1).astype(np.float32) * 2 - 1


def _bytes(fingerprints: Sequence[str], digits: int | None = None) -> np.ndarray:
    data = bytes.fromhex("".join(each[:digits] for each in fingerprints))
    return np.frombuffer(data, np.uint8).reshape(len(fingerprints), -1)
