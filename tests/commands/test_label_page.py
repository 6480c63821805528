"""The page of `review` and `select`, in a browser, for each kind of target."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import write_classes

import transferlab
from transferlab.data import audit
from transferlab.data.options import DataOptions
from transferlab.reports import tables
from transferlab.runtime.tasks.multilabel import as_label
from transferlab.studies.labelling import page as labelling_page

NAMES = ['"it\'s", </script><img src=x>', "=1+1", "猫 é"]
NEW = '+new "<b>" класс'
KINDS = ["classification", "ordinal", "regression", "multilabel"]


@pytest.fixture
def page(browser):
    """A tab whose scripts must not fail, and which must ask for nothing but the page."""
    context, troubles = browser.new_context(), []
    page = context.new_page()
    page.on("pageerror", troubles.append)
    page.on("request", lambda r: r.url.endswith("report.html") or troubles.append(r.url))
    yield page
    context.close()
    assert [each for each in troubles if not str(each).startswith(("data:", "blob:"))] == []


@pytest.fixture
def small(backbone_file, client):
    return {"model_name": "test_resnet", "weights": backbone_file, "img_size": 32}


def label_of(kind, tint):
    return {
        "classification": NAMES[tint],
        "ordinal": str(tint),
        "regression": repr(10.5 * tint - 3),
        "multilabel": as_label([[], NAMES[:2], NAMES[2:]][tint]),
    }[kind]


def tint_of(name):
    return int(Path(name).parent.name)


def write_set(kind, wrong=()):
    """72 images in splits and groups of two, with a column that nothing reads."""
    files = sorted(write_classes(Path("set"), "012", 24).glob("*/*"))
    splits = ["train"] * 14 + ["val"] * 6 + ["test"] * 4
    rows = [
        [
            file.relative_to("set").as_posix(),
            label_of(kind, 2 - tint_of(file) if n in wrong else tint_of(file)),
            *(splits[n % 24], f"g{n // 2}", f"note, {n}"),
        ]
        for n, file in enumerate(files)
    ]
    tables.write(Path("set/labels.csv"), ["path", "label", "split", "group", "remark"], rows)
    return {"data_root": "set/labels.csv", "task": kind}, [rows[n][0] for n in wrong]


def answer(page, kind, tint, by_key):
    """Gives the picture in view the label of this tint."""
    if kind == "regression":
        page.keyboard.type(label_of(kind, tint))
    else:
        wanted = (
            json.loads(label_of(kind, tint)) if kind == "multilabel" else [label_of(kind, tint)]
        )
        buttons = page.locator("#classes button")
        names = buttons.locator("span").all_inner_texts()
        on = page.locator("#classes [aria-pressed=true] span").all_inner_texts()
        for name in set(wanted) ^ set(on) if kind == "multilabel" else wanted:
            button = buttons.nth(names.index(name))
            if by_key:
                page.keyboard.press(button.locator("kbd").inner_text())
            else:
                button.dispatch_event("click")
    if kind in ("regression", "multilabel"):
        page.keyboard.press("Enter") if by_key else page.click("#confirm")


def save(page):
    with page.expect_download() as download:
        page.click("#save")
    file = Path("downloads", download.value.suggested_filename)
    download.value.save_as(file)
    return file


def items_of(data_root, **options):
    splits = audit.load(DataOptions(data_root=data_root, **options)).splits
    return {item.path: item for items in splits.values() for item in items}


@pytest.mark.parametrize("kind", KINDS)
def test_label_twenty_images_and_train_on_them(page, small, kind):
    data, _ = write_set(kind)
    write_classes(Path("pool"), "012", 8, seed=1)
    result = transferlab.select("pool", count=22, **data, **small)
    assert result.task == kind and len(result.headline().splitlines()) == 3
    Path("colleague").mkdir()
    page.goto(Path(shutil.copy(result.page, "colleague")).absolute().as_uri())
    assert "guesses" not in page.inner_text("main")
    page.keyboard.press("g")
    assert "The model guesses" in page.inner_text("footer")

    expected = {}
    for place, pick in enumerate(result.selected[:21]):
        assert page.inner_text("#name") == pick.path
        assert page.get_attribute("#picture", "src") == labelling_page._picture(pick.path, 10**5)
        if place == 5:
            page.keyboard.press("s")
            continue
        page.fill("#group", f"=new {place}")
        page.keyboard.press("Enter")
        if place == 7:
            page.click("#skip")
            page.keyboard.press("u")
        if place == 10:
            page.reload()
            assert page.inner_text("#progress") == "10 of 22 done"
            assert page.inner_text("#guess") == ""
        answer(page, kind, tint_of(pick.path), by_key=place % 2)
        label = label_of(kind, tint_of(pick.path))
        expected[Path(pick.path).absolute()] = (label, "train", f"=new {place}")
    saved = save(page)

    before = {p: (i.label, i.split, i.own_group) for p, i in items_of(**data).items()}
    after = {p: (i.label, i.split, i.own_group) for p, i in items_of(saved).items()}
    assert len(expected) == 20 and after == before | expected
    with saved.open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert {row["remark"] for row in rows} == {"", *(f"note, {n}" for n in range(72))}
    assert not any(cell.startswith("=") for row in rows for cell in row.values())
    assert transferlab.check(saved).task == kind
    assert transferlab.probe(saved, **small).scores["test"].images == 12
    with pytest.raises(transferlab.InputError, match="has no label"):
        items_of(result.manifest)


@pytest.mark.parametrize("kind", KINDS)
def test_review_finds_wrong_labels_and_its_page_mends_them(page, small, kind):
    data, wrong = write_set(kind, wrong=(0, 50, 70))
    result = transferlab.review(count=2, **data, **small)
    assert {each.path for each in result.suspects} == set(wrong[:2])
    assert result.test_suspects[0].path == wrong[2]
    first = json.loads(result.model_dump_json())["suspects"][0]
    assert isinstance(first["suggested"], {"regression": float, "multilabel": list}.get(kind, str))
    assert first["doubted"] == ([NAMES[2]] if kind == "multilabel" else [])

    page.goto(Path(result.page).as_uri())
    for suspect in result.suspects:
        assert "The model thinks" in page.inner_text("footer")
        answer(page, kind, tint_of(suspect.path), by_key=True)
    assert page.inner_text("#guess") == "" and "test image" in page.inner_text("#caution")
    page.keyboard.press("Enter")
    assert "Kept" in page.inner_text("#last")
    mended = items_of(save(page))
    left = [path for path, item in mended.items() if item.label != label_of(kind, tint_of(path))]
    assert (len(mended), left) == (72, [Path("set", wrong[2]).absolute()])


def test_a_new_class_the_grid_and_the_zoom(page, small):
    write_classes(Path("set"), ["glass", " metal"], 6)
    write_classes(Path("pool"), "01", 4, seed=1)
    result = transferlab.select("pool", data_root="set", **small)
    page.goto(Path(result.page).as_uri())
    width = page.locator("#picture").bounding_box()["width"]
    page.click("#stage")
    assert page.locator("#picture").bounding_box()["width"] == 3 * width > 2000

    for typed in ("mistake", NEW, "GLASS", "meta"):
        page.keyboard.press("n")
        page.keyboard.insert_text(typed)
        page.keyboard.press("Enter")
        if typed == "mistake":
            page.click("#undo")
    assert page.locator("#classes span").all_inner_texts() == [" metal", "glass", NEW]
    save(page)
    assert page.inner_text("#rare").endswith(f"have fewer: {NEW}.")
    page.click("#view")
    page.locator("figure").nth(5).click(modifiers=["Shift"])
    page.locator("#classes button").nth(2).click()
    assert page.locator("figcaption").all_inner_texts()[3:7] == [f"✓ {NEW}"] * 3 + [
        "Not labelled yet"
    ]
    assert page.locator("main b, main img").count() == 1 + 9

    items = items_of(save(page))
    assert page.inner_text("#rare") == ""
    labels = [items[Path(each.path).absolute()].label for each in result.selected[:6]]
    assert transferlab.probe("downloads/labelled.csv", **small).scores["cv"].images == 18
    assert (labels, len(items)) == ([NEW, "glass", " metal", NEW, NEW, NEW], 18)


def test_the_page_takes_no_text_for_a_number_and_no_label_without_its_group(page, small):
    data, _ = write_set("regression")
    write_classes(Path("pool"), "0", 2, seed=1)
    page.goto(Path(transferlab.select("pool", **data, **small).page).as_uri())
    for typed in ("1,5", "1e999"):
        page.fill("#number", typed)
        page.keyboard.press("Enter")
        assert "Type a number" in page.inner_text("#problem")
    page.fill("#number", "1.5")
    page.click("#save")
    assert "Not saved yet" in page.inner_text("#problem") and page.is_hidden("#saved")


def test_500_of_the_largest_pictures_fit_in_25_megabytes(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (1200, 1600, 3), np.uint8)
    Image.fromarray(noise).save(tmp_path / "noise.bmp")
    inline = labelling_page._picture(tmp_path / "noise.bmp", labelling_page._BYTES // 500)
    assert 12e6 < 500 * len(inline) < 22e6
