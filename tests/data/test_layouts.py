import shutil
import unicodedata

import pytest
from support import SHARED, needs_shared, picture, write_classes

from transferlab import InputError, check
from transferlab.data import files

CLASSES = ["007", "NA", "café, noir"]


@pytest.fixture
def clean(tmp_path):
    for seed, split in enumerate(("train", "val")):
        write_classes(tmp_path / "clean" / split, CLASSES, 3, seed)
    return tmp_path / "clean"


@pytest.fixture
def flat(clean, tmp_path):
    """The same images under Images/<class>/, and their (path, class, split) rows."""
    rows = []
    for split in ("train", "val"):
        shutil.copytree(clean / split, tmp_path / "flat" / "Images", dirs_exist_ok=True)
        rows += [
            (f"{f.parent.name}/{f.name}", f.parent.name, split) for f in (clean / split).glob("*/*")
        ]
    return tmp_path / "flat", sorted(rows)


def same(a, b, **options):
    first, second = check(a, **options), check(b)
    assert not first.problems
    assert (first.classes, first.counts, first.digest) == (
        second.classes,
        second.counts,
        second.digest,
    )


def test_untidy_folders_read_as_clean_ones(clean, tmp_path):
    inner = tmp_path / "zip" / "wrapper"
    shutil.copytree(clean / "train", inner / "Training")
    shutil.copytree(clean / "val", inner / "VALID")
    cat = inner / "Training" / "NA"
    (cat / "deep" / "er").mkdir(parents=True)
    first, second, third = sorted(cat.glob("*.png"))
    first.rename(cat / "deep" / "er" / "A.PNG")
    second.rename(cat / "no extension")
    (cat / "deep" / "loop").symlink_to(cat)
    (inner / "VALID" / CLASSES[2]).rename(
        inner / "VALID" / unicodedata.normalize("NFD", CLASSES[2])
    )
    for junk in (".DS_Store", "._a.png", "Thumbs.db", "notes.txt", "sizes.csv", "train.txt"):
        for folder in (cat, inner, inner / "VALID", inner.parent):
            (folder / junk).write_text("some,words")
    for hidden in (inner.parent / "__MACOSX", cat / ".ipynb_checkpoints"):
        hidden.mkdir()
        shutil.copy(third, hidden)
    same(tmp_path / "zip", clean)


def test_a_class_may_be_called_train(tmp_path):
    assert check(write_classes(tmp_path, ["bus", "train"], 4)).classes == ["bus", "train"]


def test_val_is_split_from_train_where_only_test_is_given(clean):
    (clean / "val").rename(clean / "test")
    assert check(clean).counts == {"train": 6, "val": 3, "test": 9}


@pytest.mark.parametrize(
    "line",
    [
        "{path}\t{number}\n",
        "{path}   {number} \r\n\r\n",
        "{path} {number}.0\n",
        "{path}\n",
        "Images/{path}\t{name}\n",
    ],
)
def test_list_files(clean, flat, line):
    root, rows = flat
    for split, file in (("train", "Train.txt"), ("val", "Eval.txt")):
        text = "".join(
            line.format(path=path, name=name, number=2 - CLASSES.index(name))
            for path, name, its in rows
            if its == split
        )
        (root / file).write_text(text, "utf-8-sig", newline="")
    same(root, clean)


@pytest.mark.parametrize("names", ["a 1\nb 2\nc 0", "c\na\nb\n", "1 a\n2 b\n0 c"])
def test_a_class_name_file_names_the_numbers(flat, names):
    root, rows = flat
    (root / "classes.txt").write_text(names)
    lines = [f"{path} {CLASSES.index(name)}" for path, name, _ in rows[1:]]
    (root / "train.txt").write_text("\n".join(lines), "utf-8")
    found = check(root)
    assert {c: sum(n[c] for n in found.class_counts.values()) for c in found.classes} == {
        "a": 6,
        "b": 6,
        "c": 5,
    }


def test_the_published_layout_drops_folder_numbers_and_reads_a_test_list_without_labels(tmp_path):
    write_classes(tmp_path / "Images", ["001.ak47", "012.binoculars"], 3)
    for index, file in enumerate(("Train.txt", "Eval.txt", "Test.txt")):
        labels = ("\t0", "\t1") if index < 2 else ("", "")
        text = f"001.ak47/0-0-{index}.png{labels[0]}\n012.binoculars/0-1-{index}.png{labels[1]}"
        (tmp_path / file).write_text(text)
    assert check(tmp_path).class_counts["test"] == {"ak47": 1, "binoculars": 1}


