"""Grades, numbers and several labels: how each is written, read, refused and reported."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import SHARED, needs_shared, picture

from transferlab import InputError, check
from transferlab.data import audit, scan
from transferlab.data.options import DataOptions
from transferlab.data.reading import kinds, layouts, numbers

SIZE = 30
SETS = [[], ["rust"], ["leaf miner"], ["leaf miner", "rust"], ["rust", "scab"], ["scab"]] * 5
NAMES = ["leaf miner", "rust", "scab"]
GRAMS = [round(20 + 7.31 * n, 2) for n in range(SIZE)]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("targets")
    for n in range(SIZE):
        picture(n, size=(24, 24)).save(folder / f"p{n}.png")
    return [str(folder / f"p{n}.png") for n in range(SIZE)]


@pytest.fixture
def table(images, tmp_path):
    def write(paths=images, **columns):
        with (tmp_path / "l.csv").open("w", newline="", encoding="utf-8") as stream:
            rows = zip(paths, *columns.values(), strict=True)
            csv.writer(stream).writerows([["path", *columns], *rows])
        return tmp_path / "l.csv"

    return write


@pytest.fixture
def no_decoding(monkeypatch):
    monkeypatch.delattr(scan, "scan")


def read(root, known=(), **options):
    """The kind, and the labels in the table's order."""
    options = DataOptions(data_root=root, **options)
    listing = kinds.settle(layouts.discover(options.data_root, options, known), known)
    parse = {"multilabel": json.loads, "regression": float}.get(listing.kind, str)
    return listing.kind, [*map(parse, listing.labels)]


def ticks(yes=1, no=0):
    return {name: [yes if name in each else no for each in SETS] for name in NAMES}


@pytest.mark.parametrize(
    "marks",
    [(1, 0), (1.0, 0.0), ("TRUE", "FALSE"), ("x", ""), ("yes", "no"), (1, -1), ("1.0e+00", "0,00")],
)
def test_several_labels_in_columns(table, marks):
    assert read(table(**ticks(*marks))) == ("multilabel", SETS)


@pytest.mark.parametrize(
    "write",
    [json.dumps, repr, lambda s: str(np.array(s)), "|".join, ";".join, ", ".join, " ; ".join],
)
@pytest.mark.parametrize("options", [{}, {"label_column": "tags"}, {"task": "multilabel"}])
def test_several_labels_in_a_cell(table, write, options):
    assert read(table(tags=map(write, SETS)), **options) == ("multilabel", SETS)


def test_spaces_part_labels_only_when_asked_and_if_the_parts_are_labels(table):
    sets = [[name.replace(" ", "_") for name in each] for each in SETS]
    with pytest.raises(InputError, match=r"line 5: 'leaf_miner rust' .* --task multilabel"):
        read(table(label=map(" ".join, sets)))
    assert read(table(label=map(" ".join, sets)), task="multilabel")[1] == sets
    one_each = [["leaf rust"], ["leaf miner"], []] * 10
    assert read(table(label=map("".join, one_each)), task="multilabel")[1] == one_each


def test_several_rows_for_an_image_unless_they_may_be_slips_or_raters(table, images):
    rows = [(path, name) for path, each in zip(images, SETS, strict=True) for name in each or [""]]
    paths, labels = zip(*rows, strict=True)
    assert read(table(paths, label=labels)) == ("multilabel", SETS)
    slip = table([*images, images[0]], label=[*"ab" * 15, "b"])
    with pytest.raises(InputError, match=r"p0\.png is listed as both .* --task multilabel"):
        read(slip)
    with pytest.raises(InputError, match="is listed as both"):
        read(table(images * 3, label="ab" * 15 * 2 + "ba" * 15))


def test_a_column_of_lists_takes_typed_labels_and_no_blank(table):
    cells = [*map(json.dumps, SETS[:-2]), "rust;scab", "scab"]
    assert read(table(label=cells)) == ("multilabel", SETS)
    with pytest.raises(InputError, match=r"line 31 has no label.* write \[\]"):
        read(table(label=[*cells[:-1], ""]), task="multilabel")


def test_one_label_each_stays_a_class_however_it_is_written(table):
    labels = list("abc" * 10)
    one_hot = {name: [int(label == name) for label in labels] for name in "abc"}
    assert read(table(**one_hot)) == ("classification", labels)
    assert read(table(label=[json.dumps([each]) for each in labels])) == ("classification", labels)
    one_hot["a"][0] = 0
    with pytest.raises(InputError, match=r"line 2 has no label.* --task multilabel"):
        read(table(**one_hot))
    assert read(table(label=['["[1]"]', "b"] * 15))[1] == ["[1]", "b"] * 15
    latin = ["tench, Tinca tinca", "goldfish, Carassius"] * 15
    assert read(table(label=latin)) == ("classification", latin)
    combined = ["a;b", "a", "b"] * 10
    assert read(table(label=combined), task="classification") == ("classification", combined)


