"""The CSV that `review` and `select` write for a person to fill in."""

from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

from transferlab.data.dataset import Dataset, Item
from transferlab.data.files import as_text
from transferlab.data.options import DataOptions
from transferlab.host.paths import results_folder, user_path
from transferlab.reports import tables


def new_files(save_dir: Path | None, usual: str, data: DataOptions) -> tuple[Path, Path]:
    """Names for the page and the manifest. An earlier manifest may hold work, so it stays."""
    folder = results_folder(save_dir or user_path(usual), data.data_root)
    endings = (f"-{number}" if number > 1 else "" for number in count(1))
    pairs = ((folder / f"report{end}.html", folder / f"labels{end}.csv") for end in endings)
    return next(pair for pair in pairs if not any(file.exists() for file in pair))


def write(
    file: Path,
    dataset: Dataset,
    first: Iterable[tuple[Item, Sequence[object]]],
    columns: Sequence[str],
) -> None:
    """The whole data set, below the rows to work on, which have further columns."""
    notes = dict(first)
    everything = [item for items in dataset.splits.values() for item in items]
    items = [*notes, *(item for item in everything if item not in notes)]
    # Written down, the splits stay as they are when labels change.
    fields = {"split": "split"} if len(dataset.splits) > 1 else {}
    if any(item.own_group for item in items):
        fields["group"] = "own_group"
    rows = [
        [as_text(str(item.path)), item.label, *notes.get(item, [""] * len(columns))]
        + [getattr(item, name) for name in fields.values()]
        for item in items
    ]
    # Excel reads UTF-8 only after a byte order mark, which other programs would rather not have.
    plain = all(str(cell).isascii() for row in rows for cell in row)
    tables.write(
        file, ["path", "label", *columns, *fields], rows, "utf-8" if plain else "utf-8-sig"
    )
