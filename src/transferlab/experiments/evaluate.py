"""Scoring a model on labelled images that it did not train on."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from transferlab import console, wording
from transferlab.commands import EvaluateOptions, RunOptions
from transferlab.config import as_params, parse
from transferlab.console import abbreviate
from transferlab.data import audit, cached
from transferlab.data.dataset import Item, in_order
from transferlab.data.inventory import Inventory, take_inventory
from transferlab.data.options import DataOptions
from transferlab.evaluation import calibration
from transferlab.evaluation.predictions import Predictions
from transferlab.experiments import children, publishing, references
from transferlab.paths import writable_folder
from transferlab.reports import figures, sheets
from transferlab.reports.model import Calibration, ModelReport, accuracy_interval
from transferlab.results import EvaluateResult
from transferlab.runtime.errors import InputError
from transferlab.runtime.model_config import SHORT_HASH, ModelConfig
from transferlab.runtime.predictor import Predictor
from transferlab.tracking.session import Invocation, RunTarget, record
from transferlab.tracking.store import Store

_DRAWN = 48


def evaluate(
    place: RunTarget,
    reference: str,
    given: dict[str, Any],
    how: EvaluateOptions,
    options: RunOptions,
) -> EvaluateResult:
    predictor = references.load(reference, how.device, how.precision)
    own_data = "data_root" not in given
    data = parse(DataOptions, (_logged_data(place.store, reference) if own_data else {}) | given)
    found = take_inventory(data)
    if problems := audit.unreadable_problems(found, data):
        raise InputError(problems[0])
    split, items = _choose(found, predictor.config, how.split, own_data)
    if strangers := sorted({item.label for item in items} - set(predictor.classes)):
        raise InputError(
            f"The model does not know class {abbreviate([repr(name) for name in strangers], 20)}. "
            f"It knows {abbreviate(list(predictor.classes), 20)}."
        )
    if how.figure:
        writable_folder(how.figure.parent)
    config = {"model": reference, **as_params(data), **how.model_dump(exclude={"figure"})}
    request = Invocation("evaluate", as_params(data), resumable=False)
    with record(place, f"evaluate-{split}", request, options) as recording:
        publishing.announce_pictures(recording, options)
        scores = publishing.score(predictor, items)
        before = scores.tempered(1 / predictor.config.temperature)
        errors = [calibration.calibration_error(each) for each in (before, scores)]
        result = EvaluateResult(
            run_id=recording.run_id,
            split=split,
            count=len(items),
            **dict[str, Any](scores.metrics),
            accuracy_interval=accuracy_interval(scores),
            uncalibrated_loss=before.metrics["loss"],
            calibration_error=errors[1],
        )
        recording.run.log(scores.metrics, config=config)
        report = ModelReport(f"Evaluation of {console.redact(reference)}", {split: scores}, config)
        basis = "on the split that it was fitted to" if split == "val" else "on these images"
        figure = figures.calibration({"before": before, "after": scores})
        report.calibration = Calibration(
            basis, predictor.config.temperature, errors[0], errors[1], figure
        )
        with recording.run.artifacts() as folder:
            children.write_config(folder, config)
            children.log_scores(recording.run, folder, split, scores, items)
            sheet = _sheet(predictor, scores, items)
            if how.figure:
                how.figure.write_bytes(sheet)
            if options.report_images:
                (folder / "predictions.png").write_bytes(sheet)
                report.galleries = publishing.pictures(predictor, scores, items)
            report.write(folder)
        return recording.finish(result, wording.evaluate_summary(result))


def _logged_data(store: Store, reference: str) -> dict[str, Any]:
    run = store.source_run(reference)
    if run is None or "config.data_root" not in run.data.params:
        raise InputError(f"{reference} does not say where its images are, so give --data-root.")
    config = json.loads(store.read(run, "config.json"))
    return {name: config[name] for name in DataOptions.model_fields}


def _choose(
    found: Inventory, model_config: ModelConfig, split: str, own_data: bool
) -> tuple[str, list[Item]]:
    """The split's name and images: the model's own if they are all here, else the folder's."""

    def among(items: list[Item], name: str) -> list[Item]:
        hashes = set(model_config.seen.get(name, ()))
        return [item for item in items if item.hash[:SHORT_HASH] in hashes]

    given = [item for item in found.items if item.split == split]
    own = among(given or found.items, split)
    complete = bool(own) and {item.hash[:SHORT_HASH] for item in own} == set(
        model_config.seen[split]
    )
    if complete and (own_data or not given):
        return split, in_order(own)
    if own_data and split != "all":
        if split not in model_config.seen:
            raise InputError(
                f"This model has no {split} split. Give --data-root, or another --split."
            )
        raise InputError(
            f"The {split} images in {found.root} have changed since training. "
            "To score them as they are now, give that folder as --data-root."
        )
    if split == "train" and given:
        return split, in_order(given)
    if not given and split != "all" and any(item.split for item in found.items):
        present = sorted({item.split for item in found.items if item.split})
        raise InputError(f"{found.root} has no {split} split. Use --split {' or '.join(present)}.")
    items = given or found.items
    # A copy that the run itself scored stays, so that its figures can be repeated.
    leaked = set(items) & found.met_by(model_config.trained_on) - set(own)
    if leaked:
        console.say(
            f"Left out, as the model trained on them: {console.count(len(leaked), 'image')}."
        )
    if len(leaked) == len(items):
        raise InputError(f"The model trained on every one of these images in {found.root}.")
    name = split if given else "all"
    return name, in_order([replace(item, split=name) for item in items if item not in leaked])


def _sheet(predictor: Predictor, scores: Predictions, items: list[Item]) -> bytes:
    """Mistakes first, and then the least confident."""
    rows = np.lexsort((scores.confidence, scores.correct))[:_DRAWN]
    captions = [
        f"{scores.classes[scores.predicted[row]]} {scores.confidence[row]:.0%}\n"
        + ("right" if scores.correct[row] else f"labelled {items[row].label}")
        for row in rows
    ]
    pixels = cached.cache_images(items, predictor.config).pixels
    return sheets.contact_sheet(list(pixels[rows]), captions)