@pytest.mark.parametrize(("cell", "said"), [("", "a blank"), ("-1", "'-1'"), ("0.5", "'0.5'")])
def test_a_mark_that_is_neither_yes_nor_no_is_named(table, cell, said):
    columns = ticks()
    columns["rust"][7] = cell
    with pytest.raises(InputError, match=f"line 9 has {said} in the column rust"):
        read(table(**columns), label_column=",".join(NAMES))
    with pytest.raises(InputError, match=f"line 9 has {said} in the column rust"):
        read(table(**columns), task="multilabel")


def test_labels_from_python(images):
    import torch

    wanted = check(images, SETS)
    assert (wanted.task, wanted.classes) == ("multilabel", NAMES)
    for labels in (
        [*map(set, SETS)],
        [*map(np.array, SETS)],
        pd.Series(SETS),
        pd.DataFrame(ticks()),
    ):
        assert check(images, labels).digest == wanted.digest
    assert check(pd.DataFrame({"f": images, "tags": [*map(tuple, SETS)]})).digest == wanted.digest
    matrix = pd.DataFrame(ticks()).to_numpy()
    for labels in (matrix, matrix.tolist(), matrix > 0, torch.tensor(matrix).float()):
        found = check(images, labels)
        assert [*found.rows()[1].values()] == ["1", *[*wanted.rows()[1].values()][1:]]
    grams = check(images, GRAMS)
    for labels in (np.array(GRAMS)[:, None], torch.tensor(GRAMS), pd.DataFrame({"g": GRAMS})):
        assert check(images, labels).digest == grams.digest
    assert check(images, np.eye(3)[np.arange(SIZE) % 3]).task == "classification"
    assert check(images, [*torch.arange(SIZE) % 3]).classes == ["0", "1", "2"]
    graded = pd.Categorical(["low", "high"] * 15, ["low", "mid", "high"], ordered=True)
    assert check(images, graded, task="ordinal").classes == ["low", "high"]
    with pytest.raises(InputError, match="one number for each image"):
        check(images, matrix * 1.5)
    with pytest.raises(InputError, match=r"Row 4 \(counting from 0\) has no label"):
        check(images, [*GRAMS[:4], np.nan, *GRAMS[5:]])


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("12,5|3|1,250", [12.5, 3, 1.25]),
        ("12.5|1,250|1,250,000.5", [12.5, 1250, 1250000.5]),
        ("1.250|1.250,5|7,25", [1250, 1250.5, 7.25]),
        ("1.250|2.500", [1.25, 2.5]),
        ("1,2500|2,500", [1.25, 2.5]),
        ("0,125|1,250", [0.125, 1.25]),
        ("1 200,5|1\u202f300|1'400.5", [1200.5, 1300, 1400.5]),
        ("1,5E+03|2e-7|-1.5e3|1E+20", [1500, 2e-7, -1500, 1e20]),
        ("\u22122.5|+3|.5|-0|4.", [-2.5, 3, 0.5, 0, 4]),
        ("(41.5)|7.5-|\uff11\uff12\uff0e\uff15", [-41.5, -7.5, 12.5]),
        ("12.5 kg|3kg", [12.5, 3]),
        ("$1,200.50|-$3", [1200.5, -3]),
        ("12,5 %|7%", [12.5, 7]),
    ],
)
def test_numbers_as_people_write_them(cells, values):
    assert [*numbers.read(cells.split("|"), str).values()] == values


@pytest.mark.parametrize("cells", ["1,250|2,500", "980|1.250", "1,5|2.5|1.250"])
def test_a_mark_that_may_part_thousands_is_not_guessed(cells):
    with pytest.raises(InputError, match=r"'1[.,]250' could be 1\.25 or 1250"):
        numbers.read(cells.split("|"), str)


@pytest.mark.parametrize("form", ["{:.2f}", "{:.4E}", "{} g"])
@pytest.mark.parametrize("mark", ".,")
def test_measurements_are_read_without_an_option(table, form, mark):
    cells = [form.format(value).replace(".", mark) for value in GRAMS]
    assert read(table(grams=cells, width=range(SIZE))) == ("regression", GRAMS)


def test_numbers_that_may_be_classes_stay_classes_with_a_line(table):
    for cells in (["0", "1", "2"] * 10, ["0.0", "0.33", "1.0"] * 10):
        found = check(table(label=cells))
        assert (found.task, found.classes) == ("classification", cells[:3])
        assert sum("--task ordinal" in n and "--task regression" in n for n in found.notes) == 1
        assert read(table(label=cells), task="regression") == ("regression", [*map(float, cells)])


