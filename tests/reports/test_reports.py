import re
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import AWKWARD, TINY

import transferlab
from transferlab.evaluation.predictions import Predictions
from transferlab.reports import canvas, contact_sheets, tables
from transferlab.reports.model_report import ModelReport
from transferlab.runtime.tasks import Classification
from transferlab.runtime.tasks.classification import softmax

BROWSER = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
names = st.text("=+-@'\t\r\n\", 1a猫", min_size=1, max_size=6)


def predictions(classes, size):
    rng = np.random.default_rng(0)
    labels, texts = np.arange(size) % len(classes), [classes[0] + str(i) for i in range(size)]
    logits = rng.normal(size=(size, len(classes))) + 3 * np.eye(len(classes))[labels]
    return Predictions(Classification(tuple(classes)), texts, texts, texts, labels, softmax(logits))


@pytest.mark.parametrize(
    ("cell", "written"),
    [
        ("=1+1", "'=1+1"),
        ("@x", "'@x"),
        ("-a", "'-a"),
        (" +cmd", "' +cmd"),
        ("-1", "-1"),
        ("007", "007"),
    ],
)
def test_only_formulas_are_escaped(cell, written):
    assert tables.escape(cell) == written


@given(classes=st.lists(names, min_size=2, max_size=4, unique=True))
def test_predictions_read_back_exactly(tmp_path_factory, classes):
    folder, before = tmp_path_factory.mktemp("csv"), predictions(classes, 5)
    tables.write_predictions(folder, "val", before)
    after = tables.read_predictions((folder / "predictions/val.csv").read_bytes().decode())
    assert (after.task, after.paths, after.metrics) == (
        before.task,
        before.paths,
        before.metrics,
    )


@pytest.mark.filterwarnings("error")
def test_any_name_can_be_drawn():
    awkward = [*AWKWARD, r"$\oops$", "\U0010fff0", "a\udcff"]
    assert contact_sheets.contact_sheet([np.zeros((3, 8, 8), np.uint8)] * 6, awkward).startswith(
        b"\x89PNG"
    )
    assert canvas.literal("a\U0010fff0")[0] == "a[U+10FFF0]"


@pytest.mark.skipif(not BROWSER, reason="no Chromium here")
def test_reports_in_a_browser(model, tmp_path):
    from playwright.sync_api import sync_playwright

    hostile = "<script>document.title='run'</script>\"><img src=x>"
    many = [hostile, *(f"class {number}" for number in range(99))]
    then = "Run `transferlab predict RUN`."
    ModelReport("many", {"val": predictions(many, 600)}, {}, otherwise=then).write(tmp_path)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_page()
        fetched = []
        page.on("request", lambda request: fetched.append(request.url))
        page.set_content((model.out / "report.html").read_text("utf-8"))
        text = page.inner_text("body")
        assert all(
            each in text
            for each in (*AWKWARD, "macro F1", "Can its confidence be trusted?", "Least confident")
        )
        widths = page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth)")
        assert len(widths) >= 10 and all(widths)
        picture = page.locator(".gallery img").first
        small = picture.bounding_box()["width"]
        picture.click()
        assert picture.bounding_box()["width"] > 1000 > 4 * small
        page.mouse.click(600, 300)
        assert picture.bounding_box()["width"] == small
        page.set_content((tmp_path / "report.html").read_text("utf-8"))
        assert len(re.findall(rb"/Type /Page\b", page.pdf())) == 1
        assert page.inner_text(".verdict code") == "transferlab predict RUN"
        assert (page.title(), page.locator("img").count()) == ("many", 0)
        assert page.locator(".matrix tbody th").all_inner_texts() == many
        assert [url for url in fetched if not url.startswith("data:")] == []


def test_a_page_never_replaces_another_commands_report(model, photos, tmp_path):
    before = {name: (model.out / name).read_bytes() for name in ("report.html", "split.csv")}
    with pytest.raises(transferlab.InputError, match="another command's report"):
        transferlab.check(photos, save_dir=model.out)
    with pytest.raises(transferlab.InputError, match="another command's report"):
        transferlab.evaluate(model.result, save_dir=model.out)
    assert before == {name: (model.out / name).read_bytes() for name in before}
    for _ in range(2):
        transferlab.check(photos, save_dir=tmp_path)
    with pytest.raises(transferlab.InputError, match="another command's report"):
        transferlab.compare(model.result, model.out, data_root="photos", save_dir=tmp_path)
    with pytest.raises(transferlab.InputError, match="another command's report"):
        transferlab.finetune(photos, **TINY, save_dir=tmp_path)
    assert "<title>Audit of" in (tmp_path / "report.html").read_text("utf-8")
