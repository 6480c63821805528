import errno
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from support import SHARED, needs_shared, picture, write_classes

from transferlab import InputError, TransferlabError, check
from transferlab.config import Settings
from transferlab.data import audit, cache, cached_splits, duplicates
from transferlab.data.options import DataOptions
from transferlab.training.weights import make_config


@pytest.fixture
def root(photos, tmp_path):
    return shutil.copytree(photos, tmp_path / "photos")


def load(root, **options):
    return audit.load(DataOptions(data_root=root, **options))


def test_duplicates_of_held_out_images_leave_training_and_no_file_changes(root, tmp_path):
    held = Image.open(root / "val/red/1-2-0.png")
    held.resize((200, 160)).save(root / "train/red/larger.jpg", quality=70)
    held.save(root / "train/blue/mislabelled.bmp")
    before = sorted(root.rglob("*"))
    found = check(root, save_dir=tmp_path / "audit")
    assert sorted(found.dropped) == ["train/blue/mislabelled.bmp", "train/red/larger.jpg"]
    assert found.duplicates == found.conflicting
    assert found.counts["train"] == 33
    assert check(root, duplicates="keep").counts["train"] == 35
    assert sorted(root.rglob("*")) == before
    assert (tmp_path / "audit/report.html").read_text().count("data:image/jpeg") == 3


def test_a_mirror_image_is_a_duplicate_within_its_class_only(root):
    mirrored = Image.open(root / "val/red/1-2-0.png").transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    mirrored.save(root / "train/blue/left.jpg")
    assert check(root).duplicates == []
    (root / "train/blue/left.jpg").rename(root / "train/red/left.jpg")
    assert check(root).dropped == ["train/red/left.jpg"]


def test_the_same_shape_in_another_colour_is_no_duplicate(root):
    grey = np.asarray(picture(99).convert("L"))[..., None]
    for folder, tint in (("train/red", (1, 0.3, 0.3)), ("val/blue", (0.3, 0.3, 1))):
        Image.fromarray((grey * tint).astype(np.uint8)).save(root / folder / "tinted.png")
        Image.new("RGB", (9, 9), folder.split("/")[1]).save(root / folder / "flat.png")
    assert check(root).duplicates == []


def test_losing_much_of_a_class_is_the_users_choice(root):
    for index in range(5):
        shutil.copy(root / "test/red/2-2-0.png", root / f"train/red/frame{index}.png")
    with pytest.raises(InputError, match=r"5 of 16 in 'red'.*--duplicates"):
        load(root)
    assert len(load(root, duplicates="drop").left_out) == 5


def test_a_set_of_look_alikes_can_be_split_once_the_user_says_so(tmp_path):
    for tint, name in enumerate("ab"):
        (tmp_path / name).mkdir()
        for index in range(10):
            frame = picture(0, tint)
            frame.putpixel((index, 0), (0, 0, 0))
            frame.save(tmp_path / name / f"{index}.png")
    with pytest.raises(InputError, match="--duplicates keep"):
        load(tmp_path)
    assert len(load(tmp_path, duplicates="keep").splits) == 3


def test_duplicates_are_found_across_tiles():
    thumbnails = np.random.default_rng(0).integers(0, 250, (2500, 32, 32, 3), dtype=np.uint8)
    thumbnails[2400], thumbnails[1100] = thumbnails[3] + 2, thumbnails[1101] + 1
    thumbnails[2499] = np.rot90(thumbnails[7])

    def details(places):
        larger = thumbnails[places].repeat(2, 1).repeat(2, 2)
        return np.stack([duplicates.detail(each) for each in larger]), np.ones(len(places))

    numbers = duplicates.find(thumbnails, np.arange(2500), ["a"] * 2500, details).sets
    assert numbers[2499] == numbers[7]
    assert (numbers[2400], numbers[1100]) == (numbers[3], numbers[1101])
    assert len(set(numbers)) == 2497


def test_a_made_split_keeps_groups_and_duplicates_together(tmp_path):
    write_classes(tmp_path, ["a", "b"], 20)
    shutil.copy(tmp_path / "a/0-0-0.png", tmp_path / "a/0-0-77.png")
    splits = load(tmp_path, group_pattern=r"(\d+)\.png").splits
    split_of = {item.name: split for split, items in splits.items() for item in items}
    assert set(split_of.values()) == {"train", "val", "test"}
    assert all(split_of[f"a/0-0-{i}.png"] == split_of[f"b/0-1-{i}.png"] for i in range(20))
    assert split_of["a/0-0-0.png"] == split_of["a/0-0-77.png"]


def test_groups_that_cross_a_given_split_stay_only_in_the_last(root):
    pattern = r"-(\d+)\.png"
    assert check(root, group_pattern=pattern).crossing_groups == list("012345")
    with pytest.raises(InputError, match="share a group with held-out ones: 6 of 11"):
        load(root, group_pattern=pattern)
    splits = load(root, group_pattern=pattern, duplicates="drop").splits
    groups = {split: {int(item.group) for item in items} for split, items in splits.items()}
    assert groups == {"train": {6, 7, 8, 9, 10}, "val": {5}, "test": {0, 1, 2, 3, 4}}
    kept = check(root, group_pattern=pattern, duplicates="keep")
    assert kept.counts["train"] == 33 and "flatter" in kept.notes[0]


def test_a_duplicate_of_a_test_image_leaves_validation(root):
    shutil.copy(root / "test/red/2-2-0.png", root / "val/red/again.png")
    found = check(root)
    assert (found.dropped, found.likeness) == (["val/red/again.png"], ["identical"])
    assert found.counts == {"train": 33, "val": 18, "test": 15}


