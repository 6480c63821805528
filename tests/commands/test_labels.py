"""`review` and `select`."""

import csv
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import AWKWARD, picture, write_classes

import transferlab
from transferlab import InputError
from transferlab.data import audit
from transferlab.data.options import DataOptions
from transferlab.studies.labelling import acquisition, select


@pytest.fixture
def small(backbone_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return {"model_name": "test_resnet", "weights": backbone_file, "img_size": 32}


def edit(manifest, change):
    """Each row's label, as a spreadsheet in Germany saves it."""
    rows = list(csv.DictReader(Path(manifest).read_text("utf-8-sig").splitlines()))
    with open(manifest, "w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.DictWriter(stream, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows(row | {"label": change(row)} for row in rows)


def items_of(manifest):
    splits = audit.load(DataOptions(data_root=manifest)).splits
    return [item for items in splits.values() for item in items]


def test_review_finds_wrong_labels_and_its_table_mends_them(small):
    for seed, (split, count) in enumerate({"train": 20, "val": 5, "test": 5}.items()):
        write_classes(Path("set", split), AWKWARD, count, seed)
    wrong = {}
    for split, tint in (("train", 0), ("train", 1), ("val", 2), ("test", 0)):
        file = min(Path("set", split, AWKWARD[tint]).glob(f"*-{tint}-*"))
        moved = file.rename(Path("set", split, AWKWARD[tint - 1], file.name))
        wrong[moved.relative_to("set").as_posix()] = AWKWARD[tint]
    before = {file: file.read_bytes() for file in Path("set").rglob("*.png")}
    result = transferlab.review("set", count=3, **small)
    assert {each.path: each.suggested for each in result.suspects + result.test_suspects} == wrong
    assert [each.split for each in result.test_suspects] == ["test"]
    assert {f: f.read_bytes() for f in Path("set").rglob("*") if f.is_file()} == before
    page = Path(result.page).read_text("utf-8")
    assert page.count("<img") == 4 and "<b>$x$" not in page and "model&#39;s opinion" in page

    edit(result.manifest, lambda row: row["suggested"] or row["label"])
    mended = items_of(result.manifest)
    assert Counter(item.split for item in mended) == {"train": 60, "val": 15, "test": 15}
    assert [i.split for i in mended if i.label != AWKWARD[int(i.path.name[2])]] == ["test"]
    edited = Path(result.manifest).read_bytes()
    assert transferlab.review("set", **small).manifest != result.manifest
    assert Path(result.manifest).read_bytes() == edited


def test_select_passes_over_duplicates_and_its_table_joins_the_labelled(small, monkeypatch):
    write_classes(Path("set"), AWKWARD, 2)
    write_classes(Path("pool"), ["0", "1", "2"], 8, seed=1)
    for place, file in enumerate(sorted(Path("set").glob("*/*"))):
        Image.open(file).resize((72, 58)).save(f"pool/labelled-{place}.jpg", quality=90)
    for place in range(5):
        picture([1, 0, 0]).save(f"pool/0/again-{place}.jpg", quality=90 + place)
    Path("pool/bad.jpg").write_text("no picture")
    result = transferlab.select("pool", data_root="set", count=30, **small)
    assert (len(result.selected), result.pool, result.already_labelled) == (24, 36, 6)
    assert result.unreadable == [str(Path("pool/bad.jpg"))]
    with pytest.raises(InputError, match="has no label"):
        items_of(result.manifest)
    tints = ["007", f"'{AWKWARD[1]}", AWKWARD[2]]
    edit(result.manifest, lambda row: row["label"] or tints[int(Path(row["path"]).parent.name)])
    assert Counter(item.label for item in items_of(result.manifest)) == dict.fromkeys(AWKWARD, 10)

    monkeypatch.setattr(select, "_SHORTLIST", 10)
    whole = transferlab.select("pool", data_root="set", count=4, **small).selected
    monkeypatch.setattr(select, "_PIECE", 7)
    in_pieces = transferlab.select("pool", data_root="set", count=4, **small).selected
    assert [each.path for each in in_pieces] == [each.path for each in whole] and len(whole) == 4


def test_select_refuses_a_pool_with_nothing_to_choose(small):
    write_classes(Path("set"), ["a", "b"], 2)
    Path("empty").mkdir()
    shutil.copytree("set", "copy")
    causes = {"empty": "no images", "absent": "does not exist", "copy": "4 of its images are label"}
    for pool, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            transferlab.select(pool, data_root="set", **small)


@given(st.integers(0, 1000))
def test_picks_cover_what_is_uncertain_and_not_yet_labelled(seed):
    rng = np.random.default_rng(seed)
    kinds = np.repeat(np.arange(8), 20)
    pool = np.float32(rng.normal(size=(8, 64))[kinds] + 0.05 * rng.normal(size=(160, 64)))
    # The model is sure of kinds 0 and 1, and kinds 2 and 3 have labels.
    weights, labelled = np.where(kinds < 2, 0.001, 1), pool[40:80:5]
    picked = kinds[acquisition.choose(pool, weights, labelled, 4)]
    assert sorted(picked) == [4, 5, 6, 7]


def write_patients(side, root=None):
    """Patients 0 to 5 are for training, 6 and 7 for validation, and 8 and 9 for the test."""
    for patient, split in enumerate(["train"] * 6 + ["val"] * 2 + ["test"] * 2):
        folder = Path(root or f"set/{split}/{'ab'[patient % 2]}")
        folder.mkdir(parents=True, exist_ok=True)
        picture([patient, ord(side)], patient % 2).save(folder / f"{patient}{side}.png")


def test_select_gives_its_picks_their_groups_and_offers_nothing_held_out(small):
    write_patients("L")
    write_patients("R", "pool")
    Image.open("set/test/a/8L.png").transpose(Image.FLIP_LEFT_RIGHT).save("pool/77R.png")
    pattern = {"group_pattern": r"^(\d+)"}
    result = transferlab.select("pool", data_root="set", **pattern, **small)
    assert sorted(Path(each.path).stem for each in result.selected) == [f"{n}R" for n in range(6)]
    reasons = {Path(name).stem: why for name, why in result.left_out_images.items()}
    assert reasons == {f"{n}R": f"its group, {n}, is held out" for n in range(6, 10)} | {
        "77R": "duplicates test/a/8L.png, which is held out"
    }
    edit(result.manifest, lambda row: row["label"] or row["suggested"])
    assert all(item.own_group == item.path.stem[:-1] for item in items_of(result.manifest))
    assert transferlab.check(result.manifest, **pattern).counts["train"] == 12

    write_patients("X", "more")
    again = transferlab.select("more", data_root=result.manifest, count=2, **small)
    assert "Fill in the empty labels and groups" in again.headline()
    edit(again.manifest, lambda row: row["label"] or row["suggested"])
    with pytest.raises(InputError, match="no group to 2 images"):
        items_of(again.manifest)


def test_a_pattern_on_the_path_sees_it_from_inside_the_pool(small):
    for patient in range(9):
        write_classes(Path("set", f"p{patient}"), ["a", "b"], 1, patient)
    write_classes(Path("pool"), ["p20"], 1, 20)
    patterns = {"group_pattern": "^([^/]+)/", "label_pattern": "/([ab])/"}
    result = transferlab.select(Path("pool").absolute(), data_root="set", **patterns, **small)
    edit(result.manifest, lambda row: row["label"] or "a")
    assert {i.own_group for i in items_of(result.manifest)} == {f"p{n}" for n in (*range(9), 20)}


def test_evaluate_keeps_a_runs_groups_on_a_new_folder_and_lists_what_it_leaves_out(client, small):
    write_patients("L")
    trained = transferlab.probe("set", group_pattern=r"^(\d+)", **small)
    shutil.rmtree("set")
    write_patients("R", "new/a")
    result = transferlab.evaluate(trained, data_root="new", save_dir="scored")
    assert (result.count, result.left_out) == (2, 8)
    assert result.left_out_images["a/0R.png"] == "a model has trained on its group, 0"
    with open("scored/left_out.csv") as stream:
        assert dict([*csv.reader(stream)][1:]) == result.left_out_images
