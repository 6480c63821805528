"""Which of a folder's tables give the labels, which add splits or groups, and which are neither."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from transferlab.data.reading import columns, grids, names, tables
from transferlab.data.reading.columns import Labels
from transferlab.data.reading.lists import Listed
from transferlab.data.reading.locate import Locator
from transferlab.data.reading.tables import Table
from transferlab.data.reading.tree import Tree
from transferlab.runtime.errors import InputError
from transferlab.text.console import abbreviate

# A folder with more text files than this holds one for each image.
_MOST_TABLES = 40
_NO_LABEL = {"", "-1", "?", "unknown", "none", "nan", "null"}


@dataclass(eq=False)
class Source:
    """A table, and what it says of each image."""

    locator: Locator
    table: Table
    labels: Labels

    @property
    def named_split(self) -> str | None:
        return self.table.split

    def without_labels(self) -> "Source":
        return Source(self.locator, self.table, Labels())

    @cached_property
    def split_column(self) -> int | None:
        return columns.split_column(self.table, self.locator.tree.options)

    @cached_property
    def rows(self) -> list[Listed]:
        table, tree, size = self.table, self.locator.tree, len(self.table.rows)
        labels = columns.labels(table, self.labels.columns) if self.labels.columns else [""] * size
        splits = [self.named_split] * size
        if self.split_column is not None:
            splits = [*columns.splits(table, self.split_column)]
        group = columns.group_column(table, tree.options)
        groups = [""] * size if group is None else table.column(group)
        if "" in (written := table.column(table.path)):
            raise InputError(
                f"{table.place(written.index(''))} has no path. Fill it in or remove it."
            )
        images = self.locator.locate(table.name, written, splits)
        found = enumerate(zip(images, labels, splits, groups, strict=True))
        return [Listed(table, number, *row) for number, row in found if tree.wants(row[0])]

    @cached_property
    def images(self) -> set[str]:
        return {row.image for row in self.rows}


def find(locator: Locator) -> list[Table]:
    """The tables that name images, less those that hold a model's answers."""
    tree = locator.tree
    files = [name for name in tree.others if name.lower().endswith(grids.SUFFIXES)]
    crowds = Counter(names.folder_of(name) for name in files if grids.is_text(name))
    stems = set(map(names.stem, tree.images)) if files else set()
    found = []
    for name in files:
        if grids.is_text(name):
            crowded = crowds[names.folder_of(name)] > _MOST_TABLES and not names.split_in(
                names.stem(name)
            )
            if name.lower().endswith(grids.LISTS) and (crowded or names.stem(name) in stems):
                continue
        if re.match("readme|licen[cs]e|changelog|requirements", names.stem(name), re.I):
            continue
        if re.search("submi(t|ssion)", names.stem(name), re.I):
            tree.pass_over(name, "it is a submission, whose labels are not true")
            continue
        for table in tables.read(locator, name):
            if "confidence" in table.keys or "predictions" in names.words(names.stem(name)):
                tree.pass_over(name, "it holds a model's answers")
            else:
                found.append(table)
    return _without_repeats(tree, found)


def _without_repeats(tree: Tree, found: list[Table]) -> list[Table]:
    """Beside train.txt, neither trainval.txt nor train_small.txt is the training split."""
    plain = {
        t.split for t in found if re.fullmatch(r"[a-z]+", names.stem(t.name), re.I) and _is_named(t)
    }
    kept = []
    for table in found:
        stem = names.stem(table.name)
        both = names.key(stem).startswith("trainval")
        longer = not table.has_header and not names.split_named(stem) and names.split_in(stem)
        if table.split in plain and (both or longer):
            tree.pass_over(table.name, f"another list is named for the {table.split} split")
        else:
            kept.append(table)
    return kept


def _is_named(table: Table) -> bool:
    stem = names.stem(table.name)
    return bool(names.split_named(stem)) and not names.key(stem).startswith("trainval")


def interpret(locator: Locator, found: list[Table], classes: Collection[str]) -> list[Source]:
    """Tables of one header are read alike. `classes` are those of the training folders."""
    options = locator.tree.options
    for role in ("path", "label", "split", "group"):
        wanted = getattr(options, f"{role}_column")
        if (
            found
            and wanted
            and wanted != "none"
            and not any(t.find(wanted) is not None for t in found)
        ):
            for part in wanted.split(",") if role == "label" else [wanted]:
                max(found, key=lambda table: len(table.header)).named(role, part)
    alike = defaultdict(list)
    for table in sorted(found, key=lambda table: table.split not in (None, "train")):
        alike[table.keys, table.path].append(table)
    chosen: dict[Table, Labels] = {}
    for same in alike.values():
        labels = (
            Labels() if options.label_pattern else columns.choose_labels(same, options, classes)
        )
        chosen |= dict.fromkeys(same, labels)
    return [Source(locator, table, chosen[table]) for table in found]


