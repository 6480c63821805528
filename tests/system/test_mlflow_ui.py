"""MLflow's own UI, served on loopback and read in a browser as wide as a laptop's."""

from pathlib import Path

import pytest
from support import free_port, mlflow_server

import transferlab

SPEC = """
settings: {recipe: lines, data_root: "builtin:lines", epochs: 2}
points: [{lr: 0.00001}, {lr: 0.005}, {lr: 0.001}]
objective: accuracy
finalists: 1
confirm_seeds: 2
"""


def follow(page, label):
    """The tab that a link opens. Playwright refuses to click one that something lies over."""
    with page.expect_popup() as opened:
        page.get_by_role("link", name=label, exact=True).first.click()
    return opened.value


def column(page, name, rows):
    """The cells of the table of runs, from the top. They must show without any scrolling."""
    cells = [page.locator(f'[row-index="{row}"] [col-id*="{name}"]') for row in range(rows)]
    texts = [cell.filter(has_text=".").inner_text() for cell in cells]
    grid, box = page.locator(".ag-root").bounding_box(), cells[0].bounding_box()
    assert box["x"] + box["width"] <= grid["x"] + grid["width"]
    assert not page.locator(f'[row-index="{rows}"] [col-id*="{name}"]').filter(has_text=".").count()
    return [*map(float, texts)]


def test_a_studys_links_can_be_clicked_and_its_table_shows_the_scores(client, browser, tmp_path):
    Path("spec.yaml").write_text(SPEC)
    result = transferlab.sweep("spec.yaml")
    with mlflow_server(tmp_path, f"sqlite:///{tmp_path}/mlflow.db", free_port()) as server:
        context = browser.new_context(viewport={"width": 1440, "height": 900})
        context.set_default_timeout(90_000)
        context.route(lambda url: not url.startswith(server), lambda route: route.abort())
        page = context.new_page()
        page.goto(f"{server}/{result.ui[result.ui.index('#') :]}")

        for label, text in [
            ("Report", "Which settings"),
            ("The saved model's report", "Fine-tune"),
        ]:
            with follow(page, label) as tab:
                assert text in tab.frame_locator(".mlflow-html-iframe").locator("h1").inner_text()

        with follow(page, "Trials, ranked") as tab:
            ranked = sorted(result.trials, key=lambda trial: -trial.value)
            scores = column(tab, "best_val_accuracy", len(ranked))
            assert scores == pytest.approx([trial.value for trial in ranked], abs=1e-3)
            # The experiment's own table must not keep the study's filter.
            tab.goto(f"{server}/#/experiments/0/runs")
            tab.reload()
            tab.get_by_role("link", name=result.study).wait_for()

        with follow(page, "Finalists, ranked") as tab:
            tab.get_by_role("link", name="saved]").click()
            tab.get_by_text("Logged models (1)").wait_for()
            with follow(tab, "generated-lines-linecnn-finetune") as model:
                model.get_by_text("Its report").wait_for()
        context.close()
