"""Answering for files and folders of any size, a batch at a time."""

import os
import sys
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import PrivateAttr

from transferlab.commands.base import RunLike, as_reference, command
from transferlab.config import DeviceOptions, RunOptions, UserPath, parse, setting
from transferlab.data import cache_leases, in_memory
from transferlab.data.files import as_text
from transferlab.data.in_memory import Images
from transferlab.host import process
from transferlab.host.paths import user_path, writable_folder
from transferlab.reports import answer_files, answer_pictures
from transferlab.reports.answer_files import Answers, Classified, Layout, Unreadable, typed
from transferlab.results import Result, Tracked
from transferlab.runtime.errors import InputError, UnreadableImage
from transferlab.runtime.images import ImageSource
from transferlab.runtime.tasks import Task
from transferlab.text import console

if TYPE_CHECKING:
    import pandas as pd

    from transferlab.runs.loaded_model import LoadedModel
    from transferlab.runtime.predictor import Predictor

Stream = Generator[Classified | Unreadable, None, None]


class PredictOptions(DeviceOptions):
    top_k: int = setting(3, "Classes to list for each image, in text and CSV.", ge=1)
    output: UserPath | None = setting(
        None, "Also write the results to this .csv or .json file, or with heat maps to .html."
    )
    class_columns: bool = setting(False, "Give each class's probability a column in the CSV.")
    figure: UserPath | None = setting(None, "Draw each image with its answer, in this .png file.")
    explain: bool = setting(False, "Give each answer a heat map of where it comes from.")
    overlays: UserPath | None = setting(
        None, "Write each image under its heat map, at its own size, into this folder."
    )

    @property
    def page(self) -> Path | None:
        return self.output if self.output and self.output.suffix.lower() == ".html" else None

    @property
    def figure_file(self) -> Path | None:
        """Maps that nothing else would show get a figure."""
        unseen = self.explain and not (self.figure or self.page or self.overlays)
        return user_path("predictions.png") if unseen else self.figure


class PredictResult(Result):
    predictions: list[Classified]
    unreadable: list[Unreadable]
    _in_order: Answers = PrivateAttr()

    def rows(self) -> list[dict[str, Any]]:
        return self._in_order.rows()

    def to_frame(self) -> "pd.DataFrame":
        """A row for each image, readable or not, in the order and with the index of the input."""
        return self._in_order.to_frame()


@command("predict RUN photos --output answers.csv")
def predict(run: str, images: Images, *, options: PredictOptions) -> PredictResult:
    """Answer for files and folders. Unreadable files are listed, and do not stop the rest."""
    found = list(_for_python(*_answers(run, images, options)))
    result = PredictResult(
        predictions=[each for each in found if isinstance(each, Classified)],
        unreadable=[each for each in found if isinstance(each, Unreadable)],
    )
    result._in_order = Answers([each.path for each in found], in_memory.index_of(images))
    result._in_order += found
    return result


def _for_python(layout: Layout, stream: Stream) -> Stream:
    with closing(stream):
        for each in stream:
            is_answer = isinstance(each, Classified)
            yield Classified(**typed(dict(each), layout.label_type)) if is_answer else each


@cache_leases.holding()
def _print_as_they_come(as_json: bool, run: str, images: Images, options: PredictOptions) -> None:
    (layout, stream), unreadable = _answers(run, images, options), 0
    writer = answer_files.as_json if as_json else answer_files.as_text
    with closing(stream), writer(sys.stdout, layout) as write:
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
    return _for_python(*_answers(images=images, **predict.parse(options | {"run": run})))


def load(run: RunLike, device: str = "auto", precision: str = "auto") -> "LoadedModel":
    """Load a trained model. Only safetensors and JSON are read.

    Args:
        run: A result, a run id, a model URI, or a model's folder or file.
        device: auto, cpu, cuda or mps.
        precision: auto, which is fp32, or bf16 or fp16.
    """
    predictor = open_predictor(run, device, precision)
    from transferlab.runs.loaded_model import LoadedModel

    return LoadedModel(predictor)


