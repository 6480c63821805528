"""Splits and groups that were asked for are never lost."""

import shutil

import pandas as pd
import pytest
from support import picture, write_classes

from transferlab import check
from transferlab.data import audit, groups
from transferlab.data.dataset import short_hashes
from transferlab.data.inventory import take_inventory
from transferlab.data.options import DataOptions
from transferlab.reports import tables
from transferlab.runs import earlier_splits, fair_images
from transferlab.runtime.errors import InputError
from transferlab.runtime.model_config import ModelConfig
from transferlab.runtime.tasks import Classification
from transferlab.runtime.view import View
from transferlab.studies import probing

PATIENT = r"^(\d+)"


def for_a_probe(root, **options):
    return probing.load(DataOptions(data_root=root, **options), ["pretrained"])


def sizes(dataset):
    return {split: len(items) for split, items in dataset.splits.items()}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"train": 40}),
        ({"test_fraction": 0.15}, {"train": 34, "test": 6}),
        ({"val_fraction": 0.15}, {"train": 28, "val": 6, "test": 6}),
        ({"val_fraction": 0.15, "test_fraction": 0}, {"train": 34, "val": 6}),
    ],
)
def test_a_probe_keeps_a_small_split_whose_fraction_was_given(tmp_path, options, expected):
    assert (
        sizes(for_a_probe(write_classes(tmp_path / "set", ["a", "b"], 20), **options)) == expected
    )


def test_a_probe_goes_on_from_a_run_that_trained_on_everything(tmp_path):
    root = write_classes(tmp_path / "set", ["a", "b"], 20)
    tables.write_split(tmp_path, for_a_probe(root))
    assert sizes(for_a_probe(root, split_from=tmp_path)) == {"train": 40}
    with pytest.raises(InputError, match="too few images are new"):
        for_a_probe(root, split_from=tmp_path, test_fraction=0.15)
    grown = for_a_probe(write_classes(root, ["a", "b"], 26), split_from=tmp_path)
    assert sizes(grown) == {"train": 46, "test": 6}
    tables.write_split(tmp_path, grown)
    again = for_a_probe(write_classes(root, ["a", "b"], 34), split_from=tmp_path)
    assert sizes(again) == {"train": 58, "test": 10}


