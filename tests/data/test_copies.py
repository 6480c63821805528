import shutil

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance
from support import SHARED, needs_shared, picture, write_classes

from transferlab import check
from transferlab.data import alignment, audit
from transferlab.data.options import DataOptions

CORNERS = {
    "black": {"borderValue": (0, 0, 0)},
    "white": {"borderValue": (255, 255, 255)},
    "reflected": {"borderMode": cv2.BORDER_REFLECT_101},
}


def scene(*seed):
    blotches = np.random.default_rng(seed).integers(30, 200, (20, 24, 3), np.uint8)
    return Image.fromarray(blotches).resize((120, 100), Image.Resampling.BICUBIC)


def augmented(image, rng, corners="black"):
    size = np.array(image.size)
    turn = cv2.getRotationMatrix2D(size / 2, rng.uniform(-30, 30), 1)
    turned = cv2.warpAffine(np.asarray(image), turn, image.size, **CORNERS[corners])
    box = (*rng.uniform(0, 0.1, 2) * size, *rng.uniform(0.9, 1, 2) * size)
    copy = Image.fromarray(turned[:, :: rng.choice([1, -1])]).resize(image.size, box=box)
    return ImageEnhance.Brightness(copy).enhance(rng.uniform(0.75, 1.25))


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def write_scenes(root, label, count):
    for index in range(count):
        save(scene(ord(label), index), root / label / f"{index}.jpg")


def write_copies(root, label, count, corners="black"):
    """Returns the names of each scene's three copies."""
    rng = np.random.default_rng(ord(label))
    sets = [[f"{label}/{index}-{copy}.jpg" for copy in range(3)] for index in range(count)]
    for index, names in enumerate(sets):
        for name in names:
            save(augmented(scene(ord(label), index), rng, corners), root / name)
    return sets


@pytest.fixture
def sketched(monkeypatch):
    paths, pack = [], alignment.pack
    monkeypatch.setattr(alignment, "pack", lambda path: paths.append(path) or pack(path))
    return paths


@pytest.mark.parametrize("corners", CORNERS)
def test_copies_stay_on_one_side_of_a_split(tmp_path, corners):
    sets = write_copies(tmp_path, "a", 10, corners) + write_copies(tmp_path, "b", 10, corners)
    assert sorted(check(tmp_path).duplicates) == sets
    splits = audit.load(DataOptions(data_root=tmp_path)).splits
    split_of = {item.name: split for split, items in splits.items() for item in items}
    assert all(len({split_of[name] for name in names}) == 1 for names in sets)


@pytest.mark.parametrize(
    "change",
    [lambda image: image.crop((25, 5, 115, 80)), lambda image: image.point(lambda v: 1.4 * v)],
    ids=["cropped", "brightened"],
)
def test_a_copy_of_a_test_image_leaves_training_within_its_class(tmp_path, change):
    for label in "ab":
        write_scenes(tmp_path / "train", label, 8)
        save(scene(ord(label), 99), tmp_path / "test" / label / "held.jpg")
        save(change(scene(ord(label), 99)), tmp_path / f"train/a/copy-of-{label}.png")
    assert check(tmp_path).dropped == ["train/a/copy-of-a.png"]


def test_a_set_without_copies_pays_for_a_sample_and_an_augmented_rare_class_shows_in_it(
    tmp_path, sketched
):
    write_scenes(tmp_path, "p", 200)
    write_scenes(tmp_path, "q", 200)
    assert check(tmp_path).duplicates == []
    assert 0 < len(sketched) <= 160
    sets = write_copies(tmp_path, "r", 10)
    assert sorted(check(tmp_path).duplicates) == sets


