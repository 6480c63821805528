"""From tables and their folders to one label, split and group for each image."""

from collections import defaultdict
from dataclasses import replace

from transferlab.data.reading import columns, folders, lists, names, sources
from transferlab.data.reading.lists import Listed
from transferlab.data.reading.sources import Source
from transferlab.data.reading.tree import Entry, Tree
from transferlab.runtime.errors import InputError
from transferlab.text import shell
from transferlab.text.console import abbreviate


def with_labels(tree: Tree, found: list[Source], by_folder: dict[str, str]) -> list[Source]:
    """The tables that give the labels. `by_folder` has those that sound class folders give.

    In `found`, the others lose their labels, and may still give splits or groups.
    """
    for source in [s for s in found if not s.table.has_header and not s.table.is_of_a_split]:
        _doubt_a_bare_list(tree, source, found, by_folder)
    certain = [s for s in found if s.labels.certain]
    for source in [s for s in certain if sources.is_placeholder(s, certain)]:
        tree.pass_over(source.table.name, "its test images have no true labels")
        found.remove(source)
        certain.remove(source)
    classes = {row.label for source in certain for row in source.rows}
    labelled = {image for source in certain for image in source.images}
    doubtful = [s for s in found if not s.labels.certain and (s.labels.columns or s.labels.rivals)]
    doubtful.sort(key=lambda s: (s.named_split not in (None, "train"), -len(s.table.rows)))
    chosen = list(certain)
    for source in doubtful:
        covered = bool(labelled and labelled & source.without_labels().images)
        alike = any(
            source.table.keys == other.table.keys for other in chosen if other not in certain
        )
        if not covered and _adds_labels(tree, source, by_folder, classes, alike):
            chosen.append(source)
            classes |= {row.label for row in source.rows}
        else:
            if covered:
                other = abbreviate(
                    source.labels.rivals or [columns.title(source.table, source.labels.columns)]
                )
                tree.notes.append(f"{source.table.title} may hold other labels, in column {other}.")
            found[found.index(source)] = source.without_labels()
    return chosen


def _doubt_a_bare_list(
    tree: Tree, source: Source, found: list[Source], by_folder: dict[str, str]
) -> None:
    """With no header and no split in its name, nothing says that a list's columns are labels."""
    table = source.table
    if tree.options.label_column and source.labels.certain:
        return
    if names.says_splits(table.name) and source.split_column is None and len(table.header) == 2:
        raise InputError(
            f"{table.name} seems to give splits, but not as train, val and test. Write those "
            f"words in it. If it gives labels, add --label-column {2 - table.path}."
        )
    if 2 * len(table.rows) < len(by_folder) and source.split_column is None:
        tree.pass_over(table.name, "it lists few of the images in the class folders")
        found.remove(source)
    elif by_folder:
        source.labels = replace(source.labels, certain=False)


def _adds_labels(
    tree: Tree, source: Source, by_folder: dict[str, str], classes: set[str], alike: bool
) -> bool:
    """Whether to trust a table whose label column has no usual name."""
    table, labels = source.table, source.labels
    if alike:
        return any(row.label for row in source.rows)
    if classes and source.named_split in ("val", "test"):
        return bool(labels.columns) and {row.label for row in source.rows} <= classes
    rows = [row for row in source.without_labels().rows if row.image in by_folder]
    options = labels.rivals or [columns.title(table, labels.columns)]
    if rows:
        known = [by_folder[row.image] for row in rows]
        others = [c for c in range(len(table.header)) if c != table.path]
        cells = [[table.rows[row.number][c] for row in rows] for c in others]
        if len(labels.columns) > 1:
            cells.append([str([table.rows[row.number][c] for c in labels.columns]) for row in rows])
        agrees = len(set(known)) > 1 and any(columns.one_to_one(known, each) for each in cells)
        # A table inside one class folder describes that class's images.
        inside = len(set(known)) == 1 and known[0] in table.name.split("/")
        if agrees or inside:
            return False
        raise InputError(
            f"The labels could be the folders ({abbreviate(sorted(set(known)))}) or a column of "
            f"{table.title}. For a column, give --label-column with one of "
            f"{abbreviate(options, 12)}. For the folders, give {tree.excluding([table.name])}."
        )
    if labels.rivals:
        raise InputError(
            f"Several columns of {table.title} could be the labels. "
            f"Give --label-column with one of {abbreviate(options, 12)}."
        )
    return True


