"""Which of a folder's tables give the labels, which add splits or groups, and which are neither."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection

from transferlab.data.reading import columns, names, parquet_files, table_formats, tables
from transferlab.data.reading.image_paths import Locator
from transferlab.data.reading.manifests import Manifest, Row
from transferlab.data.reading.tables import Table
from transferlab.data.reading.tree import Tree
from transferlab.runtime.errors import InputError
from transferlab.text.console import abbreviate

# A folder with more text files than this holds one for each image.
_MOST_TABLES = 40
_NO_LABEL = {"-1", "?", "unknown", "none", "nan", "null"}


def find(locator: Locator) -> list[Table]:
    """The tables that name images, less those that hold a model's answers or repeat a split."""
    tree, found = locator.tree, []
    files = [name for name in tree.others if name.lower().endswith(table_formats.SUFFIXES)]
    crowds = Counter(names.folder_of(name) for name in files if table_formats.is_text(name))
    for name in files:
        stem = names.stem(name)
        crowded = crowds[names.folder_of(name)] > _MOST_TABLES and not names.split_in(stem)
        if name.lower().endswith(table_formats.LISTS) and (crowded or stem in tree.stems):
            continue
        if re.match("readme|licen[cs]e|changelog|requirements", stem, re.I):
            continue
        if re.search("submi(t|ssion)", stem, re.I):
            tree.unused[name] = "it is a submission, whose labels are not true"
            continue
        for table in tables.read(locator, name):
            if "confidence" in table.keys or "predictions" in names.words(stem):
                tree.unused[name] = "it holds a model's answers"
            else:
                found.append(table)
    parquet_files.check_shards(tree, [table.name for table in found])
    plain = {t.split for t in found if _is_plainly_named(t) and not _is_variant(t)}
    repeats = [table for table in found if table.split in plain and _is_variant(table)]
    for table in repeats:
        tree.unused.setdefault(table.name, f"another list is named for the {table.split} split")
    return [table for table in found if table not in repeats]


def _is_plainly_named(table: Table) -> bool:
    return names.stem(table.name).isalpha() and bool(names.split_named(names.stem(table.name)))


def _is_variant(table: Table) -> bool:
    """Beside train.txt, neither trainval.txt nor train_small.txt is the training split."""
    stem = names.stem(table.name)
    says_more = bool(names.split_in(stem)) and not names.split_named(stem)
    return names.key(stem).startswith("trainval") or (says_more and not table.has_header)


def manifests(locator: Locator, found: list[Table], classes: Collection[str]) -> list[Manifest]:
    """Tables of one header are read alike. `classes` are those of the training folders."""
    _check_column_options(locator.tree, found)
    alike = defaultdict(list)
    for table in sorted(found, key=lambda table: table.split not in (None, "train")):
        alike[table.keys, table.path].append(table)
    options = locator.tree.options
    choices = {key: columns.label_choices(same, options, classes) for key, same in alike.items()}
    return [Manifest(locator, table, *choices[table.keys, table.path]) for table in found]


def _check_column_options(tree: Tree, found: list[Table]) -> None:
    for role in ("path", "label", "split", "group"):
        wanted = getattr(tree.options, f"{role}_column")
        if wanted in (None, "none") or any(table.find(wanted) is not None for table in found):
            continue
        if not found:
            raise InputError(
                f"--{role}-column is given, but no table in {tree.shown} names its images. "
                "Name the column of images with --path-column, or leave the option out."
            )
        widest = max(found, key=lambda table: len(table.header))
        for part in wanted.split(",") if role == "label" else [wanted]:
            if widest.find(part) is None:
                raise InputError(
                    f"{widest.title} has no column '{part}', which --{role}-column names. "
                    f"It has {abbreviate(widest.header, 12)}."
                )


