"""Splits and groups that were asked for are never lost."""

import pytest
from support import write_classes

from transferlab.data.inventory import take_inventory
from transferlab.data.options import DataOptions
from transferlab.reports import tables
from transferlab.runtime.errors import InputError
from transferlab.studies import probing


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
