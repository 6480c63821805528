"""From the chosen tables, and the folders that their images lie in, to the entries of a set."""

from collections import defaultdict

from transferlab.data.hints import Hint
from transferlab.data.reading import columns, folders, list_labels, names
from transferlab.data.reading.manifests import Manifest, Row
from transferlab.data.reading.tree import Entry, Tree, has_held_out
from transferlab.runtime.errors import InputError
from transferlab.text import shell
from transferlab.text.console import abbreviate

_MANY_GROUPS = 10


def read(
    tree: Tree, labelled: list[Manifest], sides: list[Manifest], by_folder: list[Entry]
) -> list[Entry]:
    """Of the images that the tables label, and of those that side tables list in class folders."""
    rows = _labelled_rows(tree, labelled, sides)
    if labelled:
        tree.label_columns = [labelled[0].table.header[c] for c in labelled[0].choices[0]]
        _note_columns(tree, labelled[0])
    has_split_column = any(each.split_column is not None for each in labelled)
    entries = [Entry(row.image, row.label, row.split or "train", row.group) for row in rows]
    if not has_split_column and not has_held_out(entries):
        entries = folders.split_by_folders(tree, entries)
    return _with_split_folders(entries, by_folder)


def as_a_whole(entries: list[Entry], labelled: list[Manifest]) -> list[Entry]:
    """A lone manifest is the whole set, even if it is called test.csv."""
    by_name = all(each.split_column is None and each.table.has_header for each in labelled)
    if labelled and by_name and len({entry.split for entry in entries}) == 1:
        return [Entry(entry.name, entry.label, None, entry.group) for entry in entries]
    return entries


def _labelled_rows(tree: Tree, labelled: list[Manifest], sides: list[Manifest]) -> list[Row]:
    rows = [row for each in labelled for row in each.rows]
    listed = {row.image for row in rows}
    bare = [row for side in sides for row in side.rows if row.split and row.image not in listed]
    blank = [row for row in rows if not row.label and row.table.has_header]
    list_labels.complete(tree, rows + bare)
    for row in blank:  # An empty cell is a mistake, even in a class folder.
        row.label = ""
    rows += [row for row in bare if row.label or not labelled]
    labelled_splits = {row.split for row in rows if row.label not in ("", "[]")}
    if not labelled_splits and not labelled:
        return []
    if "test" not in labelled_splits:
        rows = [row for row in rows if row.split != "test"]
    rows = [row for row in rows if row.split != names.UNLABELLED]
    if rows and not any(row.label for row in rows):
        raise InputError(f"{rows[0].place} has no label, nor has any other. Fill them in.")
    firsts = {row.label: row for row in reversed(rows)}
    tree.places = {label: row.place for label, row in firsts.items()}
    return rows


def _note_columns(tree: Tree, manifest: Manifest) -> None:
    table, (chosen, *others) = manifest.table, manifest.choice_titles
    source = f"The labels are from column {chosen[:200]} of {table.title}."
    if others:
        could = f"Others that --label-column could name: {abbreviate(others)}."
        tree.notes.append(Hint(f"{source} {could}"))
    elif not manifest.certain:
        tree.notes.append(source)
    if columns.group_column(table, tree.options) is not None or tree.options.group_pattern:
        return
    for column, title in enumerate(table.header):
        may_group = bool(columns.MAYBE_GROUPS.fullmatch(table.keys[column]))
        size = len(set(cells := table.column(column)))
        if tree.options.kind == "regression" and column not in manifest.choices[0]:
            # Many things with one number each, such as portions, are the pictures' subjects.
            pairs = set(zip(cells, table.column(manifest.choices[0][0]), strict=True))
            may_group = may_group or _MANY_GROUPS <= size == len(pairs)
        if may_group and size < len(table.rows):
            tree.notes.append(
                f"The column {title} of {table.title} is not used. To keep the images that share "
                f"a value in one split, give --group-column {shell.quote(title)}."
            )


def _with_split_folders(entries: list[Entry], by_folder: list[Entry]) -> list[Entry]:
    """Class folders give the splits that no table covers, as where only val/ has a table."""
    own = {entry.name: entry.split for entry in by_folder}
    covered = {None, *(e.split for e in entries), *(own.get(e.name) for e in entries)}
    more = [entry for entry in by_folder if entry.split not in covered]
    shared_classes = {entry.label for entry in more} & {entry.label for entry in entries}
    if not shared_classes and not any(entry.split == "train" for entry in more):
        return entries
    placed = []
    for entry in entries:
        split = entry.split or own.get(entry.name) or names.first_split(entry.name.split("/")[:-1])
        placed.append(entry._replace(split=split or "train"))
    return placed + more


def with_side_tables(entries: list[Entry], sides: list[Manifest]) -> list[Entry]:
    """With the splits and groups of tables that have no labels."""
    if not sides:
        return entries
    known = {entry.name for entry in entries}
    splits: dict[str, list[str]] = defaultdict(list)
    groups = {}
    for side in sides:
        if known.isdisjoint(side.images):
            side.set_aside("the images that it lists have no labels")
        for row in side.rows:
            if row.image not in known:
                continue
            if row.split and row.split != names.UNLABELLED and row.split not in splits[row.image]:
                splits[row.image].append(row.split)
            if row.group:
                groups[row.image] = row.group
    given = {split for each in splits.values() for split in each}
    placed = []
    for entry in entries:
        entry = entry._replace(group=entry.group or groups.get(entry.name, ""))
        if entry.split in names.HELD_OUT or not given & names.HELD_OUT:
            placed.append(entry)
        elif splits[entry.name]:
            placed += [entry._replace(split=split) for split in splits[entry.name]]
        elif entry.split or "train" not in given:  # Held-out lists alone leave the rest to train.
            placed.append(entry._replace(split=entry.split or "train"))
    return placed