def by_labels(
    tree: Tree, found: list[Manifest], by_folder: dict[str, str]
) -> tuple[list[Manifest], list[Manifest]]:
    """The tables that are trusted for labels, and the rest. Class folders give `by_folder`."""
    found = [each for each in found if not _is_stray_list(tree, each, by_folder)]
    certain = [each for each in found if each.certain]
    placeholders = [each for each in certain if _is_placeholder(each, certain)]
    for each in placeholders:
        each.set_aside("its test images have no true labels")
    trusted = [each for each in certain if each not in placeholders]
    covered = {image for each in trusted for image in each.images}
    doubtful = [each for each in found if each.choices and not each.certain]
    doubtful.sort(key=lambda each: len(each.table.rows), reverse=True)
    # A table of classes goes before one of measurements beside it.
    last = [m for m in doubtful if columns.is_of_another_kind(m.table.column(m.choices[0][0]))]
    for each in sorted(doubtful, key=lambda m: (m in last, m.table.split not in (None, "train"))):
        if each in last:
            covered |= {image for other in trusted if other not in last for image in other.images}
        if covered & each.images:
            titles = abbreviate(each.choice_titles)
            tree.notes.append(f"{each.table.title} may hold other labels, in column {titles}.")
        elif _adds_labels(tree, each, trusted, by_folder):
            trusted.append(each)
    for each in trusted:
        for row, label in zip(each.rows, each.labels, strict=True):
            row.label = label
    settled = {*trusted, *placeholders}
    return trusted, [each for each in found if each not in settled]


def _is_stray_list(tree: Tree, manifest: Manifest, by_folder: dict[str, str]) -> bool:
    """With no header and no split in its name, nothing says that a list's columns are labels."""
    table = manifest.table
    if table.has_header or table.is_of_a_split or (tree.options.label_column and manifest.certain):
        return False
    if by_folder:
        manifest.certain = False
    if manifest.split_column is not None:
        return False
    if names.says_splits(table.name) and len(table.header) == 2:
        raise InputError(
            f"{table.name} seems to give splits, but not as train, val and test. Write those "
            f"words in it. If it gives labels, add --label-column {2 - table.path}."
        )
    if is_stray := 2 * len(table.rows) < len(by_folder):
        manifest.set_aside("it lists few of the images in the class folders")
    return is_stray


def _is_placeholder(manifest: Manifest, certain: list[Manifest]) -> bool:
    """Whether a table of test images has one label for all of them, for want of the true ones."""
    if len(manifest.classes) != 1:
        return False
    (label,) = manifest.classes
    folders = {part for image in manifest.images for part in image.split("/")[:-1]}
    splits = {manifest.table.split, *map(names.split_in, folders)}
    if label in folders or not splits & {"test", names.UNLABELLED}:
        return False
    is_a_class = any(label in other.classes for other in certain if other is not manifest)
    return not manifest.table.split or not label or (label.lower() in _NO_LABEL and not is_a_class)


def _adds_labels(
    tree: Tree, manifest: Manifest, trusted: list[Manifest], by_folder: dict[str, str]
) -> bool:
    """Whether to trust a table whose label column has no usual name."""
    table, is_clear = manifest.table, len(manifest.choices) == 1
    if any(table.keys == other.table.keys and not other.certain for other in trusted):
        return is_clear and any(manifest.classes)
    classes = {label for other in trusted for label in other.classes}
    if classes and table.split in names.HELD_OUT:
        return is_clear and manifest.classes <= classes
    choose = f"--label-column with one of {abbreviate(manifest.choice_titles, 12)}"
    rows = [row for row in manifest.rows if row.image in by_folder]
    if not rows and not is_clear:
        raise InputError(f"Several columns of {table.title} could be the labels. Give {choose}.")
    if not rows:
        return True
    folders = [by_folder[row.image] for row in rows]
    if len(set(folders)) == 1:  # A table inside one class folder describes that class's images.
        agrees = folders[0] in table.name.split("/")
    else:
        readings = [[column] for column in range(len(table.header)) if column != table.path]
        if is_clear:
            readings += manifest.choices  # They may be one-hot.
        agrees = any(columns.one_to_one(folders, _cells(rows, each)) for each in readings)
    if agrees:
        return False
    raise InputError(
        f"The labels could be the folders ({abbreviate(sorted(set(folders)))}) or a column of "
        f"{table.title}. For a column, give {choose}. "
        f"For the folders, give {tree.excluding([table.name])}."
    )


