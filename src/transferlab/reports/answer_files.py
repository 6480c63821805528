"""Writing answers one at a time, as text, CSV or JSON."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from pydantic import ConfigDict

from transferlab.host.paths import replacing
from transferlab.reports.tables import write_rows
from transferlab.results import Record, as_html
from transferlab.runtime.tasks import Task
from transferlab.runtime.tasks.multilabel import as_label
from transferlab.text.console import printable

if TYPE_CHECKING:
    import pandas as pd

# The fields that take two columns of a table.
_PAIRS = {"interval": ("low", "high"), "peak": ("peak_x", "peak_y")}


class Classified(Record):
    """An image's answer. Its other fields are those of the model's kind, and of any heat map."""

    model_config = ConfigDict(extra="allow")

    path: str
    review: bool
    reason: str | None

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class Unreadable(Record):
    path: str
    error: str


Writer = Callable[[Classified | Unreadable], None]


def as_row(path: str, answer: Mapping[str, Any]) -> dict[str, Any]:
    """An answer's fields as the cells of a table, without its heat map."""
    row: dict[str, Any] = {"path": path}
    for name, value in answer.items():
        if name in _PAIRS:
            row |= zip(_PAIRS[name], value, strict=True)
        elif name not in ("probabilities", "heatmap", "review", "reason"):
            row[name] = value
    shares = sorted(answer.get("probabilities", {}).items())
    marks = {name: answer[name] for name in ("review", "reason")}
    return row | marks | {f"p({name})": share for name, share in shares}


class Answers(list[Any]):
    """One answer for each image, in order. `paths` names the images."""

    def __init__(self, paths: list[str], index: "pd.Index | None" = None) -> None:
        self.paths, self._index = paths, index

    def rows(self) -> list[dict[str, Any]]:
        return [
            dict(each) | {"review": True}
            if isinstance(each, Unreadable)
            else as_row(path, dict(each) if isinstance(each, Record) else vars(each))
            for path, each in zip(self.paths, self, strict=True)
        ]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each image, with the index of the input, and probabilities as p(NAME)."""
        import pandas as pd

        has_folders = self._index is not None and len(self._index) != len(self)
        return pd.DataFrame(self.rows(), None if has_folders else self._index)

    def _repr_html_(self) -> str:
        return as_html(self.to_frame())


def as_given(name: str, label_type: str) -> Any:
    """A class's name in the type that Python gave it in."""
    if label_type == "bool":
        return name == "True"
    return {"int": int, "float": float, "str": str}[label_type](name)


class _ByName(dict[str, float]):
    """Probabilities, in which a label such as 3 finds that of the class "3"."""

    def __missing__(self, label: Any) -> float:
        if isinstance(label, str):
            raise KeyError(label)
        return self[str(label)]


def typed(answer: Mapping[str, Any], label_type: str) -> Mapping[str, Any]:
    """An answer's fields, with its label in the type that Python gave it in."""
    if label_type == "str":
        return answer
    label, shares = as_given(answer["label"], label_type), _ByName(answer["probabilities"])
    return {**answer, "label": label, "probabilities": shares}


@dataclass(frozen=True)
class Layout:
    """What is shown of an answer."""

    task: Task
    top_k: int = 1
    class_columns: bool = False
    maps: bool = False
    label_type: str = "str"  # In Python alone.

    def ranked(self, answer: Classified) -> list[tuple[str, float]]:
        """The labels given, or else the answer (which may be unlikely) and the likeliest others."""
        if "labels" in self.task.served:
            return [(name, answer.probabilities[name]) for name in answer.labels]
        first = {answer.label: answer.confidence}
        return list(islice((first | answer.probabilities).items(), self.top_k))

    def words(self, answer: Classified) -> str:
        if "value" in self.task.served:
            value, low, high = (self.task.shown(repr(n)) for n in (answer.value, *answer.interval))
            return f"{value} ({low} to {high})"
        return ", ".join(f"{name} {share:.1%}" for name, share in self.ranked(answer)) or "no label"

    @property
    def columns(self) -> list[str]:
        own = [column for name in self.task.served for column in _PAIRS.get(name, [name])]
        ranks = range(2, self.top_k + 1)
        others = [f"{name}_{rank}" for rank in ranks for name in ("label", "confidence")]
        shares = [f"p({name})" for name in self.task.outputs] if self.class_columns else []
        peak = _PAIRS["peak"] if self.maps else ()
        return ["path", *own, *others, "error", "review", "reason", *shares, *peak]

    def cells(self, answer: Classified | Unreadable) -> dict[str, Any]:
        if isinstance(answer, Unreadable):
            return dict(answer) | {"review": "true"}
        row = as_row(answer.path, dict(answer))
        if "labels" in row:
            row["labels"] = as_label(answer.labels)
        if "label" in row:
            for rank, (name, share) in enumerate(self.ranked(answer), 1):
                row |= {f"label_{rank}": name, f"confidence_{rank}": share}
        return row | {"review": str(answer.review).lower(), "reason": answer.reason or ""}


@contextmanager
def as_text(stream: IO[str], layout: Layout) -> Iterator[Writer]:
    def write(answer: Classified | Unreadable) -> None:
        if isinstance(answer, Classified):
            mark = f" [review: {answer.reason}]" if answer.review else ""
            print(printable(f"{answer.path}: {layout.words(answer)}{mark}"), file=stream)

    yield write


@contextmanager
def as_csv(stream: IO[str], layout: Layout) -> Iterator[Writer]:
    write_rows(stream, [columns := layout.columns])

    def write(answer: Classified | Unreadable) -> None:
        cells = layout.cells(answer)
        write_rows(stream, [[cells.get(column, "") for column in columns]])

    yield write


@contextmanager
def as_json(stream: IO[str], layout: Layout) -> Iterator[Writer]:
    """Every field is given, whatever the layout is."""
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
def to_file(file: Path, layout: Layout) -> Iterator[Writer]:
    """The file appears once it is whole."""
    writer = as_json if file.suffix.lower() == ".json" else as_csv
    with (
        replacing(file.resolve()) as unfinished,
        unfinished.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream,
        writer(stream, layout) as write,
    ):
        yield write
