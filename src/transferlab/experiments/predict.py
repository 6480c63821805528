"""Classifying files and folders of any size, a batch at a time."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from transferlab import console
from transferlab.commands import PredictOptions
from transferlab.data.files import as_text, images_under
from transferlab.experiments import references
from transferlab.paths import user_path, writable_folder
from transferlab.reports import answers
from transferlab.results import Classified, Unreadable
from transferlab.runtime.errors import InputError, UnreadableImage
from transferlab.runtime.explain import heat_maps
from transferlab.runtime.images import preprocess
from transferlab.runtime.predictor import Predictor

_DRAWN = 96


def _files(given: Sequence[str]) -> list[str]:
    files = []
    for each in given:
        path = user_path(each)
        if path.is_dir():
            files += [os.path.join(each, file.relative_to(path)) for file in images_under(path)]
        else:
            files.append(each)
    if not files:
        raise InputError(f"There are no images in {', '.join(given)}.")
    return files


def predict(
    reference: str, given: Sequence[str], options: PredictOptions
) -> Iterator[Classified | Unreadable]:
    """Checks its input at once, then yields each answer as it comes."""
    files = _files(given)
    figure = options.figure or (user_path("predictions.png") if options.explain else None)
    for file, endings in ((options.output, (".csv", ".json")), (figure, (".png",))):
        if file and file.suffix.lower() not in endings:
            raise InputError(f"{file} must end in {' or '.join(endings)}.")
        if file and file.exists() and file in map(user_path, files):
            raise InputError(f"{file} is one of the images to classify, and would be overwritten.")
        if file:
            writable_folder(file.parent)
    predictor = references.load(reference, options.device, options.precision)
    return _stream(reference, predictor, files, figure, options)


def _stream(
    reference: str,
    predictor: Predictor,
    files: list[str],
    figure: Path | None,
    options: PredictOptions,
) -> Iterator[Classified | Unreadable]:
    drawn: dict[Path, Classified] = {}
    with ExitStack() as stack:
        logged = stack.enter_context(_launcher_folder(reference))
        outputs = [options.output, logged and logged / "predictions.csv"]
        top_k = min(options.top_k, len(predictor.classes))
        writers = [stack.enter_context(answers.to_file(file, top_k)) for file in outputs if file]
        streamed = console.track(predictor.stream(map(user_path, files)), "Classifying", len(files))
        for file, found in zip(files, streamed, strict=True):
            answer: Classified | Unreadable
            if isinstance(found, UnreadableImage):
                answer = Unreadable(path=as_text(file), error=str(found))
            else:
                answer = Classified(path=as_text(file), **vars(found))
                if figure and len(drawn) < _DRAWN:
                    drawn[user_path(file)] = answer
            for write in writers:
                write(answer)
            yield answer
        if figure and drawn:
            figure.write_bytes(_sheet(predictor, drawn, options.explain))
            first = f", of the first {_DRAWN} images" if len(files) > _DRAWN else ""
            console.say(f"Figure{first}: {figure}")


@contextmanager
def _launcher_folder(reference: str) -> Iterator[Path | None]:
    """Under `mlflow run` there is a run to log to. Otherwise predicting leaves no record."""
    if "MLFLOW_RUN_ID" not in os.environ:
        yield None
        return
    from transferlab.commands import RunOptions
    from transferlab.results import Tracked
    from transferlab.tracking.session import Invocation, RunTarget, record
    from transferlab.tracking.store import Store

    request = Invocation("predict", {}, resumable=False)
    with record(RunTarget(Store()), "predict", request, RunOptions()) as recording:
        with recording.run.artifacts() as folder:
            yield folder
        done = recording.finish(Tracked(run_id=recording.run_id), f"Predictions of {reference}.")
        console.say(f"To see the predictions, {done.ui}")


def _sheet(predictor: Predictor, drawn: dict[Path, Classified], explain: bool) -> bytes:
    from transferlab.reports import sheets  # Matplotlib takes half a second to import.

    pixels = np.stack([preprocess(predictor.config, file) for file in drawn])
    captions = [
        f"{each.label} {each.confidence:.1%}\n{Path(each.path).name}" for each in drawn.values()
    ]
    heat = heat_maps(predictor, pixels) if explain else None
    if heat is None:
        if explain:
            console.say(
                f"{predictor.config.model_name} has no grid of features to draw heat maps from."
            )
        return sheets.contact_sheet(list(pixels), captions)
    pairs = [each for p, h in zip(pixels, heat, strict=True) for each in (p, sheets.overlay(p, h))]
    return sheets.contact_sheet(
        pairs, [c for caption in captions for c in (caption, "where it looked")]
    )
