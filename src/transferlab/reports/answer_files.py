"""Writing predictions one at a time, as text, CSV or JSON."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from transferlab.host.paths import replacing
from transferlab.reports.tables import write_rows
from transferlab.results import Record
from transferlab.text.console import printable

if TYPE_CHECKING:
    from transferlab.runtime.tasks.classification import Prediction


class Classified(Record):
    path: str
    label: str
    confidence: float
    probabilities: dict[str, float]
    review: bool
    reason: str | None


class Unreadable(Record):
    path: str
    error: str


def as_row(path: str, answer: "Prediction | Classified") -> dict[str, Any]:
    row = {name: getattr(answer, name) for name in ("label", "confidence", "review", "reason")}
    shares = {f"p({name})": share for name, share in sorted(answer.probabilities.items())}
    return {"path": path} | row | shares


Writer = Callable[[Classified | Unreadable], None]


def _top(answer: Classified, top_k: int) -> list[tuple[str, float]]:
    """The answer, which costs can make an unlikely class, and then the likeliest others."""
    return list(islice(({answer.label: answer.confidence} | answer.probabilities).items(), top_k))


@contextmanager
def as_text(stream: IO[str], top_k: int) -> Iterator[Writer]:
    def write(answer: Classified | Unreadable) -> None:
        if isinstance(answer, Classified):
            ranked = ", ".join(f"{name} {share:.1%}" for name, share in _top(answer, top_k))
            mark = f" [review: {answer.reason}]" if answer.review else ""
            print(printable(f"{answer.path}: {ranked}{mark}"), file=stream)

    yield write


@contextmanager
def as_csv(stream: IO[str], top_k: int, classes: Sequence[str] = ()) -> Iterator[Writer]:
    """Each of `classes` gets a column of its probability."""
    others = [f"{name}_{rank}" for rank in range(2, top_k + 1) for name in ("label", "confidence")]
    last = ["review", "reason", *(f"p({name})" for name in classes)]
    write_rows(stream, [["path", "label", "confidence", *others, "error", *last]])

    def write(answer: Classified | Unreadable) -> None:
        if isinstance(answer, Classified):
            rest = [*(cell for pair in _top(answer, top_k) for cell in pair), ""]
            rest += [str(answer.review).lower(), answer.reason or ""]
            rest += [answer.probabilities[name] for name in classes]
        else:
            rest = [*[""] * 2 * top_k, answer.error, "true", *[""] * (len(last) - 1)]
        write_rows(stream, [[answer.path, *rest]])

    yield write


@contextmanager
def as_json(stream: IO[str], top_k: int) -> Iterator[Writer]:
    """Every class is listed, whatever `top_k` is."""
    unreadable: list[dict[str, str]] = []
    separator = ""

    def write(answer: Classified | Unreadable) -> None:
        nonlocal separator
        if isinstance(answer, Classified):
            stream.write(separator + json.dumps(answer.model_dump()))
            separator = ", "
        else:
            unreadable.append(answer.model_dump())

    stream.write('{"predictions": [')
    yield write
    # Not after an error, so that a part is never taken for the whole.
    stream.write(f'], "unreadable": {json.dumps(unreadable)}}}\n')


@contextmanager
def to_file(file: Path, top_k: int, classes: Sequence[str] = ()) -> Iterator[Writer]:
    """The file appears once it is whole."""
    writer = as_json if file.suffix.lower() == ".json" else partial(as_csv, classes=classes)
    with (
        replacing(file.resolve()) as unfinished,
        unfinished.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream,
        writer(stream, top_k) as write,
    ):
        yield write
