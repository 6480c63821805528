"""Data sets as people download or export them: each is read rightly, or refused by name.

A layout is a function that writes 4 images of each of three fruits for training, and perhaps 2 of
each for testing. Every image's true class and split is known, and each is checked.
"""

import itertools
import json
import os
import re
import shlex
import zipfile
from collections import Counter

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import picture

from transferlab import InputError, check
from transferlab.data import cached_rows
from transferlab.data.inventory import take_inventory
from transferlab.data.options import DataOptions
from transferlab.data.reading import layouts

FRUITS = ["fig", "kiwi", "plum"]


class Writer:
    def __init__(self, root):
        self.root, self.truth, self.count = root, {}, 0

    def file(self, name):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        return self.root / name

    def image(self, name, label=None, split=None, seed=None):
        self.count += 1
        picture(self.count if seed is None else seed, size=(24, 24)).save(self.file(name))
        if label is not None:
            self.truth[cached_rows.file_hash(self.root / name)] = label, split

    def images(self, pattern, split=None, labelled=True):
        """Rows of (path, name without extension, fruit, the fruit's number)."""
        rows = []
        for index in range(6 if split in ("val", "test") else 12):
            k = index % 3
            name = pattern.format(c=FRUITS[k], k=k, i=index, n=self.count + 100, g=index // 3)
            self.image(name, FRUITS[k] if labelled else None, split)
            rows.append((name, name.rpartition("/")[2].rpartition(".")[0], FRUITS[k], k))
        return rows

    def masks(self, names):
        for seed, name in enumerate(names):
            picture(seed).convert("L").point(lambda v: 255 * (v > 100)).save(self.file(name))

    def text(self, name, header, line, rows):
        lines = [header] * bool(header) + [
            line.format(p=p, f=p.rpartition("/")[2], s=s, c=c, k=k, i=i, odd=i % 2, hot=hot(k))
            for i, (p, s, c, k) in enumerate(rows)
        ]
        self.file(name).write_text("\n".join(lines) + "\n", "utf-8")

    def both(self, pattern, table=None, header="", line=""):
        for split in ("train", "test"):
            rows = self.images(pattern.replace("SPLIT", split), split)
            if table:
                self.text(table.replace("SPLIT", split), header, line, rows)


def hot(k):
    return ",".join(str(int(k == each)) for each in range(3))


READ, REFUSED = {}, {}


def read(*said):
    """A layout that needs no option. Its notes hold these words."""
    return lambda write: READ.setdefault(write.__name__, (write, said))


def refused(*said, follow=None):
    """A layout whose refusal holds these words. The first advice of the kind `follow` mends it."""
    return lambda write: REFUSED.setdefault(write.__name__, (write, said, follow))


@read("column variety", "sampleSubmission.csv", "no labels: 6 images")
def competition(w):
    w.text("train.csv", "code,variety", "{s},{c}", w.images("train_pics/a{n}.png"))
    tests = w.images("test_pics/a{n}.png", "test", labelled=False)
    w.text("test.csv", "code", "{s}", tests)
    w.text("sampleSubmission.csv", "code,variety", "{s},fig", tests)


@read("example.csv")
def submission_under_another_name(w):
    w.images("train/{c}/{n}.png")
    w.text("example.csv", "file,label", "{f},fig", w.images("test/{n}.png", "test", labelled=False))


@read()
def numbers_as_ids_beside_a_row_count(w):
    w.text("key.csv", ",id,kind", "{i},{s},{c}", w.images("all/{n}.png"))
    w.text("label_map.csv", "id,name", "{k},{c}", [("", "", c, k) for k, c in enumerate(FRUITS)])


@read()
def ids_that_lost_their_zeros(w):
    rows = [(p, str(int(s)), c, k) for p, s, c, k in w.images("all/00{n}.png")]
    w.text("key.csv", "id,label", "{s},{c}", rows)


@read()
def ids_of_files_since_converted(w):
    w.text("key.csv", "scan,label", "{s}.dcm,{c}", w.images("all/s{n}.png"))


@read()
def ids_across_several_folders(w):
    w.text("meta/info.tsv", "ref\tkind", "{s}\t{c}", w.images("images_{g}/x{n}.png"))


@read()
def one_hot_in_each_split(w):
    w.both("SPLIT/x{n}.png", "SPLIT/_labels.csv", "file,fig,kiwi,plum", "{f},{hot}")


@read()
def one_table_per_split_with_namesakes(w):
    w.both("SPLIT/{i}.png", "SPLIT/metadata.csv", "file_name,label", "{f},{c}")


@read()
def tables_beside_namesakes(w):
    w.both("SPLIT_imgs/{i}.png", "fruit_SPLIT.csv", "id,label", "{s},{c}")


@read()
def json_lines(w):
    w.both("SPLIT/{n}.png", "SPLIT/metadata.jsonl", "", '{{"file_name": "{f}", "label": ["{c}"]}}')


@read()
def a_table_over_split_folders(w):
    rows = w.images("TrainSet/x{n}.png", "train") + w.images("TestSet/x{n}.png", "test")
    w.text("all.csv", "name,label", "{s},{c}", rows)


@read()
def a_split_column_under_any_name(w):
    rows = [(p, "Training", c, k) for p, _, c, k in w.images("x/{n}.png", "train")]
    rows += [(p, "PublicTest", c, k) for p, _, c, k in w.images("x/{n}.png", "test")]
    w.text("all.csv", "path,label,Usage", "{p},{c},{s}", rows)


@read()
def a_flag_for_the_split_beside_class_folders(w):
    rows = [(p, "False", c, k) for p, _, c, k in w.images("{c}/{n}.png", "train")]
    rows += [(p, "True", c, k) for p, _, c, k in w.images("{c}/{n}.png", "val")]
    w.text("info.csv", "path,is_val", "{p},{s}", rows)


@read()
def a_flag_named_for_the_test_split(w):
    rows = [
        (p, int(s == "test"), c, k)
        for s in ("train", "test")
        for p, _, c, k in w.images("{n}.png", s)
    ]
    w.text("all.csv", "image,label,test", "{p},{c},{s}", rows)


@read()
def lists_in_a_subfolder(w):
    w.both("set/images/{c}/{n}.png", "set/meta/SPLIT.txt", "", "{c}/{s}")


@read("trainval.txt")
def lists_with_their_union(w):
    rows = {split: w.images("img/{c}/{n}.png", split) for split in ("train", "val", "test")}
    for name, listed in (rows | {"trainval": rows["train"] + rows["val"]}).items():
        w.text(f"lists/{name}.txt", "", "{c}/{f} {k}", listed)


@read()
def lists_of_ids_beside_a_table_of_labels(w):
    rows = {split: w.images("img/x{n}.png", split) for split in ("train", "test")}
    w.text("labels.csv", "id,label", "{s},{c}", rows["train"] + rows["test"])
    for split, listed in rows.items():
        w.text(f"splits/{split}_ids.txt", "", "{s}", listed)


@read()
def a_list_of_the_held_out_images_alone(w):
    w.images("{c}/{n}.png", "train")
    w.text("testing_list.txt", "", "{p}", w.images("{c}/{n}.png", "test"))


@read()
def labels_with_spaces_around_them(w):
    w.both("data/x{n}.png", "data/kind_SPLIT.txt", "", "{s}   {c}")


@read()
def class_folders_with_a_table_for_validation(w):
    w.images("train/{c}/pics/{n}.png", "train")
    w.text("val/boxes.txt", "", "{f}\t{c}\t{i}\t{odd}", w.images("val/pics/v{n}.png", "val"))


@read()
def class_folders_with_a_table_for_the_final_test(w):
    w.images("train/{c}/{n}.png", "train")
    w.text("final_test.csv", "id,label", "{s},{c}", w.images("final_test/t{n}.png", "test"))


@read()
def boxes_in_each_class_folder(w):
    rows = w.images("train/{c}/b{n}.png", "train")
    w.images("test/{c}/b{n}.png", "test")
    for fruit in FRUITS:
        w.text(f"train/{fruit}/boxes.txt", "", "{f} {odd}", [r for r in rows if r[2] == fruit])


@read()
def paths_from_windows(w):
    w.text("l.csv", "path,label", "D:\\work\\old\\{c}\\{f},{c}", w.images("new/{c}/{g}.png"))


@read()
def urls(w):
    w.text("l.csv", "url,label", "https://example.org/a/{f}?v=2,{c}", w.images("got/{n}.png"))


@read()
def label_studio(w):
    line = '{i},1,{c},"/data/upload/7/0a1b2c3d-{f}",{i}.5'
    w.text("export.csv", "id,annotator,fruit,image,lead_time", line, w.images("up/p{n}.png"))


@read()
def names_rather_than_numbers(w):
    w.text("l.csv", "file,label,class_name", "{p},{k},{c}", w.images("x/{n}.png"))


@read()
def a_table_in_each_batch(w):
    for batch in ("monday", "tuesday"):
        w.text(f"{batch}/labels.csv", "file,label", "{f},{c}", w.images(batch + "/{i}.png"))


@read()
def workbook_with_a_title_and_a_sheet_per_split(w):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    for split in ("train", "test"):
        sheet = book.create_sheet(split)
        for row in [["Harvest"], [], ["Photo no", "Sort"]]:
            sheet.append(row)
        for _, stem, fruit, _ in w.images("x/{n}.png", split):
            sheet.append([int(stem), fruit])
    book.save(w.file("key.xlsx"))


@read()
def parquet_of_paths(w):
    rows = w.images("x/{n}.png")
    pq.write_table(
        pa.table({"f": [r[0] for r in rows], "label": [r[2] for r in rows]}), w.file("l.parquet")
    )


@read()
def parquet_shards_with_embedded_images(w):
    features = {"label": {"_type": "ClassLabel", "names": FRUITS}}
    for name in (
        "train-00000-of-00002",
        "train-00001-of-00002",
        "validation-00000-of-00001",
        "test-00000-of-00001",
    ):
        split = name.partition("-")[0].replace("validation", "val")
        rows = w.images("{n}.png", split, labelled=split != "test")
        images = [{"bytes": (w.root / r[0]).read_bytes(), "path": None} for r in rows]
        table = pa.table({"img": images, "label": [-1 if split == "test" else r[3] for r in rows]})
        table = table.replace_schema_metadata(
            {"huggingface": json.dumps({"info": {"features": features}})}
        )
        pq.write_table(table, w.file(f"data/{name}.parquet"))
        for row in rows:
            (w.root / row[0]).unlink()


@read()
def zip_archive(w):
    w.both("fruit/SPLIT/{c}/{n}.png")
    with zipfile.ZipFile(w.file("fruit.zip"), "w") as archive:
        for file in list(w.root.rglob("*.png")):
            archive.write(file, file.relative_to(w.root))
            file.unlink()


@read("no labels: 6 images")
def split_names_inside_longer_names(w):
    w.both("fruit_SPLITing_set/fruit_SPLITing_set/{c}/{n}.png")
    w.images("single_prediction/{n}.png", "test", labelled=False)


@read("no labels: 6 images")
def an_unlabelled_test_folder_with_one_subfolder(w):
    w.images("train/images/{c}/{n}.png")
    w.images("test/unknown/{n}.png", "test", labelled=False)


@read()
def splits_below_the_classes(w):
    w.both("{c}/SPLIT/{n}.png")


@read()
def dated_subfolders(w):
    w.images("{c}/2024-01-0{g}/{n}.png")


@read("sizes.csv", "log.csv", "doubts.txt", "scans/a.dcm", "PNG")
def stray_files(w):
    rows = w.images("{c}/{g}.png")
    w.text("sizes.csv", "file,width,height", "{p},2{odd},24", rows)
    w.text("log.csv", "epoch,loss", "{i},0.{odd}", rows)
    w.text("about.txt", "Pictures such as fig/0.png are of figs.", "Line {i} of prose.", rows)
    w.text("doubts.txt", "", "{p} blurred", rows[:2])
    w.file("scans/a.dcm").write_bytes(bytes(200))


@read()
def a_link_back_and_a_pipe(w):
    w.images("{c}/{n}.png")
    (w.root / "loop").symlink_to(".")
    (w.root / "fig" / "up").symlink_to("../..")
    if hasattr(os, "mkfifo"):
        os.mkfifo(w.root / "fig" / "pipe.png")
        os.mkfifo(w.root / "labels.csv")


@refused("info.csv", "kind, site", follow="--label-column")
def several_columns_could_be_the_label(w):
    w.text("info.csv", "id,kind,site", "{s},{c},s{odd}", w.images("part_{g}/x{n}.png"))


@refused("info.csv", "east, west", follow="--label-column")
def folders_or_a_column(w):
    rows = w.images("east/x{n}.png") + w.images("west/x{n}.png")
    w.text("info.csv", "id,kind", "{s},{c}", rows)


@refused("l.csv", "b/x100.png", follow="--exclude")
def a_name_that_fits_two_files(w):
    rows = w.images("images/x{n}.png")
    w.masks(f"b/{stem}.png" for _, stem, _, _ in rows)
    w.text("l.csv", "id,label", "{s},{c}", rows)


@refused("l.csv", "x100.bmp", "x100.png")
def an_id_that_fits_two_extensions(w):
    w.text("l.csv", "id,label", "{s},{c}", w.images("x{n}.png"))
    w.image("x100.bmp")


@refused("l.csv, line 3", "several labels (fig, kiwi)")
def two_ones_in_a_row(w):
    w.text("l.csv", "id,fig,kiwi,plum", "{s},{hot}", w.images("x{n}.png"))
    w.file("l.csv").write_text(w.file("l.csv").read_text().replace(",0,1,0", ",1,1,0", 1))


@refused("'fig|kiwi'", "several labels")
def labels_joined_in_a_cell(w):
    rows = w.images("x{n}.png")
    w.text("l.csv", "id,label", "{s},{c}", [(*rows[0][:2], "fig|kiwi", 0), *rows[1:]])


@refused("a.csv, b.csv", follow="--exclude")
def two_tables_that_disagree(w):
    rows = w.images("x/{n}.png")
    w.text("a.csv", "path,label", "{p},{c}", rows)
    w.text("b.csv", "path,label", "{p},{odd}", rows)


@refused("test1.txt", "test2.txt")
def several_folds(w):
    first, second = w.images("img/{c}/{n}.png"), w.images("img/{c}/{n}.png")
    for fold, (train, test) in enumerate([(first, second), (second, first)], 1):
        w.text(f"folds/train{fold}.txt", "", "{p}", train)
        w.text(f"folds/test{fold}.txt", "", "{p}", test)


@refused("eval_partition.txt")
def splits_as_numbers(w):
    w.text("eval_partition.txt", "", "{f} {odd}", w.images("{c}/{n}.png"))


@refused("split_flags.txt")
def splits_by_row_number(w):
    w.text("split_flags.txt", "", "{i} {odd}", w.images("{c}/x{n}.png"))


@refused("sets.json", "CSV")
def splits_in_json(w):
    names = [row[0] for row in w.images("{c}/{n}.png")]
    w.file("sets.json").write_text(json.dumps({"train": names[:6], "test": names[6:]}))


@refused("coco.json", "CSV")
def labels_in_json(w):
    rows = w.images("east/{n}.png") + w.images("west/{n}.png")
    images = [{"file_name": path, "category_id": k} for path, _, _, k in rows]
    w.file("coco.json").write_text(json.dumps({"images": images}))


@refused("train", "no classes", follow="--label-pattern")
def labels_in_file_names(w):
    w.images("train/{c}_{n}.png")
    w.images("test/{n}.png", "test", labelled=False)


@refused("no classes", follow="--label-pattern")
def labels_in_file_names_in_each_split(w):
    w.both("SPLIT/{c}-{n}.png")


@refused("east, west", follow="--label-pattern")
def labels_in_file_names_at_each_site(w):
    w.images("east/{c}{n}.png")
    w.images("west/{c}{n}.png")


@refused("study/ann, study/bob", "--group-pattern", follow="--label-pattern")
def people_above_the_classes(w):
    for name in ("ann", "bob", "cy"):
        w.images("study/" + name + "/visit/{c}/{n}.png")


@refused("patient_00", follow="--label-pattern")
def patients_with_one_class_each(w):
    w.images("patient_0{i}/{c}/{n}.png")


@refused("batch0")
def batches_without_labels(w):
    w.images("batch{g}/{n}.png")


@refused("grey", "versions", follow="--exclude")
def versions_of_the_same_pictures(w):
    for path, *_ in w.images("original/{c}/{n}.png"):
        Image.open(w.root / path).convert("L").save(w.file(path.replace("original", "grey")))


@refused("fig/small", "versions", follow="--exclude")
def versions_inside_each_class(w):
    for path, *_ in w.images("{c}/raw/{n}.png"):
        Image.open(w.root / path).resize((16, 16)).save(w.file(path.replace("raw", "small")))


@refused("_mask.png", "masks", follow="--exclude")
def masks_beside_their_images(w):
    w.masks(path.replace(".png", "_mask.png") for path, *_ in w.images("{c}/{n}.png"))


@refused("fig GT", "masks", follow="--exclude")
def a_folder_of_masks_per_class(w):
    w.masks(f"{c}/{c} GT/{stem}.png" for _, stem, c, _ in w.images("{c}/{c}/{n}.png"))


@refused("backup", follow="--exclude")
def a_nested_copy(w):
    for path, *_ in w.images("{c}/{n}.png"):
        w.file(f"backup/{path}").write_bytes((w.root / path).read_bytes())


@refused("test", follow="--exclude")
def an_unlabelled_test_folder_among_the_classes(w):
    w.images("{c}/{n}.png")
    w.images("test/{n}.png", "test", labelled=False)


@refused("harvest", follow="--exclude")
def figures_beside_the_set(w):
    w.images("harvest/{c}/{n}.png")
    w.image("docs/plot.png")


@refused("extra", "mixes split folders", follow="--exclude")
def another_folder_beside_the_splits(w):
    w.both("SPLIT/{c}/{n}.png")
    w.image("extra/a.png")


@refused("answers.csv", "held-out images only")
def labels_for_the_test_images_alone(w):
    w.images("train/{n}.png")
    w.text("test/answers.csv", "file,label", "{f},{c}", w.images("test/{n}.png", "test"))


@refused("examples.csv", follow="--exclude")
def a_table_of_a_few_examples(w):
    w.text("examples.csv", "path,label", "{p},{c}", w.images("{c}/{n}.png")[:2])


@refused("fold1", follow="--label-pattern")
def splits_inside_folds(w):
    w.both("fold1/SPLIT/{c}/{n}.png")
    w.both("fold2/SPLIT/{c}/{n}.png")


@refused("no classes", follow="--label-pattern")
def lists_of_names_that_hold_the_labels(w):
    w.both("images/{c}_{n}.png", "lists/SPLIT.txt", "", "{s}")


@refused("clinic.csv", "patients")
def a_table_with_a_row_for_each_folder(w):
    rows = w.images("{n}/a.png")
    w.text("clinic.csv", "id,finding", "{p},{c}", [(p[:3], s, c, k) for p, s, c, k in rows])


@refused("east/100.json", "'fig'")
def a_json_file_for_each_image(w):
    for path, _, fruit, _ in w.images("east/{n}.png") + w.images("west/{n}.png"):
        w.file(path.replace(".png", ".json")).write_text(json.dumps({"id": 1, "label": fruit}))


@refused("a.dcm", "convert")
def pictures_in_another_format(w):
    w.file("fig/a.dcm").write_bytes(bytes(200))


@refused("a.tar.gz", "unpack")
def an_archive_of_another_kind(w):
    w.file("a.tar.gz").write_bytes(bytes(200))


def assert_right(w, root=None, **options):
    found = take_inventory(DataOptions(data_root=w.root if root is None else root, **options))
    assert not found.unreadable
    assert Counter((i.hash, i.label, i.split or "train") for i in found.items) == Counter(
        (content, label, split or "train") for content, (label, split) in w.truth.items()
    )
    return " ".join(found.notes)


@pytest.fixture
def w(tmp_path):
    return Writer(tmp_path / "set")


@pytest.mark.parametrize("name", READ)
def test_it_is_read_with_no_option(w, name):
    write, said = READ[name]
    write(w)
    notes = assert_right(w)
    assert [words for words in said if words not in notes] == []


@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused_by_name_and_the_advice_works(w, name):
    write, said, follow = REFUSED[name]
    write(w)
    with pytest.raises(InputError) as refusal:
        check(w.root)
    message = str(refusal.value)
    assert [words for words in said if words not in message] == [], message
    if follow:
        value = re.search(rf"{follow} (?:with one of )?('[^']+'|\S+?)[.,]?(\s|$)", message)[1]
        assert_right(w, **{follow[2:].replace("-", "_"): shlex.split(value)[0]})


@pytest.mark.parametrize(
    "names",
    [["bullet_train", "test_tube", "a", "b", "c"], ["mask", "face"], ["with_mask", "no_mask"]],
)
def test_classes_whose_names_look_suspect(w, names):
    for name in names:
        for index in range(4):
            w.image(f"{name}/{index}.png", name)
    assert assert_right(w) == ""


def test_folders_named_as_a_models_classes_are_not_doubted(w):
    REFUSED["labels_in_file_names_at_each_site"][0](w)
    found = take_inventory(DataOptions(data_root=w.root), ["east", "north", "west"])
    assert {item.label for item in found.items} == {"east", "west"}


def test_include_and_exclude(w):
    w.images("colour/{c}/{n}.png")
    w.images("grey/{c}/{n}.png", labelled=False)
    w.image("colour/fig/x_old.png")
    assert_right(w, include="colour/*", exclude="*_old.*")
    assert "13 images" in assert_right(w, exclude=["grey", "colour/fig/x_old.png"])
    with pytest.raises(InputError, match="--exclude gray matches nothing"):
        check(w.root, exclude="gray")


def test_rows_of_excluded_images_are_not_missing_files(w):
    rows = w.images("a/{n}.png") + w.images("b/{n}.png", labelled=False)
    w.text("l.csv", "id,label", "{s},{c}", rows)
    assert_right(w, exclude="b")


def test_a_missing_file_is_not_replaced_by_its_namesake(w):
    w.text("l.csv", "path,label", "{c}/{f},{c}", w.images("x/{c}/{g}.png"))
    (w.root / "x/fig/0.png").unlink()
    assert check(w.root).unreadable == ["fig/0.png"]


def test_a_table_or_archive_may_be_the_data_root(w, tmp_path):
    w.text("annotations/all.txt", "", "{s} {c}", w.images("images/x{n}.png"))
    assert_right(w, w.root / "annotations/all.txt")
    zipped = Writer(tmp_path / "zipped")
    READ["zip_archive"][0](zipped)
    assert_right(zipped, zipped.root / "fruit.zip")
    (zipped.root / "fruit.zip").write_bytes(b"PK\3\4 cut short")
    with pytest.raises(InputError, match=r"Cannot unpack .*fruit\.zip"):
        check(zipped.root / "fruit.zip")


def test_one_split_given_alone_names_the_others(w):
    w.both("SPLIT/{c}/{n}.png", "SPLIT.csv", "path,label", "{p},{c}")
    for alone, other in (("train", "test"), ("train.csv", "test.csv")):
        assert f"Only {alone} is read, and not {other} " in " ".join(check(w.root / alone).notes)


def test_a_dataframe_is_a_manifest(w, monkeypatch):
    rows = [(p, c, s) for s in ("train", "test") for p, _, c, _ in w.images("x/{n}.png", s)]
    monkeypatch.chdir(w.root)
    frame = pd.DataFrame(rows, columns=["photo", "kind", "split"])
    assert_right(w, frame)
    assert_right(w, frame.set_index("photo"))
    assert check(frame).counts["test"] == 6
    with pytest.raises(InputError, match="no column of the DataFrame holds images or paths"):
        check(frame[["kind", "split"]])


def test_a_number_is_one_group_or_class_however_it_is_spelt(w):
    rows = w.images("{n}.png")
    lines = [
        f"{p},{k}{'.0' * (i % 2)},{i // 2}{'.0' * (i % 2)}" for i, (p, _, _, k) in enumerate(rows)
    ]
    w.file("l.csv").write_text("\n".join(["path,label,group", *lines]))
    items = take_inventory(DataOptions(data_root=w.root)).items
    assert ({i.label for i in items}, {i.group for i in items}) == (set("012"), set("012345"))


def test_split_csv_reads_back_as_it_was_written(w, tmp_path):
    for name in ("=1+1", "'=x", "-1"):
        for index in range(4):
            w.image(f"{name}/{index}.png")
    first = check(w.root, save_dir=tmp_path / "audit")
    (tmp_path / "audit/split.csv").rename(w.root / "split.csv")
    again = check(w.root)
    assert (again.layout, again.classes, again.digest) == (
        "manifest split.csv",
        first.classes,
        first.digest,
    )


def test_input_past_a_limit_gets_a_short_refusal(w):
    rows = w.images("{n}.png")
    w.text(
        "l.csv",
        "path,label",
        "{p},{c}",
        rows + [(f"gone{n}.jpg", "", "fig", 0) for n in range(3000)],
    )
    (problem,) = check(w.root).problems
    assert "3,000 files" in problem and len(problem) < 2000
    os.truncate(w.root / "l.csv", 203_000_000)
    with pytest.raises(InputError, match="limit of 100 MB"):
        check(w.root)


def test_a_zip_bomb_is_not_unpacked(w):
    with zipfile.ZipFile(w.file("a.zip"), "w") as archive:
        archive.writestr("fig/a.png", b"")
        archive.getinfo("fig/a.png").file_size = 3 * 10**9
    with pytest.raises(InputError, match=r"would unpack to 3\.0 GB"):
        check(w.root / "a.zip")


def test_twelve_bits_in_sixteen_stop_the_run(w):
    for index in range(8):
        grey = np.asarray(picture(index).convert("L")).astype(np.uint16) * 16
        Image.fromarray(grey).save(w.file(f"{'ab'[index % 2]}/{index}.png"))
    with pytest.raises(InputError, match="16 bits but use 12"):
        check(w.root)


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    w = Writer(tmp_path_factory.mktemp("flat"))
    return w, w.images("pics/im {n}.png")


@settings(max_examples=40)
@given(
    st.sampled_from(["{p}", "{f}", "{s}", "./{p}", "/mnt/elsewhere/{f}", "C:\\pics\\{f}"]),
    st.sampled_from(",;\t|"),
    st.permutations(range(3)),
    st.sampled_from([("path", "label", "n"), ("Bild", "Sorte", "Nr")]),
    st.randoms(),
)
def test_no_way_of_writing_a_table_changes_its_reading(flat, path, gap, order, header, random):
    w, rows = flat
    header, line = (gap.join(each[i] for i in order) for each in (header, (path, "{c}", "{i}")))
    w.text("table.csv", header, line, random.sample(rows, len(rows)))
    assert_right(w)
    assert_right(w, w.root / "table.csv")


def _workbook(w, rows, merged):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for area in merged:
        book.active.merged_cells.add(area)  # Unlike merge_cells, this visits no cell.
    book.save(w.file("key.xlsx"))


def test_cells_merged_downwards_hold_for_each_row_and_a_merged_title_stays_a_title(tmp_path):
    w = Writer(tmp_path)
    rows = [["Harvest"], [], ["file", "label", "split", "group"]]
    merged = ["A1:XFD2", "D16:D1048576", "F1:XFD1048576"]
    expected = []
    for split, fruit in itertools.product(("train", "test"), ("fig", "kiwi")):
        top = len(rows) + 1
        merged += [f"B{top}:B{top + 3}", f"C{top}:C{top + 3}"]
        merged += [f"D{top}:D{top + 3}"] if top < 16 else []
        for number in range(top, top + 4):
            w.file(f"x/{number}.png").touch()
            shown = [fruit, split, f"tree {top}"] if number == top else []
            rows.append([f"x/{number}.png", *shown])
            expected.append((f"x/{number}.png", fruit, split, f"tree {top}"))
    _workbook(w, rows, merged)
    assert layouts.discover(tmp_path, DataOptions(data_root=tmp_path)).entries == expected


def test_a_merged_cell_that_would_widen_every_row_is_refused(tmp_path):
    w = Writer(tmp_path)
    w.file("x/0.png").touch()
    rows = [{"XFD": "note"}, ["file", "label"], *([f"x/{n}.png", "fig"] for n in range(4000))]
    _workbook(w, rows, ["XFD1:XFD1048576"])
    with pytest.raises(
        InputError, match=r"key\.xlsx spans more than the limit of 20,000,000 cells"
    ):
        layouts.discover(tmp_path, DataOptions(data_root=tmp_path))


def test_a_lone_table_of_test_images_with_a_placeholder_label_is_refused(w):
    w.text("test.csv", "path,label", "{p},-1", w.images("x/{n}.png", "test"))
    with pytest.raises(InputError, match=r"test\.csv gives no labels"):
        check(w.root / "test.csv")
