"""Pictures of a model's mistakes, and of the images that it is least sure of."""

from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from transferlab.data.dataset import Item
from transferlab.evaluation.predictions import Predictions
from transferlab.reports.contact_sheets import overlay
from transferlab.reports.pages import detail_of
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


def draw(scores: Predictions, items: list[Item], predictor: Predictor) -> Galleries:
    order = np.argsort(scores.confidence, kind="stable")
    chosen = {
        "Most confident mistakes": order[~scores.correct[order]][::-1][:_FEATURED].tolist(),
        "Least confident images": order[:_FEATURED].tolist(),
    }
    wanted = {*chain(*chosen.values()), *detail_of(scores).varied_mistakes(scores, MOST_PICTURES)}
    # A file that was moved during the training costs its picture, and not the run.
    rows = [row for row in wanted if items[row].path.is_file()]
    decoded = map_threads(lambda row: preprocess(predictor.config.view, items[row].path), rows)
    pictures = dict(zip(rows, decoded, strict=True))
    featured = {title: [row for row in some if row in pictures] for title, some in chosen.items()}
    shown = sorted(set(chain(*featured.values())))
    maps = heat_maps(predictor, np.stack([pictures[row] for row in shown])) if shown else None
    heat = {} if maps is None else dict(zip(shown, maps, strict=True))
    overlays = {row: overlay(pictures[row], each) for row, each in heat.items()}
    return Galleries({title: some for title, some in featured.items() if some}, pictures, overlays)
