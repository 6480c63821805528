"""`review` and `select`."""

import csv
import errno
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import AWKWARD, needs_posix, picture, run, write_classes

import transferlab
from transferlab import InputError
from transferlab.data import audit
from transferlab.data.options import DataOptions
from transferlab.evaluation.predictions import Predictions
from transferlab.reports import tables
from transferlab.runtime.tasks import Multilabel, Ordinal, Regression
from transferlab.studies.labelling import acquisition, doubts, select


@pytest.fixture
def small(backbone_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return {"model_name": "test_resnet", "weights": backbone_file, "img_size": 32}


def rows_of(manifest):
    with open(manifest, encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def edit(manifest, change):
    """Each row's label, as a spreadsheet in Germany saves it."""
    rows = rows_of(manifest)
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
    result = transferlab.review("set", **small)
    assert {each.path: each.suggested for each in result.suspects + result.test_suspects} == wrong
    assert [each.split for each in result.test_suspects] == ["test"]
    assert {f: f.read_bytes() for f in Path("set").rglob("*") if f.is_file()} == before
    page = Path(result.page).read_text("utf-8")
    assert page.count("data:image") == 4 and "<b>$x$" not in page and "model&#39;s opinion" in page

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
    assert "Give them labels and groups" in again.headline()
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


def write_table(classes=("007", "1.50", "True")):
    """A table with a user's own names for its columns, and names that a spreadsheet changes."""
    write_classes(Path("set"), "012", 8)
    rows = [
        [f.relative_to("set"), classes[int(f.parent.name)], f"{n // 2:04}", "=cam, é", f"s{n}"]
        for n, f in enumerate(sorted(Path("set").glob("*/*")))
    ]
    tables.write(Path("set/table.csv"), ["file", "kind", "lot", "camera", "score"], rows)
    return {"data_root": "set/table.csv", "label_column": "kind", "group_column": "lot"}


def facts(data):
    found = audit.load(DataOptions(**data)).splits
    return {(i.path, i.label, i.own_group) for items in found.values() for i in items}


def test_the_table_keeps_the_users_other_columns_from_round_to_round(small):
    data = write_table()
    first = transferlab.review(**data, **small).manifest
    second = transferlab.review(first, **small).manifest
    ours = {"path", "label", "suggested", "score", "group"}
    theirs = {row["file"]: row for row in rows_of("set/table.csv")}
    for manifest in (first, second):
        assert facts(data | {"data_root": manifest}) == facts(data)
        assert facts({"data_root": manifest}) == facts(data)
        for row in rows_of(manifest):
            assert set([*row][:-1]) - ours == {"file", "lot", "camera", "original score"}
            given = theirs[row["file"]]
            assert row["path"].endswith(str(Path(given["file"])))
            assert (row["camera"], row["original score"]) == (given["camera"], given["score"])


@pytest.mark.skipif(not shutil.which("soffice"), reason="no LibreOffice here")
def test_the_table_survives_a_spreadsheet(small, tmp_path):
    data = write_table()
    manifest = transferlab.review(**data, **small).manifest
    office = ["soffice", f"-env:UserInstallation={(tmp_path / 'office').as_uri()}", "--headless"]
    run(*office, "--infilter=CSV:44,34,76", "--convert-to", "xlsx", manifest)
    run(*office, "--convert-to", "csv:Text - txt - csv (StarCalc):44,34,76", "labels.xlsx")
    assert {row["label"] for row in rows_of("labels.csv")} >= {"7", "1.5"}
    assert facts({"data_root": "labels.csv"}) == facts({"data_root": "labels.xlsx"}) == facts(data)


def test_names_that_a_spreadsheet_respells_are_put_back(small):
    data = write_table()
    manifest = transferlab.review(**data, **small).manifest
    edit(manifest, lambda row: {"007": "7", "1.50": "1.5", "True": "TRUE"}[row["label"]])
    assert facts({"data_root": manifest}) == facts(data)


@needs_posix
def test_names_with_spaces_and_newlines_come_back_as_they_were(small):
    classes = [" a", "a", "b\nc", "[1]", "7", "07"]
    for seed, name in enumerate(classes):
        write_classes(Path("set"), [name], 4, seed)
    manifest = transferlab.review("set", **small).manifest
    assert facts({"data_root": manifest}) == facts({"data_root": "set"})
    assert {item.label for item in items_of(manifest)} == set(classes)


def test_labels_are_refused_for_other_pictures_of_the_same_names(small):
    write_classes(Path("set"), "ab", 4)
    manifest = Path(transferlab.review("set", **small).manifest)
    shutil.move("set", "moved")
    assert len(items_of(shutil.copy(manifest, "moved"))) == 8
    for place, file in enumerate(Path("moved").glob("a/*")):
        picture(place).save(file)
    with pytest.raises(InputError, match=r"does not belong to these images.* 4 files"):
        items_of("moved/labels.csv")


def test_a_full_disk_leaves_no_table_that_is_cut_off(small, monkeypatch):
    def fill_up(stream, rows):
        stream.write("path,label\n")
        raise OSError(errno.ENOSPC, "No space left on device")

    write_classes(Path("set"), "ab", 4)
    monkeypatch.setattr(tables, "write_rows", fill_up)
    with pytest.raises(OSError, match="No space"):
        transferlab.review("set", **small)
    assert not any(Path("review").iterdir())


def test_review_lists_nothing_where_it_disputes_nothing(small):
    write_classes(Path("set"), "ab", 12)
    result = transferlab.review("set", **small)
    assert (result.disputed, result.suspects) == (0, [])
    assert "nothing to correct" in result.headline()
    assert "nothing to check" in Path(result.page).read_text("utf-8")


def disputes(task, labels, values, group_size=1):
    names = [str(place // group_size) for place in range(len(labels))]
    scores = Predictions(task, names, names, names, task.encode(labels), np.array(values))
    return doubts.disputes(scores, scores)


def test_a_far_grade_is_doubted_before_a_near_one():
    values = [[0.01, 0.99, 0], [0.1, 0.1, 0.8], [0.6, 0.4, 0]]
    found = disputes(Ordinal(("low", "mid", "high")), ["low"] * 3, values)
    assert [(each.row, each.suggested) for each in found] == [(1, "high"), (0, "mid")]
    assert [each.score for each in found] == pytest.approx([1.7, 0.99])


@pytest.mark.parametrize("unit", [1e-6, 1, 1e9])
def test_a_number_is_doubted_by_its_error_in_any_unit(unit):
    truth = np.arange(20.0)
    labels = [*map(repr, ((truth + np.array([9, -40] + [1, -1] * 9)) * unit).tolist())]
    found = disputes(Regression.for_labels(labels), labels, truth[:, None] * unit)
    assert [each.row for each in found] == [1, 0]
    assert [each.score for each in found] == pytest.approx([40, 9], rel=1e-4)


def test_a_number_that_is_off_alone_is_doubted_before_a_group_that_is_off_together():
    errors = np.array([12] * 3 + [9, 0, 0] + [1] * 18)
    labels = [*map(str, np.arange(24) - errors)]
    found = disputes(Regression(), labels, np.arange(24.0)[:, None], group_size=3)
    assert [each.row for each in found] == [3, 0, 1, 2]


def test_of_several_labels_the_doubted_ones_are_named():
    task = Multilabel(("a", "b", "c"), thresholds=(0.2, 0.2, 0.2))
    values = [[0.9, 0.4, 0.4], [0.9, 0.7, 0.1], [0.01, 0.1, 0.8]]
    worst, other = disputes(task, ['["a"]'] * 3, values)
    assert (worst.row, worst.doubted, worst.suggested) == (2, ("a", "c"), '["c"]')
    assert worst.doubt == "may not be a (99.0%) and may also be c (80.0%)"
    assert (other.row, other.doubted, other.suggested) == (1, ("b",), '["a", "b"]')


def test_doubt_between_far_grades_or_on_any_one_label_is_most_worth_a_label():
    grades = np.array([[0.5, 0, 0.5], [0.5, 0.5, 0], [0, 1, 0]])
    assert doubts.uncertainty(Ordinal(("0", "1", "2")), grades).tolist() == [1, 0.5, 0]
    labels = np.array([[1, 0.5], [0.75, 0.25], [1, 0]])
    assert doubts.uncertainty(Multilabel(("a", "b")), labels).tolist() == [1, 0.5, 0]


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
