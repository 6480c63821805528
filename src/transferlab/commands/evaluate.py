"""Scoring a model on labelled images that it did not train on."""

import json
import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import ConfigDict

from transferlab import console
from transferlab.commands.base import command
from transferlab.config import DeviceOptions, RunOptions, UserPath, as_params, parse, setting
from transferlab.console import abbreviate
from transferlab.data.dataset import Item, in_order
from transferlab.data.options import DataOptions
from transferlab.evaluation.metrics import ACCURACY, METRICS, Interval
from transferlab.evaluation.predictions import Predictions
from transferlab.paths import Location, writable_folder
from transferlab.reports import tables
from transferlab.results import Tracked
from transferlab.runtime.errors import InputError
from transferlab.runtime.model_config import SHORT_HASH, ModelConfig

if TYPE_CHECKING:
    from transferlab.data.inventory import Inventory
    from transferlab.tracking.session import RunTarget
    from transferlab.tracking.store import Store

_DRAWN = 48


class EvaluateOptions(DeviceOptions):
    split: Literal["train", "val", "test", "all"] = setting(
        "val", "The images to score. A new folder with no splits is scored whole."
    )
    figure: UserPath | None = setting(None, "Draw images with their answers, in this .png file.")


class EvaluateResult(Tracked):
    """Beside these fields, it has every metric under its name."""

    model_config = ConfigDict(extra="allow")

    split: str
    count: int
    accuracy: float
    accuracy_interval: Interval
    loss: float
    uncalibrated_loss: float
    calibration_error: float

    def text(self) -> str:
        others = [
            f"{METRICS[name].label} {METRICS[name].format(value)}"
            for name, value in self
            if name in METRICS and name != ACCURACY.name
        ]
        return (
            f"Accuracy on {self.count:,} images ({self.split}): "
            f"{ACCURACY.with_interval(self.accuracy, self.accuracy_interval)}.\n"
            f"Also: {', '.join(others)}, calibration error {self.calibration_error:.1%}."
        )


@command("evaluate RUN --split test")
def evaluate(
    run: Location,
    *,
    target: "RunTarget",
    options: EvaluateOptions,
    data: DataOptions,
    output: RunOptions,
) -> EvaluateResult:
    """Score a model on its own held-out images, or on those in `data_root`."""
    from transferlab.data import audit, cached
    from transferlab.data.inventory import take_inventory
    from transferlab.evaluation.statistics import model_interval
    from transferlab.reports.model import Calibration, ModelReport, galleries
    from transferlab.runs import records, references, runner
    from transferlab.tracking.session import Invocation, record

    reference, own_data = os.fspath(run), data.data_root is None
    predictor = references.load(reference, options.device, options.precision)
    if own_data:
        data = parse(DataOptions, data.given() | _logged_data(target.store, reference, data))
    found = take_inventory(data)
    if problems := audit.unreadable_problems(found, data):
        raise InputError(problems[0])
    split, items = _choose(found, predictor.config, options.split, own_data)
    if strangers := sorted({item.label for item in items} - set(predictor.classes)):
        raise InputError(
            f"The model does not know class {abbreviate([repr(name) for name in strangers], 20)}. "
            f"It knows {abbreviate(list(predictor.classes), 20)}."
        )
    if options.figure:
        writable_folder(options.figure.parent)
    origin, temperature = predictor.config.origin, predictor.config.temperature
    params = {"model": reference, **origin.get("settings", {}), **as_params(data)}
    params |= options.model_dump(exclude={"figure"})
    invocation = Invocation("evaluate", as_params(data), resumable=False)
    with record(target, f"evaluate-{split}", invocation, output) as session:
        records.announce_pictures(session, output)
        scores = runner.score(predictor, items)
        before = scores.tempered(1 / temperature)
        report = ModelReport(f"Evaluation of {console.redact(reference)}", {split: scores}, params)
        basis = "on the split that it was fitted to" if split == "val" else "on these images"
        report.calibration = Calibration.of(basis, temperature, before, scores)
        session.run.log(scores.metrics, origin.get("tags"), params)
        records.log_scores(session.run, split, scores, items)
        pixels = cached.cache_images(items, predictor.config).pixels
        sheet = _sheet(scores, pixels)
        if options.figure:
            options.figure.write_bytes(sheet)
        with session.run.artifacts() as folder:
            records.write_config(folder, params)
            tables.write_predictions(folder, split, scores)
            if output.report_images:
                (folder / "predictions.png").write_bytes(sheet)
                report.galleries = galleries(scores, items, predictor)
            report.write(folder)
        result = EvaluateResult(
            run_id=session.run_id,
            split=split,
            count=len(items),
            **dict[str, Any](scores.metrics),
            accuracy_interval=model_interval(scores, ACCURACY),
            uncalibrated_loss=before.metrics["loss"],
            calibration_error=report.calibration.after,
        )
        return session.finish(result)


def _logged_data(store: "Store", reference: str, given: DataOptions) -> dict[str, Any]:
    """The data options of the model's own run, but for those given now."""
    run = store.source_run(reference)
    if run is None or "config.data_root" not in run.data.params:
        raise InputError(f"{reference} does not say where its images are, so give --data-root.")
    config = json.loads(store.read(run, "config.json"))
    return {
        name: config[name]
        for name in DataOptions.model_fields.keys() - given.model_fields_set
        if name in config
    }


def _choose(
    found: "Inventory", model_config: ModelConfig, split: str, own_data: bool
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


def _sheet(scores: Predictions, pixels: np.ndarray) -> bytes:
    """Mistakes first, and then the least confident."""
    from transferlab.reports import sheets

    rows = np.lexsort((scores.confidence, scores.correct))[:_DRAWN]
    captions = [
        f"{scores.classes[scores.predicted[row]]} {scores.confidence[row]:.0%}\n"
        + ("right" if scores.correct[row] else f"labelled {scores.classes[scores.labels[row]]}")
        for row in rows
    ]
    return sheets.contact_sheet(list(pixels[rows]), captions)