def test_a_column_that_fixes_the_number_is_offered_as_the_group(table):
    root = table(dish=[f"d{n}" for n in range(10)] * 3, cook="ab" * 15, grams=GRAMS[:10] * 3)
    notes = " ".join(check(root, task="regression").notes)
    assert "--group-column dish" in notes and "cook" not in notes


def test_a_lone_column_is_the_target_though_its_cells_never_repeat(table):
    assert read(table(count=[f"{g * 1e9:.4e}" for g in GRAMS]))[0] == "regression"
    assert read(table(height=GRAMS)) == ("regression", GRAMS)
    sets = [[name for bit, name in enumerate("abcde") if n >> bit & 1] for n in range(SIZE)]
    assert read(table(tags=map(json.dumps, sets))) == ("multilabel", sets)
    assert read(table(site="ab" * 15, tags=map(";".join, sets)), task="multilabel")[1] == sets


def test_a_table_of_classes_goes_before_one_of_measurements(images, tmp_path):
    names = [Path(shutil.copy(image, tmp_path)).name for image in images]
    pd.DataFrame({"path": names, "blur": GRAMS}).to_csv(tmp_path / "a.csv", index=False)
    pd.DataFrame({"path": names, "kind": [*"ab" * 15]}).to_csv(tmp_path / "b.csv", index=False)
    assert read(tmp_path) == ("classification", [*"ab" * 15])


def test_whole_measurements_never_become_classes(table, images):
    with pytest.raises(InputError, match=r"age holds 30 different numbers.* --task regression"):
        read(table(age=range(20, 50)), label_column="age")
    assert "--task regression" in check(images, range(SIZE)).problems[0]
    paths = [*images, *(f"gone{n}.png" for n in range(570))]
    with pytest.raises(InputError, match="grams holds 150 different numbers"):
        read(table(paths, grams=[*range(50, 500, 3)] * 4))
    assert read(table(paths, species=[*range(150)] * 4))[0] == "classification"


