"""Input as other tools leave it: placeholders, slips, archives, exports and files that balloon."""

import io
import json
import unicodedata
import zipfile
from collections import Counter
from urllib.parse import quote

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import picture, write_classes

from transferlab import InputError, check
from transferlab.data import in_memory
from transferlab.data.reading import spellings


def png(seed):
    stream = io.BytesIO()
    picture(seed, size=(24, 24)).save(stream, "PNG")
    return stream.getvalue()


IMAGES, LABELS = [*map(png, range(24))], ["glass", "paper"] * 12


def table(folder, labels, names=None, cells=None):
    names = names or [f"p{n}.png" for n in range(len(labels))]
    for name, content in zip(names, IMAGES, strict=False):
        (folder / name).write_bytes(content)
    pd.DataFrame({"image": cells or names, "label": labels}).to_csv(folder / "l.csv", index=False)
    return folder


@pytest.mark.parametrize("cell", ["#N/A", "#REF!", "#DIV/0!", "nan", "NULL", "?", "-", "unlabeled"])
def test_a_cell_that_means_no_label_is_no_class(tmp_path, cell):
    with pytest.raises(InputError, match=r"line 18: .* stands for no label, on 8 images"):
        check(table(tmp_path, LABELS[:16] + [cell] * 8))


def test_a_folder_that_means_no_label_is_no_class(tmp_path):
    write_classes(tmp_path, ["a", "b", "Unsorted", "unknown"], 4)
    with pytest.raises(InputError, match="--exclude Unsorted"):
        check(tmp_path)
    found = check(tmp_path, exclude="Unsorted")
    assert found.classes == ["a", "b", "unknown"] and "'unknown' is read as a name" in str(found)
    assert spellings.placeholders(["+", "-", "NA", "nano"]) == []


@pytest.mark.parametrize(
    ("usual", "slip"),
    [("glass", s) for s in ("glas", "Glass", "galss", "glass.", "gläss")] + [("02", "2")],
)
def test_a_slip_in_a_name_is_refused_with_its_row(tmp_path, usual, slip):
    with pytest.raises(InputError, match=f"line 25: '{slip}', on 1 image, .* slip for '{usual}'"):
        check(table(tmp_path, [*[usual, "03"] * 11, usual, slip]))


def test_names_that_are_meant_to_be_near_are_no_slips():
    apart = Counter({"type_a": 50, "type_b": 2, "cat": 50, "car": 2, "day 10": 50, "day 11": 1})
    apart += Counter({"mouse": 50, "moose": 40, "1": 50, "-1": 2, "C++": 50, "C+": 1})
    assert [*spellings.alike(apart)] == []
    noted = Counter({"mouse": 50, "moose": 5, "a": 50, "A": 2, "7": 9, "007": 8})
    assert [each.is_slip for each in spellings.alike(noted)] == [False] * 3


def test_class_numbers_stand_in_their_order():
    images = [png(n) for n in range(36)]
    assert check(images, np.arange(36) % 12).classes == [*map(str, range(12))]


def test_tables_and_arrays_of_other_libraries():
    import torch

    wanted = check(IMAGES, LABELS).digest
    cells = [{"bytes": each, "path": f"{n}.png"} for n, each in enumerate(IMAGES)]
    frame = pd.DataFrame({"image": cells, "label": LABELS})
    assert check(frame).digest == check(pa.Table.from_pandas(frame)).digest == wanted
    assert [source for _, source in in_memory.named(frame)] == IMAGES
    pixels = np.stack([picture(n, size=(24, 24)) for n in range(24)])
    tensor = torch.tensor(pixels / 255, requires_grad=True).permute(0, 3, 1, 2)
    for images in (pixels.astype(np.float32), tensor, list(tensor)):
        assert check(images, LABELS).digest == wanted
    pairs = torch.utils.data.TensorDataset(tensor, torch.arange(24))
    for images, labels in ((pairs, LABELS), (IMAGES, dict(enumerate(LABELS))), (IMAGES, 3)):
        with pytest.raises(InputError):
            check(images, labels)


@pytest.mark.parametrize("empty", [None, np.nan, pd.NA, "", {"bytes": None, "path": None}])
@pytest.mark.parametrize("as_paths", [True, False])
def test_an_empty_image_cell_is_named_or_left_out(tmp_path, empty, as_paths):
    table(tmp_path, LABELS)
    cells = [str(tmp_path / f"p{n}.png") for n in range(24)] if as_paths else list(IMAGES)
    cells[3] = empty
    frame = pd.DataFrame({"image": pd.Series(cells, dtype=object), "label": LABELS})
    with pytest.raises(InputError, match=r"Row 3 .* has no path or image"):
        check(frame)
    found = check(frame, skip_bad=True)
    assert sum(found.counts.values()) == 23 and "no path or image: Row 3" in str(found)
    named = in_memory.named(frame)
    assert (len(named), named[3]) == (24, ("image 3", b""))


def archive(folder, names):
    with zipfile.ZipFile(folder / "set.zip", "w") as opened:
        for name, content in zip(names, IMAGES, strict=False):
            opened.writestr(name, content)
    return folder / "set.zip"


