"""Classifying files and folders of any size, a batch at a time."""

import os
import sys
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from transferlab.commands.base import RunLike, as_reference, command
from transferlab.config import DeviceOptions, RunOptions, UserPath, parse, setting
from transferlab.data import in_memory
from transferlab.data.files import as_text
from transferlab.data.in_memory import Images
from transferlab.host import process
from transferlab.host.paths import user_path, writable_folder
from transferlab.reports import answer_files
from transferlab.reports.answer_files import Classified, Unreadable
from transferlab.results import Result, Tracked
from transferlab.runtime.errors import InputError, UnreadableImage
from transferlab.runtime.images import ImageSource, preprocess
from transferlab.text import console

if TYPE_CHECKING:
    from transferlab.runs.loaded_model import Classifier
    from transferlab.runtime.predictor import Predictor

_DRAWN = 96


class PredictOptions(DeviceOptions):
    top_k: int = setting(3, "Classes to list for each image, in text and CSV.", ge=1)
    output: UserPath | None = setting(None, "Also write the results to this .csv or .json file.")
    class_columns: bool = setting(False, "Give each class's probability a column in the CSV.")
    figure: UserPath | None = setting(None, "Draw each image with its answer, in this .png file.")
    explain: bool = setting(False, "Draw where the model looked, too.")


class PredictResult(Result):
    predictions: list[Classified]
    unreadable: list[Unreadable]

    def rows(self) -> list[dict[str, Any]]:
        answered = [answer_files.as_row(each.path, each) for each in self.predictions]
        return answered + [each.model_dump() for each in self.unreadable]


@command("predict RUN photos --output answers.csv")
def predict(run: str, images: Images, *, options: PredictOptions) -> PredictResult:
    """Classify files and folders. Unreadable files are listed, and do not stop the rest."""
    found = list(_answers(run, images, options))
    return PredictResult(
        predictions=[each for each in found if isinstance(each, Classified)],
        unreadable=[each for each in found if isinstance(each, Unreadable)],
    )


def _print_as_they_come(as_json: bool, run: str, images: Images, options: PredictOptions) -> None:
    stream, unreadable = _answers(run, images, options), 0
    writer = answer_files.as_json if as_json else answer_files.as_text
    with closing(stream), writer(sys.stdout, options.top_k) as write:
        for answer in stream:
            write(answer)
            if isinstance(answer, Unreadable):
                console.say(f"Cannot read {answer.path}: {answer.error}.")
                unreadable += 1
    if unreadable:
        raise InputError(f"{console.count(unreadable, 'file')} could not be read.")


predict.streaming = _print_as_they_come


def classify(run: RunLike, images: Images, **options: Any) -> Iterator[Classified | Unreadable]:
    """`predict`, with the same options, but one answer at a time, for folders too large to hold."""
    return _answers(images=images, **predict.parse(options | {"run": run}))


def load(run: RunLike, device: str = "auto", precision: str = "auto") -> "Classifier":
    """Load a trained model. Only safetensors and JSON are read.

    Args:
        run: A result, a run id, a model URI, or a model's folder or file.
        device: auto, cpu, cuda or mps.
        precision: auto, which is fp32, or bf16 or fp16.
    """
    hardware = parse(DeviceOptions, {"device": device, "precision": precision})
    with process.borrowed():
        from transferlab.runs import model_lookup

        return model_lookup.load(as_reference(run), hardware.device, hardware.precision)


def _answers(
    run: str, images: Images, options: PredictOptions
) -> Generator[Classified | Unreadable, None, None]:
    """Checks its input at once, then yields each answer as it comes."""
    files = in_memory.named(images)
    figure = options.figure or (user_path("predictions.png") if options.explain else None)
    for file, endings in ((options.output, (".csv", ".json")), (figure, (".png",))):
        if not file:
            continue
        if file.suffix.lower() not in endings:
            raise InputError(f"{file} must end in {' or '.join(endings)}.")
        if file.exists() and any(file == source for _, source in files if isinstance(source, Path)):
            raise InputError(f"{file} is one of the images to classify, and would be overwritten.")
        writable_folder(file.parent)
    return _stream(run, load(run, options.device, options.precision), files, figure, options)


def _stream(
    reference: str,
    predictor: "Predictor",
    files: list[tuple[str, ImageSource]],
    figure: Path | None,
    options: PredictOptions,
) -> Generator[Classified | Unreadable, None, None]:
    drawn: list[tuple[ImageSource, Classified]] = []
    with ExitStack() as stack:
        logged = stack.enter_context(_launcher_folder(reference))
        outputs = [options.output, logged and logged / "predictions.csv"]
        top_k = min(options.top_k, len(predictor.config.task.outputs))
        columns = predictor.config.task.outputs if options.class_columns else ()
        writers = [
            stack.enter_context(answer_files.to_file(f, top_k, columns)) for f in outputs if f
        ]
        streamed = console.track(predictor.stream(s for _, s in files), "Classifying", len(files))
        for (file, source), found in zip(files, streamed, strict=True):
            answer: Classified | Unreadable
            if isinstance(found, UnreadableImage):
                answer = Unreadable(path=as_text(file), error=str(found))
            else:
                answer = Classified(path=as_text(file), **vars(found))
                if figure and len(drawn) < _DRAWN:
                    drawn.append((source, answer))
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
    from transferlab.tracking.session import Invocation, RunTarget, record
    from transferlab.tracking.store import Store

    invocation = Invocation("predict", {}, resumable=False)
    with record(RunTarget(Store()), "predict", invocation, RunOptions()) as session:
        with session.run.artifacts() as folder:
            yield folder
        session.run.describe(f"Predictions of {reference}.")
        done = session.finish(Tracked(run_id=session.run_id), report=None)
        console.say(f"To see the predictions, {done.ui}")


def _sheet(
    predictor: "Predictor", drawn: list[tuple[ImageSource, Classified]], explain: bool
) -> bytes:
    # Matplotlib takes half a second to import.
    from transferlab.reports.contact_sheets import contact_sheet, overlay
    from transferlab.runtime.grad_cam import FEWEST_CELLS, heat_maps

    pixels = np.stack([preprocess(predictor.config.view, source) for source, _ in drawn])
    captions = [
        f"{each.label} {each.confidence:.1%}{f', {each.reason}' if each.review else ''}\n"
        + Path(each.path).name
        for _, each in drawn
    ]
    heat = heat_maps(predictor, pixels) if explain else None
    if heat is None:
        if explain:
            console.say(
                f"No heat maps are drawn. They need a fine-tuned model whose last features are a "
                f"grid of {FEWEST_CELLS} by {FEWEST_CELLS} or more, which for Swin and ResNet "
                "means --img-size 160 or more."
            )
        return contact_sheet(list(pixels), captions)
    pairs = [each for p, h in zip(pixels, heat, strict=True) for each in (p, overlay(p, h))]
    return contact_sheet(pairs, [c for caption in captions for c in (caption, "where it looked")])