def test_a_measurement_beside_class_folders_does_not_replace_them(images, tmp_path):
    names = [f"{'ab'[n % 2]}/{n}.png" for n in range(SIZE)]
    for name, image in zip(names, images, strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(image, tmp_path / name)
    pd.DataFrame({"path": names, "blur": GRAMS}).to_csv(tmp_path / "l.csv", index=False)
    assert read(tmp_path)[0] == read(tmp_path / "l.csv")[0] == "classification"
    assert read(tmp_path, task="regression") == ("regression", GRAMS)


def test_numbers_in_file_names_keep_the_splits_of_their_folders(images, tmp_path):
    for n, image in enumerate(images):
        (folder := tmp_path / ("train", "val", "test")[n % 3]).mkdir(exist_ok=True)
        shutil.copy(image, folder / f"p{n}_{GRAMS[n]}g.png")
    found = check(tmp_path, label_pattern=r"_([\d.]+)g")
    assert (found.task, found.counts) == ("regression", {"train": 10, "val": 10, "test": 10})
    assert found.values["val"]["lowest"] == GRAMS[1]


@pytest.mark.parametrize("task", ["auto", "regression"])
@pytest.mark.parametrize("cell", ["", "n/a", "inf", "-Infinity", "NaN", "1e999", "<5", "3 kg"])
def test_what_is_no_number_is_refused_with_its_row(table, no_decoding, cell, task):
    with pytest.raises(InputError, match=r"l\.csv, line 9\b"):
        check(table(grams=[*GRAMS[:7], cell, *GRAMS[8:]]), task=task)


@pytest.mark.parametrize(
    ("columns", "options", "said"),
    [
        ({"grams": ["2,5"] * SIZE}, {}, "has the value 2.5"),
        ({"grams": ["2"] * SIZE}, {"task": "regression"}, "has the value 2,"),
        (ticks() | {"mould": [1, 1] + [0] * 28}, {}, "'mould' is on 2"),
        (ticks() | {"mould": [0] * SIZE}, {}, "'mould' is on 0"),
        (ticks() | {"leaf": [1] * SIZE}, {}, "Too few images lack the label 'leaf'"),
        ({"label": ["mild", "severe"] * 15}, {"task": "ordinal"}, "--grades"),
        ({"label": ["1a", "1b", "2"] * 10}, {"task": "ordinal"}, "--grades"),
        ({"label": [*"012" * 9, "1", "2", "mild"]}, {"task": "ordinal"}, "line 31: the grade"),
        ({"label": "abc" * 10}, {"grades": "a,b"}, "--grades lacks 'c'"),
        ({"label": "ab" * 15}, {"grades": "a,b,c"}, "No training image is of grade 'c'"),
        ({"label": "ab" * 15}, {"grades": "a,b,a"}, "each once"),
        ({"label": "ab" * 15}, {"grades": "a,b", "task": "regression"}, "--grades has no meaning"),
    ],
)
def test_labels_unfit_to_train_on_are_refused_first(table, no_decoding, columns, options, said):
    with pytest.raises(InputError, match=said):
        check(table(**columns), **options)


@pytest.mark.parametrize(
    "order", [["-1", "2", "10"], ["0,25", "0,5", "1"], ["stage 2", "stage 9", "stage 10"]]
)
def test_grades_rise_by_their_numbers_or_as_listed(table, order):
    assert check(table(label=order[::-1] * 10), task="ordinal").classes == order
    listed = check(table(label="abc" * 10), grades=["c", "a", "b"])
    assert (listed.task, listed.classes) == ("ordinal", ["c", "a", "b"])


@pytest.mark.parametrize(
    ("labels", "options", "said"),
    [
        (GRAMS, {}, "with a number each, from 20 to 232"),
        ([[name + ", 'é\"" for name in each] for each in SETS], {}, "with any of 3 labels"),
        ([["a, b"], ["a"], ["b"], [], []] * 6, {}, "with any of 3 labels"),
        (list("abc" * 10), {"grades": "c,b,a"}, "in 3 grades"),
    ],
)
def test_each_kind_has_its_page_and_reads_back(images, tmp_path, labels, options, said):
    found = check(images, labels, save_dir=tmp_path, **options)
    assert said in found.headline() and said in (tmp_path / "report.html").read_text("utf-8")
    again = check(tmp_path / "split.csv", **options)
    assert (again.task, again.classes, again.digest) == (found.task, found.classes, found.digest)
    assert check(images, labels, split_from=tmp_path, **options).digest == found.digest


def test_duplicates_conflict_only_if_their_numbers_are_far_apart(images, tmp_path):
    copies = [str(shutil.copy(image, tmp_path)) for image in images[:2]]
    found = check([*images, *copies], [*GRAMS, GRAMS[0] + 0.4, GRAMS[1] + 150])
    assert len(found.duplicates) == 2 and not found.problems
    assert [sorted(each) for each in found.conflicting] == [sorted([images[1], copies[1]])]


@pytest.mark.parametrize("labels", [GRAMS, [*map(json.dumps, SETS)]])
def test_a_group_on_both_sides_is_dropped_from_training(table, labels):
    splits = ["train"] * 18 + ["val", "test"] * 6
    root = table(label=labels, split=splits, group=[*range(SIZE - 1), 1])
    found = check(root)
    assert (len(found.dropped), found.problems) == (1, [])
    crossing = table(label=labels, split=splits, group=[n % 18 for n in range(SIZE)])
    assert "share a group with held-out ones" in check(crossing).problems[0]


@pytest.mark.parametrize(
    ("labels", "options", "new"),
    [
        (GRAMS, {}, ["3.125", "4.125"]),
        (SETS, {}, ["leaf miner", "rust"]),
        (list("ab" * 15), {"grades": "b,a"}, ["a", "b"]),
        (GRAMS[:10] * 3, {"task": "classification"}, ["27.31", "34.62"]),
    ],
)
def test_new_images_are_read_as_the_models_kind(table, images, labels, options, new):
    from transferlab.runs.fair_images import new_images
    from transferlab.runtime.model_config import ModelConfig
    from transferlab.runtime.view import View

    frame = pd.DataFrame({"path": images, "label": labels})
    task = audit.load(DataOptions(data_root=frame, **options)).task
    model = ModelConfig("resnet18", task, View(32, 32), (0,), (1,))
    data = DataOptions(data_root=table(images[:2], label=new))
    found = new_images(data, [model], None).items
    assert sorted(task.shown(item.label) for item in found) == new
    other = "multilabel" if task.name == "regression" else "regression"
    with pytest.raises(InputError, match=f"is for {task.name}, so leave out --task {other}"):
        new_images(data.read_as(other), [model], None)


@needs_shared
def test_the_columns_of_coffee():
    root, diseases = SHARED / "coffee", "miner,rust,phoma,cercospora"
    with pytest.raises(InputError, match=f"could be the labels.*{diseases}"):
        read(root)
    kind, labels = read(root, label_column=diseases)
    assert (kind, labels) == read(root, task="multilabel")
    assert (labels.count([]), sum(len(each) > 1 for each in labels)) == (274, 372)
    assert read(SHARED / "portions", group_column="portion")[0] == "regression"