def open_predictor(run: RunLike, device: str, precision: str = "auto") -> "Predictor":
    hardware = parse(DeviceOptions, {"device": device, "precision": precision})
    with process.borrowed():
        from transferlab.runs import model_lookup

        return model_lookup.load(as_reference(run), hardware.device, hardware.precision)


def _answers(run: str, images: Images, options: PredictOptions) -> tuple[Layout, Stream]:
    """Checks its input at once. The generator then yields each answer as it comes."""
    given = in_memory.listed(images)
    files = [(as_text(name), source) for name, source in in_memory.named(given)]
    _check_destinations(options, dict(files), given)
    predictor = open_predictor(run, options.device, options.precision)
    layout = _layout(predictor.config.task, options)
    layout = replace(layout, label_type=predictor.config.label_type)
    return layout, _stream(run, predictor, files, layout, options)


def _check_destinations(
    options: PredictOptions, sources: dict[str, ImageSource], given: list[Any]
) -> None:
    paths = {source for source in sources.values() if isinstance(source, Path)}
    endings = [(options.output, (".csv", ".json", ".html")), (options.figure_file, (".png",))]
    for file, allowed in endings:
        if not file:
            continue
        if file.suffix.lower() not in allowed:
            raise InputError(f"{file} must end in {' or '.join(allowed)}.")
        if file.exists() and file in paths:
            raise InputError(f"{file} is one of the images to classify, and would be overwritten.")
        writable_folder(file.parent)
    if folder := options.overlays:
        named = [user_path(each) for each in given if isinstance(each, str | os.PathLike)]
        if any(folder.is_relative_to(path) or path.is_relative_to(folder) for path in named):
            raise InputError(
                f"--overlays {folder} would mix overlays with the images to classify. Choose a "
                "folder apart from them."
            )
        writable_folder(folder)


def _layout(task: Task, options: PredictOptions) -> Layout:
    ranks = "label" in task.served
    if "top_k" in options.model_fields_set and not ranks:
        raise InputError(
            f"--top-k has no meaning for a {task.name} model, whose answer is not one class among "
            "several. Leave it out."
        )
    if options.class_columns and "value" in task.served:
        raise InputError(
            f"--class-columns has no meaning for a {task.name} model, which has no classes. "
            "Leave it out."
        )
    top_k = min(options.top_k, len(task.outputs)) if ranks else 1
    maps = bool(options.explain or options.page or options.overlays)
    return Layout(task, top_k, options.class_columns, maps)


def _stream(
    reference: str,
    predictor: "Predictor",
    files: list[tuple[str, ImageSource]],
    layout: Layout,
    options: PredictOptions,
) -> Stream:
    sources, config = dict(files), predictor.config
    with ExitStack() as stack:
        logged = stack.enter_context(_launcher_folder(reference))
        tables = [None if options.page else options.output, logged and logged / "predictions.csv"]
        outputs = [answer_files.to_file(file, layout) for file in tables if file]
        if page := options.page:
            outputs.append(answer_pictures.as_page(page, layout, sources, reference, config))
        if figure := options.figure_file:
            outputs.append(answer_pictures.as_figure(figure, replace(layout, top_k=1), sources))
        if options.overlays:
            outputs.append(answer_pictures.as_overlays(options.overlays, sources))
        writers = [stack.enter_context(each) for each in outputs]
        answers = predictor.stream((source for _, source in files), explain=layout.maps)
        streamed = console.track(answers, "Classifying", len(files))
        for (path, _), found in zip(files, streamed, strict=True):
            answer: Classified | Unreadable
            if isinstance(found, UnreadableImage):
                answer = Unreadable(path=path, error=str(found))
            else:
                answer = Classified(path=path, **vars(found))
            for write in writers:
                write(answer)
            yield answer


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
