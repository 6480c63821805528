"""The columns of a Parquet file, with embedded images unpacked and class numbers named."""

import glob
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from transferlab.data import cache, cached_rows, files
from transferlab.data.reading import limits
from transferlab.data.reading.tree import Tree
from transferlab.host.paths import digest
from transferlab.runtime.errors import InputError, first_line
from transferlab.text.console import abbreviate

_SHARD = re.compile(r"(.*?)(\d+)-of-(\d+)[^/]*\.parquet", re.IGNORECASE)
_BATCH_BYTES = 200_000_000
_LONGEST_VECTOR = 100  # Longer lists of floats are embeddings, and no labels.


def check_shards(tree: Tree, names: list[str]) -> None:
    """A download that was cut short would train on a part of the set, perhaps without a class."""
    shards = [match for name in names if (match := _SHARD.fullmatch(name))]
    for prefix, total in sorted({(each[1], each[3]) for each in shards}):
        own = sorted(
            f.name for f in tree.folder.glob(f"{glob.escape(prefix)}*-of-{total}*.parquet")
        )
        if len(own) < int(total) and not tree.options.include:
            raise InputError(
                f"Shards are missing: of the {int(total)} that their names count, there are only "
                f"{abbreviate(own)}. Add the rest, or go on without them by --include '*'."
            )


def read(tree: Tree, name: str) -> dict[str, list[Any]]:
    import pyarrow.parquet

    file = tree.path(name)
    metadata = pyarrow.parquet.read_metadata(file)
    files.check_count(metadata.num_rows, Path(name))
    schema = metadata.schema.to_arrow_schema()
    pictures = _picture_columns(file, metadata)
    chunks = _chunks(metadata, [column for column in schema.names if column not in pictures])
    columns: dict[str, list[Any]] = {column: [] for column in chunks}
    limits.check_cells(name, sum(chunk.num_values for each in chunks.values() for chunk in each))
    for batch in _batches(file, list(columns), limits.MOST_TEXT):
        for column, cells in batch.to_pydict().items():
            columns[column] += cells
    for column in pictures:
        folder = _unpacked(file, column)
        columns[column] = [f"{name}/{column}/{row + 1}" for row in range(metadata.num_rows)]
        tree.embedded |= {n: folder / n.rpartition("/")[2] for n in columns[column]}
    info = json.loads((metadata.metadata or {}).get(b"huggingface", "{}")).get("info", {})
    for column, feature in info.get("features", {}).items():
        if column in columns and (classes := _class_names(feature)):
            columns[column] = [_named(cell, classes) for cell in columns[column]]
    return columns


def images_in(file: Path) -> dict[str, Path]:
    """The images that a file embeds, each named by its column and its row from 1."""
    import pyarrow.parquet

    try:
        metadata = pyarrow.parquet.read_metadata(file)
        files.check_count(metadata.num_rows, file)
        if len(columns := _picture_columns(file, metadata)) != 1:
            raise InputError(
                f"{file} has {len(columns)} columns of embedded images, and one is needed. "
                "In Python, read it with pandas and give the column of images or of paths."
            )
        folder = _unpacked(file, columns[0])
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {file}: {first_line(error)}") from error
    return {f"{columns[0]}/{row}": folder / str(row) for row in range(1, metadata.num_rows + 1)}


def _picture_columns(file: Path, metadata: Any) -> list[str]:
    schema = metadata.schema.to_arrow_schema()
    return [f.name for f in schema if _may_be_images(f.type) and _has_bytes(file, f.name)]


def _class_names(feature: Any) -> dict[int, str | None]:
    """Hugging Face stores class numbers, -1 for none, and keeps their names in the schema."""
    if isinstance(feature, list):
        return _class_names(feature[0])
    if "feature" in feature:
        return _class_names(feature["feature"])
    if not isinstance(names := feature.get("names"), list):
        return {}
    sharers = Counter(names)  # ImageNet has two classes called crane.
    distinct = {n: name if sharers[name] == 1 else f"{name} ({n})" for n, name in enumerate(names)}
    return {-1: None, **distinct}


def _named(cell: Any, classes: dict[int, str | None]) -> Any:
    return [_named(c, classes) for c in cell] if isinstance(cell, list) else classes.get(cell, cell)


def _chunks(metadata: Any, columns: list[str]) -> dict[str, list[Any]]:
    """The stored parts of each of these columns, but for columns of embeddings."""
    stored = defaultdict(list)
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            stored[chunk.path_in_schema].append(chunk)
    found = {}
    for column in columns:
        own = [e for path in stored if f"{path}.".startswith(f"{column}.") for e in stored[path]]
        floats = sum(each.num_values for each in own if each.physical_type in ("FLOAT", "DOUBLE"))
        if floats <= _LONGEST_VECTOR * metadata.num_rows:
            found[column] = own
    return found


def _batches(file: Path, columns: list[str], most_bytes: int) -> Iterator[Any]:
    """These columns, a few rows at a time, until they have grown past the limit."""
    import pyarrow.parquet

    metadata = pyarrow.parquet.read_metadata(file)
    chunks = [each for own in _chunks(metadata, columns).values() for each in own]
    limits.check_bytes(file.name, sum(each.total_uncompressed_size for each in chunks), most_bytes)
    # A value that repeats is stored once, so a batch may be its rows times what is stored.
    texts = [each for each in chunks if "BYTE_ARRAY" in each.physical_type]
    sizes = sorted((each.total_uncompressed_size, each.path_in_schema) for each in texts)
    stored = sum({path: largest for largest, path in sizes}.values())
    rows = max(1, min(1024, int(_BATCH_BYTES / (stored + 1))))
    # A list can repeat a value within one row, so lists are measured before they are expanded.
    lists = [
        e.path_in_schema for e in texts if ".list." in e.path_in_schema and e.has_dictionary_page
    ]
    size = 0
    with pyarrow.parquet.ParquetFile(file, read_dictionary=lists or None) as parquet:
        for batch in parquet.iter_batches(rows, columns=columns, use_threads=False):
            size += sum(map(_expanded_size, batch.columns))
            limits.check_bytes(file.name, size, most_bytes)
            yield batch


def _expanded_size(array: Any) -> int:
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_struct(array.type):
        return sum(map(_expanded_size, array.flatten()))
    if pa.types.is_nested(array.type) and not pa.types.is_map(array.type):
        return _expanded_size(array.flatten())
    if pa.types.is_dictionary(array.type) and not pa.types.is_primitive(array.type.value_type):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    return array.nbytes


def _may_be_images(kind: Any) -> bool:
    import pyarrow as pa

    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return "binary" in str(kind) and not pa.types.is_nested(kind)


def _images(file: Path, column: str) -> Iterator[bytes | None]:
    for batch in _batches(file, [column], limits.most_unpacked(file)):
        for cell in batch.column(0).to_pylist():
            yield cell["bytes"] if isinstance(cell, dict) else cell


def _has_bytes(file: Path, column: str) -> bool:
    """Hugging Face's column of images may hold only their paths."""
    return any(_images(file, column))


def _unpacked(file: Path, column: str) -> Path:
    """A folder with the image in each row of this column, named by the row's number from 1."""

    def fill(folder: Path) -> None:
        for number, content in enumerate(_images(file, column), 1):
            (folder / str(number)).write_bytes(content or b"")

    return cache.ensure(f"embedded-{digest(cached_rows.file_hash(file), column)}", fill)