@pytest.mark.parametrize(
    ("head", "row", "options"),
    [
        ("path,label,split\n", '"{0}","{1}",{2}\n', {}),
        (
            "\ufeffMy photos;;\r\n;;\r\n File Name ; LABEL;Split \r\n",
            "Images\\{3}; {1} ;{4}\r\n;;\r\n",
            {},
        ),
        ("sep=\t\nsplit\tnotes\tclass\timage\n", "{2}\t\t{1}\t{0}\n", {}),
        ("Bild;Art;split\n", "{0};{1};{2}\n", {"path_column": "bild", "label_column": "Art"}),
    ],
)
def test_manifests(clean, flat, head, row, options):
    root, rows = flat
    body = "".join(row.format(*r, r[0].replace("/", "\\"), r[2].upper()) for r in rows)
    (root / "list.csv").write_text(head + body, "utf-8", newline="")
    same(root, clean, **options)
    same(root / "list.csv", clean, **options)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"path,label\n007/0-0-0.png,\n", "line 2 has no label"),
        (b"path,label\n007/0-0-0.png,a,b\n", "more cells"),
        (b'path,label\n007/0-0-0.png,"a\n007/0-0-1.png,b\n', "quote"),
        (b"path,label,split\n007/0-0-0.png,a,later\n", "'later'"),
        (b"path,label,split\n007/0-0-0.png,a,train\n007/0-0-0.png,b,train\n", "both 'a' and 'b'"),
        (b"path,label,label\n007/0-0-0.png,a,b\n", "two label columns"),
        (b"bild,art,ort\n007/0-0-0.png,a,x\nNA/0-1-0.png,a,y\n007/0-0-1.png,b,y\n", "art, ort"),
        ("path,label\n007/0-0-0.png,é\n".encode("cp1252"), "UTF-8"),
        ("path,label\n007/0-0-0.png,a\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_an_unclear_manifest_names_the_cause(flat, text, cause):
    (flat[0] / "list.csv").write_bytes(text)
    for given in (flat[0], flat[0] / "list.csv"):
        with pytest.raises(InputError, match=cause):
            check(given)


def test_a_word_among_class_numbers_is_refused(flat):
    (flat[0] / "train.txt").write_text("NA/0-1-0.png 1\nNA/0-1-1.png #N/A\n007/0-0-0.png 0")
    with pytest.raises(InputError, match="line 2: '#N/A'"):
        check(flat[0])


def test_a_no_break_space_makes_no_new_class_and_an_empty_manifest_is_named(clean, flat):
    root, rows = flat
    body = "".join(f"{p};{n.replace(' ', chr(160))};{s}\n" for p, n, s in rows)
    (root / "list.csv").write_text(f"path;label;split\n{body}", "utf-8")
    same(root, clean)
    (root / "list.csv").write_text("")
    assert "the file is empty: list.csv" in check(root).notes[0]


def test_saved_predictions_are_not_taken_for_labels(clean):
    before = check(clean).digest
    (clean / "answers.csv").write_text("path,label,confidence\ntrain/007/0-0-0.png,NA,0.5\n")
    assert check(clean).digest == before


def test_folders_that_cannot_be_used_say_why(tmp_path, clean, monkeypatch):
    def refused(root, cause):
        with pytest.raises(InputError, match=cause):
            check(root)

    refused(tmp_path / "absent", "does not exist")
    (tmp_path / "loose").mkdir()
    refused(tmp_path / "loose", "no images")
    picture(0).save(tmp_path / "loose" / "a.png")
    refused(tmp_path / "loose", "no classes")
    assert "only one class" in check(write_classes(tmp_path / "one", ["cat"], 5)).problems[0]
    shutil.copytree(clean / "val", clean / "eval")
    refused(clean, "both the val split")
    (clean / "eval").rename(clean / "extra")
    refused(clean, "mixes split folders")
    monkeypatch.setattr(files, "MAX_IMAGES", 5)
    refused(clean / "train", "limit of 5")


@needs_shared
def test_objects16_is_the_same_in_every_layout(tmp_path):
    source, table = SHARED / "objects16", ["\ufeffPath;Label;Split"]
    (tmp_path / "csv").mkdir()
    (tmp_path / "csv" / "Images").symlink_to(source / "Images")
    for split, file in (("train", "Train.txt"), ("val", "Eval.txt")):
        for line in (source / file).read_text().splitlines():
            name, image = line.split("\t")[0].split("/")
            (tmp_path / "folders" / split / name).mkdir(parents=True, exist_ok=True)
            (tmp_path / "folders" / split / name / image).symlink_to(
                source / "Images" / name / image
            )
            table.append(f"Images\\{name}\\{image};{name};{split}")
    (tmp_path / "csv" / "objects.csv").write_text("\r\n".join(table), "utf-8", newline="")
    same(tmp_path / "folders", source)
    same(tmp_path / "csv", source)