def _cells(rows: list[Row], choice: columns.Choice) -> list[str]:
    return ["\n".join(row.table.rows[row.number][column] for column in choice) for row in rows]


def label_tables(tree: Tree, trusted: list[Manifest]) -> list[Manifest]:
    """Of the tables with labels, those that make up the set between them."""
    by_split = defaultdict(list)
    for each in trusted:
        by_split[each.table.split if each.split_column is None else None].append(each)
    parts = {split: _shards(tree, found, split) for split, found in by_split.items()}
    general = parts.pop(None, [])
    chosen = [each for found in parts.values() for each in found]
    labels = {row.image: row.label for each in chosen for row in each.rows}
    for each in general:
        shared = [row for row in each.rows if row.image in labels]
        if not columns.one_to_one([r.label for r in shared], [labels[r.image] for r in shared]):
            raise _several(tree, [*chosen, each], "give different labels")
        only_train = parts.keys() == {"train"}
        if only_train and any(row.split for row in shared):
            return general  # The table with a split column says more than train.csv alone.
        if "train" not in parts or (only_train and not shared and _has_held_out(each)):
            each.rows = [row for row in each.rows if row.image not in labels]
            chosen.append(each)
        else:
            each.set_aside("other tables are named for the splits")
    return chosen


def _has_held_out(manifest: Manifest) -> bool:
    folders = {part for image in manifest.images for part in image.split("/")[:-1]}
    splits = {*map(names.split_named, folders), *(row.split for row in manifest.rows)}
    return bool(splits & names.HELD_OUT)


def side_tables(tree: Tree, rest: list[Manifest]) -> list[Manifest]:
    """Of the tables without labels, those that give splits or groups."""
    alike: dict[object, list[Manifest]] = defaultdict(list)
    for each in rest:
        if not any(row.split or row.group for row in each.rows):
            each.set_aside("it gives no labels, splits or groups")
        elif each.split_column is None and len(each.table.header) == 1:
            alike[each.table.split].append(each)
        else:
            alike[each].append(each)
    return [each for found in alike.values() for each in _shards(tree, found, found[0].table.split)]


def _shards(tree: Tree, found: list[Manifest], split: str | None) -> list[Manifest]:
    """Several tables for one split must be shards of one table, or the same table twice."""
    if len(found) == 1:
        return found
    distinct: dict[frozenset[object], Manifest] = {}
    for each in found:
        facts = frozenset((row.image, row.label, row.split, row.group) for row in each.rows)
        if (twin := distinct.setdefault(facts, each)) is not each:
            each.set_aside(f"it says the same as {twin.table.title}")
    kept = list(distinct.values())
    overlap = sum(len(m.images) for m in kept) > len({image for m in kept for image in m.images})
    folders = {each: names.folder_of(each.table.name) for each in kept}
    own_folders = len(set(folders.values())) == len(kept) and all(
        image.startswith(f"{folders[each]}/") for each in kept for image in each.images
    )
    unnumbered = {
        (folders[m], re.sub(r"\d+-of-\d+.*|^\d+$", "", names.stem(m.table.name)), m.table.sheet)
        for m in kept
    }
    if overlap or not (len(unnumbered) == 1 or own_folders):
        why = f"are all the {split} split" if split else "could each be the labels"
        raise _several(tree, kept, why)
    return kept


def _several(tree: Tree, found: list[Manifest], why: str) -> InputError:
    files = list(dict.fromkeys(each.table.name for each in found))
    remedy = (
        f"Join them in one, or leave out the wrong ones, as with {tree.excluding(files[1:10])}."
    )
    if len(files) == 1:
        remedy = "Keep one sheet, or name the sheets train, val and test."
    return InputError(
        f"Several tables {why}: {abbreviate([m.table.title for m in found])}. {remedy}"
    )
