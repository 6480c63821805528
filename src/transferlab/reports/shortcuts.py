"""Finding evidence that lies at one edge of most images, as a stamp's or a ruler's does."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats

_CORNER, _BORDER = 0.25, 0.15  # Shares of a side.
# Left, top, right and bottom. A corner comes first, so that it is named in place of its borders.
_ZONES = {
    "top left corner": (0, 0, _CORNER, _CORNER),
    "top right corner": (1 - _CORNER, 0, 1, _CORNER),
    "bottom left corner": (0, 1 - _CORNER, _CORNER, 1),
    "bottom right corner": (1 - _CORNER, 1 - _CORNER, 1, 1),
    "top border": (0, 0, 1, _BORDER),
    "bottom border": (0, 1 - _BORDER, 1, 1),
    "left border": (0, 0, _BORDER, 1),
    "right border": (1 - _BORDER, 0, 1, 1),
}
# A zone holds a map's evidence if it has this share of its squares. The peak alone would not do,
# as a network's padding puts that of a nearly flat map at an edge.
_SHARE = 0.6
# Each map costs a pass of the network, so a stratum is dropped at the first of these counts of
# images at which no zone holds the evidence of half of them.
_LOOKS = (2, 6, 16)
_MOST_STRATA = 20
# A finding must be this unlikely, were the zone to hold an image's evidence so often by chance.
_LEVEL, _CHANCE = 1e-4, 0.2


@dataclass(frozen=True)
class Shortcut:
    stratum: str
    zone: str
    hits: int  # How many of the images have their evidence in the zone.
    rows: list[int]  # The images that were looked at.
    mean_map: np.ndarray


def _fullest_zone(maps: np.ndarray) -> tuple[str, int]:
    """The zone that holds the evidence of the most maps, and of how many."""
    y, x = ((np.arange(cells) + 0.5) / cells for cells in maps.shape[1:])
    energy, hits = maps**2, {}
    for name, (left, top, right, bottom) in _ZONES.items():
        inside = np.outer((top < y) & (y < bottom), (left < x) & (x < right))
        hits[name] = int((energy[:, inside].sum(1) > _SHARE * energy.sum((1, 2))).sum())
    return max(hits.items(), key=lambda pair: pair[1])


def _beyond_chance(hits: int, images: int) -> bool:
    return stats.binom.sf(hits - 1, images, _CHANCE) < _LEVEL


def find(strata: dict[int, str], maps_of: Callable[[list[int]], np.ndarray]) -> list[Shortcut]:
    """The shortcuts of the largest strata, the plainest first. `strata` has each row's."""
    shuffled = np.random.default_rng(0).permutation(list(strata)).tolist()
    found = []
    for stratum, size in Counter(strata.values()).most_common(_MOST_STRATA):
        if not _beyond_chance(size, size):
            break
        rows = [row for row in shuffled if strata[row] == stratum][: _LOOKS[-1]]
        maps: list[np.ndarray] = []
        for count in _LOOKS:
            if more := rows[len(maps) : count]:
                maps += list(maps_of(more))
            zone, hits = _fullest_zone(np.array(maps))
            if 2 * hits < len(maps):
                break
        if _beyond_chance(hits, len(maps)):
            found.append(Shortcut(stratum, zone, hits, rows, np.mean(maps, 0)))
    return sorted(found, key=lambda each: -each.hits / len(each.rows))
