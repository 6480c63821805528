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
