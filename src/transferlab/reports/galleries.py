"""A model's mistakes, by the pair of classes that it confused, and pictures of them."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest

import numpy as np

from transferlab.data.dataset import Item
from transferlab.evaluation.predictions import Predictions
from transferlab.reports.contact_sheets import overlay
from transferlab.runtime.grad_cam import heat_maps
from transferlab.runtime.images import map_threads, preprocess
from transferlab.runtime.predictor import Predictor

_FEATURED = 8
# Past this, a mistake is listed by name alone, so that the page stays small enough to open.
MOST_PICTURES = 400


@dataclass(frozen=True)
class Galleries:
    """Pictures and heat maps by row of the predictions, and the rows that each gallery shows."""

    featured: dict[str, list[int]] = field(default_factory=dict)
    pictures: dict[int, np.ndarray] = field(default_factory=dict)
    heat: dict[int, np.ndarray] = field(default_factory=dict)


def confused_pairs(scores: Predictions) -> list[tuple[str, str, list[int]]]:
    """Label, answer and rows. The commonest pair is first, and in each the most confident row."""
    pairs = defaultdict(list)
    for row in np.argsort(-scores.confidence, kind="stable").tolist():
        if scores.labels[row] != scores.predicted[row]:
            pairs[scores.labels[row], scores.predicted[row]].append(row)
    ranked = sorted(pairs.items(), key=lambda pair: (-len(pair[1]), pair[0]))
    return [(scores.classes[label], scores.classes[said], rows) for (label, said), rows in ranked]


def varied_mistakes(scores: Predictions, most: int) -> list[int]:
    """Rows taken from each confused pair in turn, so that no class crowds out the rest."""
    turns = chain.from_iterable(zip_longest(*(rows for _, _, rows in confused_pairs(scores))))
    return list(islice((row for row in turns if row is not None), most))


def draw(scores: Predictions, items: list[Item], predictor: Predictor) -> Galleries:
    order = np.argsort(scores.confidence, kind="stable")
    chosen = {
        "Most confident mistakes": order[~scores.correct[order]][::-1][:_FEATURED].tolist(),
        "Least confident images": order[:_FEATURED].tolist(),
    }
    wanted = {*chain(*chosen.values()), *varied_mistakes(scores, MOST_PICTURES)}
    # A file that was moved during the training costs its picture, and not the run.
    rows = [row for row in wanted if items[row].path.is_file()]
    decoded = map_threads(lambda row: preprocess(predictor.config, items[row].path), rows)
    pictures = dict(zip(rows, decoded, strict=True))
    featured = {title: [row for row in some if row in pictures] for title, some in chosen.items()}
    shown = sorted(set(chain(*featured.values())))
    maps = heat_maps(predictor, np.stack([pictures[row] for row in shown])) if shown else None
    heat = {} if maps is None else dict(zip(shown, maps, strict=True))
    overlays = {row: overlay(pictures[row], each) for row, each in heat.items()}
    return Galleries({title: some for title, some in featured.items() if some}, pictures, overlays)
