"""What a model keeps of its images, and what is scored or split because of it."""

import csv
import io
import shutil
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from support import SHARED, needs_shared, picture, write_classes

from transferlab import InputError, check
from transferlab.data import audit, fingerprints, recognition, splits
from transferlab.data.dataset import short_hashes
from transferlab.data.inventory import take_inventory
from transferlab.data.options import DataOptions
from transferlab.data.split_csv import LoggedSplit
from transferlab.migrations.splits import as_it_was
from transferlab.runtime.model_config import SHORT_HASH, ModelConfig
from transferlab.runtime.tasks import Classification
from transferlab.runtime.view import View


def load(root, **options):
    return audit.load(DataOptions(data_root=root, **options))


def model_of(dataset):
    seen = short_hashes(dataset.splits)
    return ModelConfig("resnet18", dataset.task, View(32, 32), (0,), (1,), seen=seen)


def select(root, model, split=None):
    return recognition.select(take_inventory(DataOptions(data_root=root)), [model], split)


def shrink(items, target):
    for number, item in enumerate(items):
        image = Image.open(item.path).convert("RGB")
        (target / item.label).mkdir(parents=True, exist_ok=True)
        smaller = image.resize((image.width * 3 // 4, image.height * 3 // 4))
        smaller.save(target / item.label / f"{number}.{item.split}.jpg")


def fingerprint(*images):
    thumbnails = np.stack([image.resize((32, 32), Image.Resampling.BILINEAR) for image in images])
    return fingerprints.of(thumbnails, np.arange(len(images)))


@pytest.fixture
def grown(tmp_path):
    """A set without splits as it was trained on, and its folder, which then gains 12 images."""
    dataset = load(write_classes(tmp_path / "set", ["a", "b"], 20))
    return dataset, write_classes(tmp_path / "set", ["a", "b"], 6, seed=1)


def test_stored_fingerprints_stay_valid():
    (now,) = fingerprint(picture(0))
    stored = "b14c4acf7a09e8d4627a646be43a16f7ee1f0198456b690aef5a2f84de3b33da122f1f"
    assert (int(now[:70], 16) ^ int(stored, 16)).bit_count() <= 2
    fine = bytes.fromhex(
        "421cbb594b101ecec324667774675e3d26855ef80c754276"
        "010e18caeb27debdd4f1ea0d34e10ae84521975d32ed5a95"
    )
    assert [*bytes.fromhex(now[70:])] == pytest.approx([*fine], abs=1)


@given(st.integers(0, 10**6), st.sampled_from(["JPEG", "WEBP", "PNG"]), st.floats(0.6, 2))
def test_a_picture_is_known_in_any_format_and_size_and_no_other_is(seed, kind, scale):
    first, *others = (picture([seed, index], size=(160, 128)) for index in range(12))
    first.resize((int(160 * scale), int(128 * scale))).save(stream := io.BytesIO(), kind)
    wanted = fingerprint(Image.open(stream), others[0])
    assert fingerprints.nearest(wanted, fingerprint(*others[1:], first)).tolist() == [10, -1]


def test_the_best_linear_decoder_rebuilds_next_to_nothing_from_a_fingerprint():
    pictures = np.random.default_rng(0).integers(0, 256, (4000, 32, 32, 1), np.uint8)
    marks = fingerprints.of(pictures.repeat(3, -1), np.arange(4000))
    assert {len(bytes.fromhex(mark)) for mark in marks} == {83}
    bits = np.unpackbits(np.array([[*bytes.fromhex(m)] for m in marks], np.uint8), axis=1) - 0.5
    pixels = pictures.reshape(4000, -1) - 127.5
    rebuilt = bits[3500:] @ np.linalg.lstsq(bits[:3500], pixels[:3500])[0]
    assert np.square(rebuilt - pixels[3500:]).mean() > 0.85 * pixels.var()


def test_a_grown_folder_is_scored_on_all_that_is_neither_learnt_nor_chosen_on(grown):
    dataset, root = grown
    chosen = select(root, model_of(dataset))
    new = {path.name for path in root.glob("*/1-*")}
    assert {i.path.name for i in chosen.items} == new | {
        i.path.name for i in dataset.splits["test"]
    }
    assert (chosen.split, list(chosen.left_out.values())) == ("all", [28, 6])
    assert "Scored 18 images, and left out 34: 28 that" in chosen.text()
    assert [i.hash for i in select(root, model_of(dataset), "test").items] == [
        i.hash for i in dataset.splits["test"]
    ]


def test_learnt_images_are_known_when_shrunk_and_the_originals_are_gone(grown, tmp_path):
    dataset, _ = grown
    shrink([item for items in dataset.splits.values() for item in items], tmp_path / "shrunk")
    model = model_of(dataset)
    assert {i.path.suffixes[0] for i in select(tmp_path / "shrunk", model).items} == {".test"}
    later = audit.load(DataOptions(data_root=tmp_path / "shrunk"), trained_on=model.trained_on)
    held_out = later.splits.get("val", []) + later.splits.get("test", [])
    assert held_out and not any(".train" in item.path.suffixes for item in held_out)


def test_new_images_of_a_learnt_group_are_left_out(tmp_path):
    options = {"group_pattern": r"(\d+)\.png"}
    dataset = load(write_classes(tmp_path, ["a", "b"], 10), **options)
    write_classes(tmp_path, ["a", "b"], 12, seed=1)
    found = take_inventory(DataOptions(data_root=tmp_path, **options))
    scored = recognition.select(found, [model_of(dataset)], None).items
    assert {i.group for i in scored} == {"10", "11", *(i.group for i in dataset.splits["test"])}


def test_a_model_of_format_1_knows_its_files_by_hash(grown):
    dataset, root = grown
    model = model_of(dataset)
    model.seen.update({s: [m[:SHORT_HASH] for m in marks] for s, marks in model.seen.items()})
    assert len(select(root, model).items) == 18


def saved_split(root, folder, **options):
    check(root, save_dir=folder, **options)
    with (folder / "split.csv").open() as stream:
        return {row["path"].partition("/")[2]: row["split"] for row in csv.DictReader(stream)}


def test_split_from_keeps_known_images_on_their_sides(tmp_path):
    root = write_classes(tmp_path / "set", ["a", "b"], 20)
    before = saved_split(root, tmp_path / "first")
    write_classes(root, ["a", "b"], 20, seed=1)
    relabelled, resaved = [n for n, s in before.items() if s == "test" and n.startswith("0-0")][:2]
    (root / "a" / relabelled).rename(root / "b" / relabelled)
    Image.open(root / "a" / resaved).save(root / "a" / "again.jpg")
    (root / "a" / resaved).unlink()
    before["again.jpg"] = before.pop(resaved)
    assert not before.items() <= saved_split(root, tmp_path / "anew").items()
    after = saved_split(root, tmp_path / "second", split_from=tmp_path / "first")
    assert before.items() <= after.items()
    assert Counter(after.values()) == {"train": 56, "val": 12, "test": 12}


def test_split_from_refuses_what_it_cannot_keep(photos, tmp_path):
    root = shutil.copytree(photos, tmp_path / "photos")
    check(root, save_dir=tmp_path / "first")
    with pytest.raises(InputError, match="None of the images"):
        check(write_classes(tmp_path / "other", ["a", "b"], 4, 9), split_from=tmp_path / "first")
    (root / "train/red/0-2-0.png").rename(root / "test/red/0-2-0.png")
    with pytest.raises(InputError, match=r"another split.*test/red/0-2-0\.png"):
        check(root, split_from=tmp_path / "first/split.csv")
    with pytest.raises(InputError, match=r"is not a split\.csv"):
        check(root, split_from=tmp_path / "first/report.html")


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 60)), max_size=80))
def test_growth_moves_no_image_and_parts_no_group(more):
    shares = {"val": 0.15, "test": 0.15}
    rows = [("ab"[index % 2], index) for index in range(20)]
    before = splits.assign([r[0] for r in rows], [str(r[1]) for r in rows], shares)
    labels, units = [r[0] for r in rows + more], [str(r[1]) for r in rows + more]
    after = splits.extend(labels, units, shares, [*before, *[None] * len(more)])
    assert after[:20] == before
    assert len(set(zip(units, after, strict=True))) == len(set(units))