def test_the_same_images_under_other_names_are_not_searched_again(tmp_path, monkeypatch):
    sets = write_copies(tmp_path, "a", 4) + write_copies(tmp_path, "b", 4)
    check(tmp_path)
    renamed = {name: f"{name[:2]}{name[-5]}-{name[2]}.jpeg" for names in sets for name in names}
    for old, new in renamed.items():
        (tmp_path / old).rename(tmp_path / new)
    monkeypatch.delattr(alignment, "match")
    assert sorted(check(tmp_path).duplicates) == [[renamed[n] for n in names] for names in sets]


def test_roboflows_names_join_files_of_one_folder_only(tmp_path):
    folders = ["train/a", "train/a", "train/b", "test/a"]
    files = [f"{folder}/1_jpg.rf.{n:032x}.jpg" for n, folder in enumerate(folders)]
    for seed, split in enumerate(("train", "test")):
        write_classes(tmp_path / split, "ab", 6, seed)
    for seed, name in enumerate(files):
        picture(seed + 100).save(tmp_path / name)
    found = check(tmp_path)
    assert (found.duplicates, found.dropped) == ([files[:2]], [])


def test_a_name_that_most_of_a_class_shares_joins_nothing(tmp_path):
    for seed in range(16):
        save(picture(seed), tmp_path / "ab"[seed % 2] / f"image_jpg.rf.{seed:032x}.jpg")
    assert check(tmp_path).duplicates == []


def test_shots_from_a_fixed_camera_are_no_copies(tmp_path):
    rng = np.random.default_rng(0)
    for index, (left, top) in enumerate(np.ndindex(6, 5)):
        shot = np.asarray(scene(0))[3 * top :, 3 * left :][:85, :100] * rng.uniform(0.8, 1.2)
        noisy = (shot + rng.normal(0, 3, shot.shape)).clip(0, 255).astype(np.uint8)
        save(Image.fromarray(noisy), tmp_path / ("ok" if index % 6 else "bad") / f"{index}.png")
    found = check(tmp_path)
    assert (found.duplicates, found.problems) == ([], [])
    assert "30 images look like others" in found.notes[0]


def test_plain_shapes_are_no_copies(tmp_path):
    rng = np.random.default_rng(0)
    for index in range(120):
        image, corners = Image.new("RGB", (128, 128), "white"), 3 + index % 2
        circle, colour = (*rng.uniform(45, 83, 2), rng.uniform(20, 42)), rng.integers(0, 200, 3)
        ImageDraw.Draw(image).regular_polygon(circle, corners, rng.uniform(0, 360), (*colour,))
        save(image, tmp_path / str(corners) / f"{index}.png")
    assert check(tmp_path).duplicates == []


def test_images_of_any_shape_can_be_searched(tmp_path):
    for seed, size in enumerate([(1, 1), (2, 300), (40_000, 1), (3, 40_000), (900, 9), (9, 9)]):
        save(scene(seed).resize(size), tmp_path / "ab"[seed % 2] / f"{seed}.png")
    assert check(tmp_path).duplicates == []


def test_the_page_says_when_it_cuts_a_set_short(tmp_path):
    root = write_classes(tmp_path / "photos", "ab", 6)
    for index in range(10):
        shutil.copy(root / "a/0-0-0.png", root / f"a/again{index}.png")
    check(root, save_dir=tmp_path / "audit")
    assert "The first 8 of 11 are shown." in (tmp_path / "audit/report.html").read_text()


@needs_shared
def test_copies_of_x_rays_are_joined_and_different_knees_are_not(tmp_path):
    rng, sets = np.random.default_rng(0), []
    # One patient's two knees are near mirror images.
    twins = sorted(SHARED.glob("knees/train/1/9267508?.jpg"))
    for file in [*twins, *sorted(SHARED.glob("knees/val/0/*"))[:30]]:
        sets.append([f"{file.parent.name}/{file.stem}-{corners}.jpg" for corners in CORNERS])
        for name, corners in zip(sets[-1], CORNERS, strict=True):
            save(augmented(Image.open(file), rng, corners), tmp_path / name)
    assert sorted(check(tmp_path).duplicates) == sorted(map(sorted, sets))