def entries(tree: Tree, labelled: list[Source], sides: list[Source]) -> list[Entry]:
    """Of the images that the tables label, and of those that side tables list in class folders."""
    rows = [row for source in labelled for row in source.rows]
    listed = {row.image for row in rows}
    bare = [r for side in sides for r in side.rows if r.split and r.image not in listed]
    blank = [row for row in rows if not row.label and row.table.has_header]
    lists.complete(tree, rows + bare)
    for row in blank:  # An empty cell is a mistake, even in a class folder.
        row.label = ""
    rows += [row for row in bare if row.label or not labelled]
    has_labels = {row.split for row in rows if row.label}
    if not has_labels and not labelled:
        return []
    for row in rows:
        if (
            not row.label
            and row.split != names.UNLABELLED
            and (row.split != "test" or "test" in has_labels)
        ):
            raise InputError(
                f"{row.place} has no label: {row.written[:80]!r}. Fill it in or remove it."
            )
    rows = [row for row in rows if row.label and row.split != names.UNLABELLED]
    _check_single_labels(tree, rows)
    for source in labelled[:1]:
        _note_columns(tree, source)
    by_column = any(source.split_column is not None for source in labelled)
    if not by_column and not any(row.split in ("val", "test") for row in rows):
        splits = folders.given_splits([row.image for row in rows], [row.label for row in rows])
        return [Entry(r.image, r.label, s, r.group) for r, s in zip(rows, splits, strict=True)]
    return [Entry(row.image, row.label, row.split or "train", row.group) for row in rows]


def _check_single_labels(tree: Tree, rows: list[Listed]) -> None:
    if joined := columns.joined_label({row.label for row in rows}):
        place = next(row.place for row in rows if row.label == joined)
        if not tree.options.label_column:
            raise InputError(
                f"{place}: {joined!r} looks like several labels, but an image can have only one "
                "class. Give each image one label. To train on each combination as a class of "
                "its own, name the column with --label-column."
            )
        tree.notes.append(f"{joined!r} is one class, though it may be several labels.")


def _note_columns(tree: Tree, source: Source) -> None:
    table, labels = source.table, source.labels
    if not labels.certain or labels.rivals:
        others = f" Others that --label-column could name: {abbreviate(labels.rivals)}."
        tree.notes.append(
            f"The labels are from column {columns.title(table, labels.columns)[:200]} of "
            f"{table.title}.{others if labels.rivals else ''}"
        )
    if columns.group_column(table, tree.options) is None and not tree.options.group_pattern:
        tree.notes += [
            f"The column {title} of {table.title} is not used. To keep the images that share a "
            f"value in one split, give --group-column {shell.quote(title)}."
            for title in columns.maybe_groups(table)
        ]


def overlaid(tree: Tree, found: list[Entry], sides: list[Source]) -> list[Entry]:
    """With the splits and groups of tables that have no labels."""
    known = {entry.name for entry in found}
    splits: dict[str, list[str | None]] = defaultdict(list)
    groups = {}
    for side in sides:
        rows = [row for row in side.rows if row.image in known]
        if not rows:
            tree.pass_over(side.table.name, "the images that it lists have no labels")
        for row in rows:
            if row.split and row.split not in (*splits[row.image], names.UNLABELLED):
                splits[row.image].append(row.split)
            if row.group:
                groups[row.image] = row.group
    given = {split for each in splits.values() for split in each}
    if not given - {"train"}:
        splits.clear()
    # Lists of the held-out images alone leave the rest for training.
    rest = None if not splits or "train" in given else "train"
    placed = []
    for entry in found:
        own = [entry.split] if entry.split in ("val", "test") else splits.get(entry.name)
        own = own or [entry.split or rest]
        if own != [None] or not splits:
            group = entry.group or groups.get(entry.name, "")
            placed += [entry._replace(split=split, group=group) for split in own]
    return placed