def test_a_split_of_format_1_is_taken_up_only_while_the_files_are_the_same(tmp_path):
    root = write_classes(tmp_path / "set", ["a", "b"], 6)
    options = DataOptions(data_root=root)
    items = take_inventory(options).items
    rows = [f"{i.name},{i.label},{('train', 'val')[n % 2]},,{i.hash}" for n, i in enumerate(items)]
    logged = LoggedSplit.parse("a run", "\n".join(["path,label,split,group,hash", *rows]))
    assert {i.path for i in as_it_was(logged, options).splits["val"]} == {
        i.path for i in items[1::2]
    }
    (root / "test").mkdir()
    picture(1).save(root / "test/x.png")  # A layout that is now refused.
    assert len(as_it_was(logged, options).splits["val"]) == 6
    (root / "test/x.png").rename(root / "a/x.png")
    assert as_it_was(logged, options) is None
    (root / "a/x.png").unlink()
    items[0].path.rename(root / "b/moved.png")
    assert as_it_was(logged, options) is None


@needs_shared
def test_real_photos_are_known_when_shrunk_and_other_x_rays_are_not(tmp_path):
    objects = load(SHARED / "objects16")
    shrink(objects.splits["train"][::8] + objects.splits["val"][:1], tmp_path)
    assert len(select(tmp_path, model_of(objects)).items) <= 1 + 0.05 * 196
    knees = load(SHARED / "knees")
    marks = [[item.fingerprint for item in knees.splits[split]] for split in ("test", "train")]
    assert (fingerprints.nearest(*marks) >= 0).mean() <= 0.01


