"""Pictures and heat maps of a model's mistakes, and of any shortcut that it takes."""

from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import torch
from PIL import Image

from transferlab.data.dataset import Item
from transferlab.evaluation.predictions import Predictions
from transferlab.reports import shortcuts
from transferlab.reports.overlays import SIDE, coloured, overlay, side_among, thumbnail
from transferlab.reports.pages import detail_of
from transferlab.reports.shortcuts import Shortcut
from transferlab.runtime.evidence import output_weights
from transferlab.runtime.heat_maps import on_picture
from transferlab.runtime.images import map_threads, preprocess, to_array
from transferlab.runtime.predictor import Predictor

_FEATURED = 6
# Past this, a mistake is listed by name alone, so that the page stays small enough to open.
MOST_PICTURES = 400
_SCALES = ("ordinal", "regression")  # The kinds whose maps speak for a higher answer.


@dataclass(frozen=True)
class Galleries:
    """Pictures and overlays by row of the predictions, and the rows that each gallery shows."""

    featured: dict[str, list[int]] = field(default_factory=dict)
    pictures: dict[int, np.ndarray] = field(default_factory=dict)
    heat: dict[int, np.ndarray] = field(default_factory=dict)
    # Each in words, with its mean map and, if pictures may be shown, its mean picture.
    shortcuts: dict[str, list[np.ndarray]] = field(default_factory=dict)

    @property
    def warnings(self) -> list[str]:
        """One sentence, on the plainest shortcut."""
        return [
            f"The model may be taking a shortcut: {finding}, so look there for a stamp, a ruler "
            "or a frame, and crop it out if it is not what the labels are about."
            for finding in list(self.shortcuts)[:1]
        ]


def draw(
    scores: Predictions, items: list[Item], predictor: Predictor, pictures: bool = True
) -> Galleries:
    """Without `pictures`, it only looks for shortcuts."""
    # A file that was moved during the training costs its picture, and not the run.
    files = {row: item.path for row, item in enumerate(items) if item.path.is_file()}
    view, outputs = predictor.config.view, _outputs_for_answers(scores)

    def inputs(rows: list[int]) -> np.ndarray:
        return np.stack(list(map_threads(lambda row: preprocess(view, files[row]), rows)))

    strata = scores.task.strata(scores.labels)
    own = scores.task.evidence(outputs).numpy() * _directions(scores)
    found = {}
    for each in shortcuts.find(
        {row: strata[row] for row in files},
        lambda rows: predictor.explained(inputs(rows), own[rows])[2],
    ):
        size = SIDE, max(1, SIDE * view.height // view.width)
        shown = [to_array(coloured(each.mean_map / each.mean_map.max(), size))]
        if pictures:
            shown.append(inputs(each.rows).mean(0).astype(np.uint8))
        found[_in_words(each, scores, strata)] = shown
    if not pictures:
        return Galleries(shortcuts=found)

    featured = {
        title: kept
        for title, rows in _ranked(scores).items()
        if (kept := [row for row in rows.tolist() if row in files][:_FEATURED])
    }
    mapped = sorted(set(chain(*featured.values())))
    if not mapped:
        return Galleries(shortcuts=found)
    wanted = {*mapped, *detail_of(scores).varied_mistakes(scores, MOST_PICTURES)} & files.keys()
    side = side_among(len(wanted))
    small: dict[int, Image.Image] = dict(
        zip(wanted, map_threads(lambda row: thumbnail(files[row], side), wanted), strict=True)
    )
    weights = output_weights(predictor.config, outputs[mapped]).numpy()
    maps = predictor.explained(inputs(mapped), weights)[2]
    overlays = {
        row: to_array(overlay(small[row], on_picture(heat, view, small[row].size)["heatmap"]))
        for row, heat in zip(mapped, maps, strict=True)
    }
    arrays = {row: to_array(picture) for row, picture in small.items()}
    return Galleries(featured, arrays, overlays, found)


def _ranked(scores: Predictions) -> dict[str, np.ndarray]:
    errors = scores.task.errors(scores.predicted, scores.targets).astype(float)
    worst = np.lexsort((-scores.confidence, -errors))[: np.count_nonzero(errors)]
    title = "Most confident mistakes" if scores.task.name == "classification" else "Largest errors"
    if "confidence" not in scores.task.served:
        return {title: worst}
    return {title: worst, "Least confident images": np.argsort(scores.confidence, kind="stable")}


def _outputs_for_answers(scores: Predictions) -> torch.Tensor:
    """For maps of the answers that were scored, as a probe's folds may differ from its last fit."""
    task = scores.task
    certain = task.exact_values(task.encode(task.decode(scores.predicted)))
    return torch.tensor(np.where(certain > 0, 20, -20)).float()


def _directions(scores: Predictions) -> np.ndarray:
    """On a scale, a shortcut of the low end is evidence for a lower answer."""
    low = scores.targets < scores.targets.mean() if scores.task.name in _SCALES else False
    return np.where(low, -1, np.ones(len(scores), np.float32))[:, None]


def _in_words(shortcut: Shortcut, scores: Predictions, strata: list[str]) -> str:
    which = shortcut.stratum
    if scores.task.name == "regression":
        numbers = scores.targets[np.array(strata) == which]
        which = " to ".join(scores.task.shown(str(n)) for n in (numbers.min(), numbers.max()))
    return (
        f"in {shortcut.hits} of {len(shortcut.rows)} sampled images labelled {which}, its "
        f"evidence lies mostly in the {shortcut.zone}"
    )
