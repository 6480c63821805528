"""The page on which a person labels. Its script, labelling.js, saves the table with their work."""

import base64
import gzip
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from transferlab.data.dataset import Dataset, Item
from transferlab.host.paths import digest, replacing
from transferlab.reports import pages, tables
from transferlab.runtime.images import decode, map_threads
from transferlab.runtime.tasks import Multilabel, Ordinal, Regression
from transferlab.runtime.tasks.multilabel import names_in
from transferlab.studies.labelling import label_table
from transferlab.studies.labelling.interface import ForLabelling
from transferlab.studies.labelling.label_table import LabelTable

# Up to 500 pictures share so many bytes, which keeps the page small enough to mail.
_BYTES, _SHARED_BY = 16_000_000, 500
_PIXELS_PER_BYTE = 12  # In the JPEG of a plain photo.
_LARGEST_SIDE, _JPEG_LIMIT = 2048, 65_000


@dataclass(frozen=True)
class Question:
    item: Item  # Its label is empty if it has none yet.
    guess: str  # What the model thinks, in words.
    caution: str = ""


def write(
    result: ForLabelling,
    title: str,
    dataset: Dataset,
    table: LabelTable,
    questions: Sequence[Question],
) -> None:
    """The questions are about the table's first rows."""
    task, most = dataset.task, _BYTES // min(len(questions) or 1, _SHARED_BY)
    pictures = list(map_threads(lambda each: _picture(each.item.path, most), questions))
    images = []
    for question, row in zip(questions, table.rows, strict=False):
        item = question.item
        label: str | list[str] | None = item.label or None
        if label and isinstance(task, Multilabel | Regression):
            label = names_in(item.label) if isinstance(task, Multilabel) else row[1]
        words = {"name": item.name, "guess": question.guess, "caution": question.caution}
        images.append(words | {"label": label, "row": row})
    others = io.StringIO()
    tables.write_rows(others, table.rows[len(questions) :])
    groups = [item.own_group for item in dataset.splits["train"] if item.own_group]
    job = {
        "id": f"transferlab-{digest(table.header, table.rows, len(questions))}",
        "kind": task.name,
        "ask": _ask(dataset, table.origin.get("label_column")),
        "classes": [] if isinstance(task, Regression) else task.outputs,
        "awkward": label_table.awkward(task),
        "needsGroups": bool(groups) and not all(each.item.own_group for each in questions),
        "groupHint": f"{table.origin.get('group_column', 'a name')}, such as {groups[0]}"
        if groups
        else "",
        "fileName": result.saves,
        "header": table.header,
        "images": images,
        "otherRows": base64.b64encode(gzip.compress(others.getvalue().encode())).decode(),
    }
    about = [*result.headline().split("\n")[:2], *result.notes()]
    with replacing(Path(result.page)) as partial:
        pages.write(
            partial,
            "labelling",
            title=title,
            job=job,
            about=about,
            pictures=pictures,
            options=result.options,
        )


def _ask(dataset: Dataset, column: str | None) -> str:
    """The name of the user's column is all that tells a colleague what is meant, as in grams."""
    task, meant = dataset.task, f" ({column})" if column else ""
    if isinstance(task, Regression):
        known = sorted((item.label for item in dataset.splits["train"]), key=float)
        low, high = task.shown(known[0]), task.shown(known[-1])
        return f"Type its number{meant}. Others run from {low} to {high}."
    if isinstance(task, Multilabel):
        return "Choose all the labels that apply, and then press Enter."
    if isinstance(task, Ordinal):
        return f"Choose its grade{meant}. The lowest is first."
    return f"Choose its class{meant}."


def _picture(path: Path, most_bytes: int) -> str:
    """As large as fits in so many bytes."""
    side = min(_LARGEST_SIDE, math.isqrt(_PIXELS_PER_BYTE * most_bytes))
    image = decode(path, side)
    # By area, so that a long strip keeps as much detail as a square.
    scale = min(1, side / math.sqrt(image.width * image.height), _JPEG_LIMIT / max(image.size))
    while True:
        size = math.ceil(scale * image.width), math.ceil(scale * image.height)
        stream = io.BytesIO()
        image.resize(size).save(stream, "JPEG", quality=85, optimize=True, comment=b"")
        if stream.tell() <= most_bytes:
            return f"data:image/jpeg;base64,{base64.b64encode(stream.getvalue()).decode()}"
        scale *= 0.85
