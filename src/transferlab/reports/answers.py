"""Writing predictions one at a time, as text, CSV or JSON."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO

from transferlab.console import printable
from transferlab.paths import replacing
from transferlab.reports.tables import write_rows
from transferlab.results import Record


class Classified(Record):
    path: str
    label: str
    confidence: float
    probabilities: dict[str, float]


class Unreadable(Record):
    path: str
    error: str


Writer = Callable[[Classified | Unreadable], None]


def _top(answer: Classified, top_k: int) -> list[tuple[str, float]]:
    return list(islice(answer.probabilities.items(), top_k))


@contextmanager
def as_text(stream: IO[str], top_k: int) -> Iterator[Writer]:
    def write(answer: Classified | Unreadable) -> None:
        if isinstance(answer, Classified):
            ranked = ", ".join(f"{name} {share:.1%}" for name, share in _top(answer, top_k))
            print(printable(f"{answer.path}: {ranked}"), file=stream)

    yield write


@contextmanager
def as_csv(stream: IO[str], top_k: int) -> Iterator[Writer]:
    others = [f"{name}_{rank}" for rank in range(2, top_k + 1) for name in ("label", "confidence")]
    write_rows(stream, [["path", "label", "confidence", *others, "error"]])

    def write(answer: Classified | Unreadable) -> None:
        if isinstance(answer, Classified):
            rest = [*(cell for pair in _top(answer, top_k) for cell in pair), ""]
        else:
            rest = [*[""] * 2 * top_k, answer.error]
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
def to_file(file: Path, top_k: int) -> Iterator[Writer]:
    """The file appears once it is whole."""
    writer = as_json if file.suffix.lower() == ".json" else as_csv
    with (
        replacing(file.resolve()) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream,
        writer(stream, top_k) as write,
    ):
        yield write