@pytest.mark.parametrize("turn", Image.Transpose)
def test_every_quarter_turn_and_mirror_is_found(root, turn):
    Image.open(root / "val/red/1-2-0.png").transpose(turn).save(root / "train/red/turned.jpg")
    found = check(root)
    assert (found.dropped, found.likeness) == (["train/red/turned.jpg"], ["similar"])


def test_parts_under_one_camera_are_told_apart_by_their_details(tmp_path):
    for index in range(24):
        part = np.array(picture(0, size=(128, 128)))
        top, left = 8 + 28 * (index // 6), 6 + 20 * (index % 6)
        part[top : top + 5, left : left + 5] //= 4
        (tmp_path / "ab"[index % 2]).mkdir(exist_ok=True)
        Image.fromarray(part).save(tmp_path / "ab"[index % 2] / f"{index}.png")
    Image.open(tmp_path / "a/0.png").save(tmp_path / "a/0.jpg", quality=90)
    found = check(tmp_path)
    assert (found.duplicates, found.problems) == ([["a/0.jpg", "a/0.png"]], [])
    assert "differ in detail" in found.notes[0]


def test_a_class_that_repeats_another_stops_the_run(tmp_path):
    write_classes(tmp_path, ["a", "b"], 6)
    (tmp_path / "c").mkdir()
    for file in (tmp_path / "a").iterdir():
        shutil.copy(file, tmp_path / "c" / f"copy of {file.name}")
    with pytest.raises(InputError, match="class a, c are also in another class"):
        load(tmp_path)


def test_a_training_begins_with_the_classes_and_names_a_small_val_split(root, capsys):
    load(root)
    said = capsys.readouterr().err
    assert "Classes: blue, green, red." in said and "only 18 images, too few" in said
    write_classes(root / "val", ["blue", "green", "red"], 4, seed=7)
    assert check(root).notes == []


def test_classes_go_by_name(root):
    shutil.rmtree(root / "val/blue")
    dataset = load(root)
    model_config = make_config(Settings(recipe="lines"), dataset.task)
    assert set(cached_splits.cache_images(dataset.splits["val"], model_config).targets) == {1, 2}
    (root / "test/red").rename(root / "test/Red")
    with pytest.raises(InputError, match="In test but not in train: class 'Red'"):
        load(root)


def test_every_unreadable_file_is_listed_and_can_be_skipped(root):
    (root / "train/red/empty.jpg").touch()
    (root / "val/red/cut.png").write_bytes((root / "val/red/1-2-0.png").read_bytes()[:200])
    (root / "test/red/gone.jpg").symlink_to("nowhere")
    (root / "val/red/wild.tif").write_bytes(b"II+\0\x08\0\0\0" + b"\x7f" * 8)  # A vast offset.
    with pytest.raises(InputError, match=r"(?s)4 files.*gone.*empty.*cut.*wild.*--skip-bad"):
        load(root)
    assert len(load(root, skip_bad=True).left_out) == 4


def test_the_cache_is_never_stale(root):
    def pixels():
        dataset = load(root)
        model_config = make_config(Settings(recipe="lines"), dataset.task)
        return np.array(cached_splits.cache_images(dataset.splits["val"], model_config).array)

    file = root / "val/red/edited.bmp"
    picture(1).save(file)
    before, stamp = pixels(), file.stat()
    picture(2).save(file)
    os.utime(file, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert file.stat().st_size == stamp.st_size
    assert pixels().sum() != before.sum()
    file.unlink()
    assert len(pixels()) == len(before) - 1


def test_a_file_that_goes_before_it_is_decoded_is_named(root):
    picture(125).save(root / "test/red/new.png")
    dataset = load(root)
    (root / "test/red/new.png").unlink()
    config = make_config(Settings(recipe="lines"), dataset.task)
    with pytest.raises(InputError, match=r"test/red/new\.png any more"):
        cached_splits.cache_images(dataset.splits["test"], config)


def test_only_new_files_are_decoded(root, monkeypatch):
    def pixels():
        dataset = load(root)
        model_config = make_config(Settings(recipe="lines"), dataset.task)
        return np.array(
            cached_splits.cache_images(dataset.splits["train"], model_config, whole=True).array
        )

    pixels()
    picture(123).save(root / "train/red/new.png")
    opened, stock = [], Image.open
    monkeypatch.setattr(
        Image, "open", lambda file, **how: opened.append(file) or stock(file, **how)
    )
    extended = pixels()
    assert {os.path.basename(file.name) for file in opened} == {"new.png"}
    cache.clear()
    np.testing.assert_array_equal(extended, pixels())


def test_a_passing_fault_is_not_remembered_as_an_unreadable_file(root, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.EIO, "Input/output error")

    picture(124).save(root / "train/red/new.png")
    with monkeypatch.context() as patch, pytest.raises(TransferlabError, match="Try again"):
        patch.setattr(Image, "open", fail)
        load(root)
    assert check(root).unreadable == []


@needs_shared
def test_the_known_duplicates_in_real_data():
    found = [set(copies) for copies in check(SHARED / "objects16").duplicates]
    for name, first, second in (("trilobite", 44, 77), ("grand-piano", 2, 77)):
        assert {f"Images/{name}/image_{n:04}.jpg" for n in (first, second)} in found
    assert check(SHARED / "knees").duplicates == []
    assert sum(map(len, check(SHARED / "cells").duplicates)) <= 20