def test_a_zip_with_backslashes_keeps_its_folders(tmp_path):
    found = check(archive(tmp_path, [f"set\\{c}\\{n}.png" for n, c in enumerate(LABELS)]))
    assert (found.classes, sum(found.counts.values())) == (["glass", "paper"], 24)


@pytest.mark.parametrize(
    ("names", "said"),
    [
        (["a/1.png", "a\\1.png"], "different files under the one name a/1.png"),
        (["a/1.png", "./a/1.png"], "different files under the one name"),
        (["a/" + "n" * 280 + ".png"], "cannot take the name 'nnn"),
        (["a", "a/1.png"], "cannot take the name"),
    ],
)
def test_a_zip_whose_names_cannot_all_be_files_is_refused(tmp_path, names, said):
    with pytest.raises(InputError, match=said):
        check(archive(tmp_path, names))


def test_a_zip_with_names_in_a_code_page_says_so(tmp_path):
    file = archive(tmp_path, ["cafX/1.png"])
    file.write_bytes(file.read_bytes().replace(b"cafX", "café".encode("cp850")))
    with pytest.raises(InputError, match=r"names of the files in .* are not in UTF-8"):
        check(file)


def test_label_studio_changes_the_names_of_uploads(tmp_path):
    forms = {"photo ({}).png": "photo_{}.png", "café {}.png": "cafe_{}.png", "猫{}.png": "猫{}.png"}
    pairs = [(own.format(n), new.format(n)) for n in range(8) for own, new in forms.items()]
    names = [unicodedata.normalize("NFD", own) for own, _ in pairs]
    cells = [f"/data/upload/3/0a1b2c3d-{quote(new)}" for _, new in pairs]
    found = check(table(tmp_path, LABELS, names, cells))
    assert found.digest == check(table(tmp_path, LABELS, names)).digest and not found.unreadable


def parquet(file, labels, feature, images=IMAGES):
    cells = [each and {"bytes": each, "path": None} for each in images]
    info = {"huggingface": json.dumps({"info": {"features": {"label": feature}}})}
    pq.write_table(pa.table({"image": cells, "label": labels}).replace_schema_metadata(info), file)


def test_a_missing_shard_is_named(tmp_path):
    for number, part in ((0, slice(12)), (2, slice(12, 24))):
        file = tmp_path / f"train-0000{number}-of-00003.parquet"
        parquet(file, [0, 1] * 6, {"names": ["a", "b"]}, IMAGES[part])
    with pytest.raises(InputError, match=r"Shards are missing: of the 3 .* --include '\*'"):
        check(tmp_path)
    assert sum(check(tmp_path, include="*").counts.values()) == 24


def test_parquet_with_namesakes_a_null_first_image_or_lists_of_classes(tmp_path):
    names = {"names": ["crane", "dog", "crane"]}
    parquet(tmp_path / "a.parquet", [0, 1, 2] * 8, names, [None, *IMAGES[1:]])
    found = check(tmp_path)
    assert found.classes == ["crane (0)", "crane (2)", "dog"]
    assert found.unreadable == ["a.parquet/image/1"]
    parquet(tmp_path / "a.parquet", [[0, 1], [], [1]] * 8, {"feature": {"names": ["a", "b"]}})
    assert (check(tmp_path).task, check(tmp_path).classes) == ("multilabel", ["a", "b"])


@pytest.mark.parametrize("kind", ["text", "images", "list"])
def test_a_small_parquet_file_that_would_fill_the_memory_is_refused(tmp_path, kind):
    value = pa.array([b"x" * 10**6] if kind == "images" else ["x" * 10**6])
    column = pa.DictionaryArray.from_arrays(np.zeros(10**4, np.int32), value)
    column = pa.ListArray.from_arrays([0, 10**4], column) if kind == "list" else column
    file = tmp_path / "a.parquet"
    pq.write_table(pa.table({"a": column}), file, compression="zstd", store_schema=False)
    assert file.stat().st_size < 2000
    with pytest.raises(InputError, match=r"a\.parquet expands to more than its limit of \d00 MB"):
        check(file)


@pytest.mark.parametrize(
    ("row", "times", "said"),
    [
        ('<row r="2000000000"><c><v>1</v></c></row>', 1, "past Excel's limit"),
        ('<row><c r="XFD1"><v>1</v></c></row>', 40_000, "limit of 20,000,000 cells"),
        ('<row><c t="inlineStr"><is><t>LONG</t></is></c></row>', 1, "its limit of 20 MB"),
    ],
)
def test_a_small_workbook_that_would_fill_the_memory_is_refused(tmp_path, row, times, said):
    stream = io.BytesIO()
    openpyxl.Workbook().save(stream)
    rows = f"<sheetData>{row.replace('LONG', 'x' * 30_000_000) * times}</sheetData>".encode()
    with (
        zipfile.ZipFile(stream) as empty,
        zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as book,
    ):
        for name in empty.namelist():
            content = empty.read(name).replace(b"<sheetData></sheetData>", b"<sheetData/>")
            book.writestr(
                name, content.replace(b"<sheetData />", rows).replace(b"<sheetData/>", rows)
            )
    with pytest.raises(InputError, match=said):
        check(tmp_path / "a.xlsx")