@pytest.mark.parametrize("name", ["auto", "None"])
def test_a_folder_may_have_the_name_of_a_default(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_classes(tmp_path / name, ["a", "b", name], 3)
    options = DataOptions(data_root=name, exclude=name, split_from=name, include=None)
    assert options.split_from == str(tmp_path / name)
    assert DataOptions(**options.given()) == options
    assert {item.label for item in take_inventory(options).items} == {"a", "b"}


def write_knees(root, patients, side="L", classes=("ill", "well")):
    for patient in patients:
        file = root / classes[patient % 2] / f"{patient}{side}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        picture([patient, *side.encode()], patient % 2).save(file)
    return root


def table_of(root):
    files = sorted(root.glob("*/*.png"))
    rows = [(str(file), file.parent.name, int(file.stem[:-1])) for file in files]
    return pd.DataFrame(rows, columns=["path", "label", "patient"])


def load(root, **options):
    data = DataOptions(data_root=root, **options)
    return audit.load(data, earlier=earlier_splits.split_from(data))


def own_groups(dataset):
    return {i.path.stem: i.own_group for items in dataset.splits.values() for i in items}


def test_a_blank_group_is_named_or_filled_by_a_pattern_that_agrees(tmp_path):
    table = table_of(write_knees(tmp_path, range(10, 22)))
    table["patient"] = table.patient.where(table.patient != 13)
    with pytest.raises(InputError, match=r"no group to 1 image: .*13L\.png"):
        load(table)
    assert set(own_groups(load(table, group_column="none")).values()) == {""}
    table["patient"] = table.patient.astype("Int64")
    assert own_groups(load(table, group_pattern=PATIENT)) == {
        f"{n}L": str(n) for n in range(10, 22)
    }
    table.loc[0, "patient"] = 99
    with pytest.raises(InputError, match=r"10L\.png is of group '99' .* but of '10'"):
        load(table, group_pattern=PATIENT)


def test_a_table_that_lacks_the_others_group_column_is_named(tmp_path):
    table = table_of(write_knees(tmp_path, range(10, 22)))
    table[:-1].to_csv(tmp_path / "train.csv", index=False)
    table[-1:].drop(columns="patient").to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(InputError, match=r"no group to 1 image: .*21L\.png"):
        load(tmp_path)


def test_the_hashes_that_tie_duplicates_in_our_tables_are_not_groups(tmp_path):
    root = write_knees(tmp_path, range(10, 22))
    shutil.copy(root / "ill/10L.png", root / "ill/copy.png")
    first = load(root)
    tables.write_split(root, first)
    again = load((root / "split.csv").rename(root / "mine.csv"))
    assert (again.digest, set(own_groups(again).values())) == (first.digest, {""})


def test_groups_that_a_duplicate_joins_keep_their_names(tmp_path):
    root = write_knees(tmp_path, range(10, 22))
    shutil.copy(root / "ill/10L.png", root / "ill/12R.png")
    tables.write_split(root, load(root, group_pattern=PATIENT))
    again = load(root / "split.csv")
    assert all(stem[:-1] == group for stem, group in own_groups(again).items())
    joined = [i for items in again.splits.values() for i in items if i.own_group in ("10", "12")]
    assert [item.group for item in joined] == ["10"] * 3


def test_split_from_keeps_groups_and_names_new_images_without_one(tmp_path):
    root = write_knees(write_knees(tmp_path / "set", range(10, 22)), range(10, 22), "R")
    check(root, group_pattern=PATIENT, save_dir=tmp_path / "first")
    options = {"split_from": tmp_path / "first"}
    assert own_groups(load(root, **options)) == own_groups(load(root, group_pattern=PATIENT))
    write_knees(root, [10], "X")
    with pytest.raises(InputError, match=r"none for 1 image: ill/10X\.png"):
        load(root, **options)
    assert own_groups(load(root, **options, group_pattern=PATIENT))["10X"] == "10"
    assert own_groups(load(root, **options, group_pattern="none"))["10L"] == ""


@pytest.fixture
def model(tmp_path):
    """It has learnt the left knees of patients 10 to 15, whose files are gone."""
    root = write_knees(tmp_path / "old", range(10, 16))
    items = take_inventory(DataOptions(data_root=root, group_pattern=PATIENT)).items
    shutil.rmtree(root)
    kept = {
        "seen": short_hashes({"train": items}),
        "naming": groups.naming(PATIENT, [item.name for item in items]),
    }
    return ModelConfig(
        "resnet18", Classification(("ill", "well")), View(32, 32), (0,), (1,), **kept
    )


def scored(root, model, **options):
    selection = fair_images.new_images(DataOptions(data_root=root, **options), [model], None)
    return sorted(item.path.stem for item in selection.items)


def test_a_model_knows_its_patients_without_their_files(model, tmp_path):
    root = write_knees(tmp_path / "new", range(14, 18), "R")
    assert scored(root, model) == scored(table_of(root), model) == ["16R", "17R"]
    assert len(scored(root, model, group_pattern="none")) == 4


def test_a_models_pattern_takes_no_serial_number_for_a_patient(model, tmp_path, capsys):
    root = write_knees(write_knees(tmp_path / "new", [10, 11], ""), [12, 20], "R")
    assert scored(root, model) == ["10", "11", "20R"]
    assert "that were learnt (2): ill/10.png, well/11.png" in capsys.readouterr().err


@pytest.mark.parametrize(("classes", "learnt"), [(("ill", "well"), True), (("cat", "dog"), False)])
def test_starting_weights_know_the_groups_of_their_own_task(model, tmp_path, classes, learnt):
    root = write_knees(tmp_path / "new", range(10, 40), "R", classes)
    data = DataOptions(data_root=root, group_pattern=PATIENT)
    assert audit.load(data, trained_on=model.trained_on).inherited == learnt