def is_placeholder(source: Source, others: list[Source]) -> bool:
    """Whether a table of test images has one label for all of them, for want of the true ones."""
    labels = {row.label for row in source.rows}
    if len(labels) != 1 or not source.rows:
        return False
    (label,) = labels
    folders = {part for image in source.images for part in image.split("/")[:-1]}
    if label in folders or not (
        {source.named_split, *map(names.split_in, folders)} & {"test", names.UNLABELLED}
    ):
        return False
    known = any(row.label == label for other in others if other is not source for row in other.rows)
    return not source.named_split or (label.lower() in _NO_LABEL and not known) or not label


def select(tree: Tree, labelled: list[Source]) -> list[Source]:
    """Of the tables with labels, those that make up the set between them."""
    by_split: dict[str | None, list[Source]] = defaultdict(list)
    for source in labelled:
        by_split[None if source.split_column is not None else source.named_split].append(source)
    by_split = {split: _parts(tree, sources, split) for split, sources in by_split.items()}
    general = by_split.pop(None, [])
    named = [source for sources in by_split.values() for source in sources]
    labels = {row.image: row.label for source in named for row in source.rows}
    for source in general:
        shared = [row for row in source.rows if row.image in labels]
        if shared and not columns.one_to_one(
            [r.label for r in shared], [labels[r.image] for r in shared]
        ):
            raise _several(tree, [*named, source], "give different labels")
        if "train" in by_split and (shared or len(by_split) > 1 or not _has_held_out(source)):
            if any(row.split for row in shared) and len(by_split) == 1:
                return general  # The table with a split column says more than train.csv alone.
            tree.pass_over(source.table.name, "other tables are named for the splits")
        else:
            source.rows[:] = [row for row in source.rows if row.image not in labels]
            named.append(source)
    return named


def _has_held_out(source: Source) -> bool:
    folders = {part for image in source.images for part in image.split("/")[:-1]}
    return bool(
        {*map(names.split_named, folders), *(r.split for r in source.rows)} & {"val", "test"}
    )


def _parts(tree: Tree, sources: list[Source], split: str | None) -> list[Source]:
    """Several tables for one split must be shards of one table, or the same table twice."""
    kept: list[Source] = []
    for source in sources:
        same = (k for k in kept if k.images == source.images and _facts(k) == _facts(source))
        if twin := next(same, None):
            tree.pass_over(source.table.name, f"it says the same as {twin.table.title}")
        else:
            kept.append(source)
    shards = {re.sub(r"\d+-of-\d+.*|^\d+$", "", names.stem(s.table.name)) for s in kept}
    overlap = sum(len(s.images) for s in kept) > len(set().union(*(s.images for s in kept)))
    own_folders = all(
        image.startswith(f"{names.folder_of(s.table.name)}/") for s in kept for image in s.images
    ) and len({names.folder_of(s.table.name) for s in kept}) == len(kept)
    one_name = (
        len(shards) == 1
        and len({(names.folder_of(s.table.name), s.table.sheet) for s in kept}) == 1
    )
    if len(kept) > 1 and (overlap or not (one_name or own_folders)):
        raise _several(
            tree, kept, f"are all the {split} split" if split else "could each be the labels"
        )
    return kept


def _facts(source: Source) -> set[tuple[object, ...]]:
    return {(row.image, row.label, row.split, row.group) for row in source.rows}


def _several(tree: Tree, sources: list[Source], why: str) -> InputError:
    files = list(dict.fromkeys(source.table.name for source in sources))
    remedy = (
        f"Join them in one, or leave out the wrong ones, as with {tree.excluding(files[1:10])}."
        if files[1:]
        else "Keep one sheet, or name the sheets train, val and test."
    )
    return InputError(
        f"Several tables {why}: {abbreviate([s.table.title for s in sources])}. {remedy}"
    )


def sides(tree: Tree, sources: list[Source]) -> list[Source]:
    """Of the tables without labels, those that give splits or groups."""
    by_split = defaultdict(list)
    for source in sources:
        if any(row.split or row.group for row in source.rows):
            plain = source.split_column is None and len(source.table.header) == 1
            by_split[source.named_split if plain else source].append(source)
        else:
            tree.pass_over(source.table.name, "it gives no labels, splits or groups")
    return [
        each for found in by_split.values() for each in _parts(tree, found, found[0].named_split)
    ]