def write_camera(root, seed, number, noise, jitter):
    """One part under a fixed camera, with sensor noise and a shift of up to `jitter` pixels."""
    part, random = Image.new("L", (96, 96), 60), np.random.default_rng(seed)
    ImageDraw.Draw(part).ellipse((16, 16, 80, 80), fill=170)
    for index in range(number):
        across, down = random.uniform(-jitter, jitter, 2)
        shift = (1, 0, across, 0, 1, down)
        moved = part.transform(part.size, Image.AFFINE, shift, Image.BILINEAR, fillcolor=60)
        pixels = np.asarray(moved) + random.normal(0, noise, part.size)
        file = root / ("ok" if index % 5 else "bad") / f"{seed}-{index}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file)
    return root


def trained_on(items, version=3):
    """A model that learnt all these, with as much of them as that format version kept."""
    digits = SHORT_HASH + fingerprints.COARSE if version == 2 else None
    seen = {"train": [mark[:digits] for mark in short_hashes({"train": items})["train"]]}
    classes = tuple(sorted({item.label for item in items}))
    return ModelConfig("resnet18", Classification(classes), View(32, 32), (0,), (1,), seen=seen)


def inventory(root, **options):
    return take_inventory(DataOptions(data_root=root, **options))


def share_caught(items, model, folder, suffix):
    for item in items:
        (folder / item.label).mkdir(parents=True, exist_ok=True)
        Image.open(item.path).save(folder / item.label / f"{item.path.stem}.{suffix}")
    met = recognition.exposure(inventory(folder), {"train": model.trained_on}, same_task=True)
    return np.mean([each is not None for each in met])


@pytest.mark.parametrize(("noise", "jitter"), [(0.5, 0), (2, 0), (8, 0), (2, 1), (4, 6)])
def test_new_parts_under_a_fixed_camera_are_scored_one_by_one(tmp_path, noise, jitter):
    old = inventory(write_camera(tmp_path / "old", 0, 100, noise, jitter)).items
    absent = inventory(write_camera(tmp_path / "new", 1, 100, noise, jitter))
    present = inventory(shutil.copytree(tmp_path / "old", tmp_path / "new", dirs_exist_ok=True))
    for version in (2, 3):
        for found in (absent, present):
            scored = recognition.select(found, [trained_on(old, version)], None).items
            assert all(item.path.name.startswith("1-") for item in scored)
            assert len({item.group or item.hash for item in scored}) >= 99
    assert share_caught(old, trained_on(old), tmp_path / "again", "bmp") == 1


@needs_shared
@pytest.mark.parametrize(("version", "caught"), [(2, 0.5), (3, 1)])
def test_new_solar_cells_are_scored_and_resaved_ones_are_not(tmp_path, version, caught):
    found = inventory(SHARED / "cells")
    old, new = found.items[::2], found.items[1::2]
    model = trained_on(old, version)
    assert len(recognition.select(found, [model], None).items) == len(new)
    assert share_caught(new, model, tmp_path / "new", "png") == 0
    assert share_caught(old, model, tmp_path / "old", "jpg") >= caught


def test_each_image_that_is_left_out_is_named_with_its_reason(tmp_path):
    root = write_classes(tmp_path, ["a", "b"], 1)
    model = trained_on(inventory(root).items)
    Image.open(root / "a/0-0-0.png").save(root / "a/again.jpg")
    Image.open(root / "b/0-1-0.png").transpose(Image.FLIP_LEFT_RIGHT).save(root / "b/mirror.png")
    chosen = select(write_classes(root, ["a"], 1, seed=1), model)
    assert {
        n: why.removeprefix("a model has trained on ") for n, why in chosen.reasons.items()
    } == {
        "a/0-0-0.png": "this file",
        "a/again.jpg": "this picture",
        "b/0-1-0.png": "this file",
        "b/mirror.png": "b/0-1-0.png, a duplicate or of the same group",
    }
    assert "a/again.jpg" in chosen.text()
