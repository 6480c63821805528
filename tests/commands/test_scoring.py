"""`evaluate`, `compare`, `--weights RUN` and `--split-from RUN` on data that has moved on."""

import csv
import json
import shutil

import pytest
from mlflow import MlflowClient
from PIL import Image
from support import TINY, artifact, run, write_classes

import transferlab
from transferlab import InputError
from transferlab.text import console


@pytest.fixture(scope="module")
def trained_twice(empty_store, tmp_path_factory):
    """Two runs, the second on the set after it grew, and with the first one's splits."""
    folder = tmp_path_factory.mktemp("scoring")
    shutil.copyfile(empty_store, folder / "mlflow.db")
    options = TINY | {"epochs": 1, "report_images": False}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        first = transferlab.finetune(write_classes(folder / "small", "ab", 20), **options).run_id
        write_classes(shutil.copytree("small", folder / "grown"), "ab", 20, seed=1)
        second = transferlab.finetune("grown", **options, split_from=first).run_id
    return folder, first, second


@pytest.fixture
def runs(trained_twice, monkeypatch):
    monkeypatch.chdir(trained_twice[0])
    return trained_twice[1:]


def sides(run_id):
    with artifact(MlflowClient(), run_id, "split.csv").open() as stream:
        return {row["path"]: row["split"] for row in csv.DictReader(stream)}


def test_a_later_run_keeps_the_splits_and_is_compared_on_the_images_they_share(runs):
    assert sides(runs[0]).items() < sides(runs[1]).items()
    compared = transferlab.compare(*runs, split="test")
    assert compared.count == 6 and "Scored 6 images, and left out 6 " in compared.text()


def test_compare_scores_what_is_new_to_every_model(runs, tmp_path):
    root = write_classes(shutil.copytree("grown", tmp_path / "all"), "ab", 4, seed=2)
    compared = transferlab.compare(*runs, data_root=root)
    assert (compared.split, compared.count) == ("all", 12 + 8)
    assert "left out 68: 56 that a model has trained on" in compared.text()


def test_evaluate_and_weights_know_images_that_were_saved_again(runs, tmp_path):
    root = shutil.copytree("small", tmp_path / "again")
    for file in list(root.glob("*/*")):
        Image.open(file).save(file.with_suffix(".jpg"))
        file.unlink()
    scored = transferlab.evaluate(runs[0], data_root=root, report_images=False)
    assert (scored.count, scored.left_out) == (6, 34)
    assert "Scored 6 images, and left out 34" in scored.text()
    learnt = {name[:-4] for name, split in sides(runs[0]).items() if split == "train"}
    options = TINY | {"weights": runs[0], "epochs": 1, "val_fraction": 0.3, "test_fraction": 0.3}
    later = sides(transferlab.finetune(root, **options, report_images=False).run_id)
    assert len(later) < 40
    assert not learnt & {name[:-4] for name, split in later.items() if split != "train"}


def test_a_relabelled_test_image_is_refused(runs, trained_twice):
    name = next(n for n, split in sides(runs[0]).items() if split == "test" and n[0] == "a")
    old = trained_twice[0] / "small" / name
    new = old.rename(old.parents[1] / "b" / old.name)
    try:
        with pytest.raises(InputError, match="labels have changed since training"):
            transferlab.evaluate(runs[0], split="test")
    finally:
        new.rename(old)


def test_images_moved_during_a_training_do_not_fail_it(client, tmp_path, monkeypatch):
    root, say = write_classes(tmp_path / "set", "ab", 8, seed=31), console.say

    def move_them(text):
        if "epoch 1/" in text and root.exists():
            root.rename(tmp_path / "elsewhere")
        say(text)

    monkeypatch.setattr(console, "say", move_them)
    result = transferlab.finetune(root, **TINY, epochs=1)
    assert not root.exists() and result.test_accuracy is not None


def test_exclude_may_be_given_several_times(photos):
    words = ["--data-root", photos, "--exclude", "red", "--exclude", "*-0.png", "--json"]
    found = json.loads(run("transferlab", "check", *words).stdout)
    assert (found["classes"], found["counts"]["train"]) == (["blue", "green"], 20)
