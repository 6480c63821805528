"""Every part of the benchmarks on a tiny input, so that none rots. No figure is judged."""

import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from support import ROOT, environment, needs_posix, run

from benchmarks.__main__ import PARTS
from benchmarks.home import Home
from transferlab.commands import COMMANDS

PROGRAM = [sys.executable, "-m", "benchmarks"]
TINY = ["--tiny", "--device", "cpu"]
# The first cell of each row, table by table. `interfaces` has tests of its own.
ROWS = {
    "accuracy": [["probe", "auto", "finetune", "fastai", "autogluon"]],
    "finetune": [["transferlab", "plain", "tuned"]] * 2,
    "predict": [["transferlab", "plain"]],
    "predict-large": [["transferlab", "plain"]],
    "synthetic": [["transferlab", "plain"]],
    "kernels": [
        ["training, timm", "training, transferlab", "inference, timm", "inference, transferlab"]
    ],
    "estimates": [["tiny"]],
    "scaling": [["30"]],
    "overhead": [["`finetune`", "`sweep`, 2 trials"]],
    "screening": [["generated"]],
    "strategies": [["random"] * 3 + ["tpe"] * 3 + ["gp"] * 3],
    "costs": [["arthritis=3"]],
    "max-error": [["waste"] * 4 + ["knees"] * 4],
    "unfamiliar": [["probe", "finetune"]],
    "review": [["objects16", "waste"]],
    "review-kinds": [["ordinal", "regression", "multilabel"]],
    "select": [
        ["4 at random", "8 at random", "4 by `select`, at once", "4 by `select`, in four rounds"]
    ],
    "kinds": [
        ["the first run", "classification", "ordinal", "regression", "multilabel"],
        ["classification", "ordinal"],
        ["mean", "least", "most"],
    ],
    "whole-picture": [["generated"]],
    "strips": [["probe", "probe --crop center", "finetune"]],
    "padding": [["waste"]],
    "heat-maps": [["probe", "finetune"], ["probe"]],
    "stamp": [["0"]],
    "gpu-check": [["tests", "probe", "reference", "rows"]],
}
WORDS = {"code", "pruner", "result"}  # The columns, after the first, that hold no figure.
PEERS = ("fastai", "autogluon")  # `make install` has neither.


def cells(line):
    return [cell.strip() for cell in line.split("|")[1:-1]]


@dataclass
class Report:
    done: subprocess.CompletedProcess
    out: Path
    in_process: bool

    def tables(self, part):
        """For each row of each table, its first cell, and the others by their headings."""
        assert not re.search(rf"^Failed:.* {part}[,.]", self.done.stderr, re.M), self.done.stderr
        section = self.done.stdout.split(f"## {part}\n")[1].split("## ")[0]
        found = []
        for text in section.strip().split("\n\n"):
            headings, _, *rows = map(cells, text.splitlines())
            found.append([(r[0], dict(zip(headings[1:], r[1:], strict=True))) for r in rows])
        return found


@pytest.fixture(scope="module", params=[True, pytest.param(False, marks=pytest.mark.slow)])
def report(request, tmp_path_factory):
    """One run of all the parts. It is a process of its own, since they change global settings."""
    out = tmp_path_factory.mktemp("benchmarks")
    words = [*PROGRAM, *PARTS, *TINY, "--out", out, *(["--in-process"] if request.param else [])]
    done = subprocess.run(words, capture_output=True, text=True, cwd=ROOT, env=environment())
    return Report(done, out, request.param)


@needs_posix
@pytest.mark.parametrize("part", [part for part in PARTS if part != "interfaces"])
def test_a_part_reports_a_figure_in_each_cell(part, report):
    tables = report.tables(part)
    assert [[name for name, _ in table] for table in tables] == ROWS[part]
    for name, row in (pair for table in tables for pair in table if pair[0] not in PEERS):
        unmeasured = {h for h in row if "GB" in h and report.in_process}
        figures = [row[heading] for heading in row.keys() - WORDS - unmeasured]
        assert all(re.match(r"-?\d", each) for each in figures), (name, row)


@needs_posix
def test_interfaces_has_an_entry_for_every_command(report):
    alone, on_images, others = map(dict, report.tables("interfaces"))
    assert {name.strip("`") for name in alone | on_images} == COMMANDS.keys()
    assert all(float(row["command, s"]) >= 0 for row in on_images.values())
    assert [float(cell) >= 0 for cell in on_images["`predict`"].values()] == [True] * 3
    assert re.fullmatch(r"\d+ ms", others["a request with 16 images"]["time"])


@needs_posix
def test_accuracy_keeps_its_results_and_draws_them(report):
    results = json.loads((report.out / "accuracy-tiny.json").read_text())
    assert list(results["generated"]) == ["probe", "auto", "finetune"]
    assert (report.out / "accuracy-tiny.png").read_bytes().startswith(b"\x89PNG")


@needs_posix
def test_every_step_of_the_gpu_check_runs_and_is_reported(report):
    steps = json.loads((report.out / "gpu-check.json").read_text())["steps"]
    rows = {name: len(step["rows"]) for name, step in steps.items()}
    assert rows == {"tests": 1, "probe": 2, "reference": 3, "rows": 8}
    assert "skipped" in steps["tests"]["rows"][0]["result"]
    assert "| tuned baseline |" in (report.out / "gpu-check.md").read_text()


@needs_posix
def test_a_step_that_runs_out_of_time_stops_neither_the_next_step_nor_the_next_part(tmp_path):
    words = ["gpu-check", "kernels", *TINY, "--only", "rows", "tests", "--minutes", 0.001]
    done = run(*PROGRAM, *words, "--out", tmp_path, cwd=ROOT, status=1)
    steps = json.loads((tmp_path / "gpu-check.json").read_text())["steps"]
    assert ["stopped after" in step["error"] for step in steps.values()] == [True, True]
    assert "Failed: gpu-check." in done.stderr and "| inference, timm |" in done.stdout


@pytest.mark.slow
def test_screening_runs_the_code_of_another_commit():
    if not (ROOT / ".git").exists():
        pytest.skip("needs a clone")
    done = run(*PROGRAM, "screening", *TINY, "--against", "HEAD", cwd=ROOT)
    assert re.findall(r"\| generated \| (.*?) \|", done.stdout) == ["this version", "HEAD"]


def test_a_failed_process_is_an_error_and_not_a_time(tmp_path):
    with pytest.raises(RuntimeError, match="status 1:\nno good"):
        Home(tmp_path).process(sys.executable, "-c", "raise SystemExit('no good')")


def test_the_docs_name_every_part_and_no_other():
    pages = [ROOT / "README.md", ROOT / "Makefile", *ROOT.glob("docs/*.md")]
    text = "\n".join(page.read_text("utf-8") for page in pages)
    named = re.findall(r"-m benchmarks((?: [a-z][a-z-]*)+)", text)
    assert set(" ".join(named).split()) == PARTS.keys()
    assert all((ROOT / file).exists() for file in re.findall(r"benchmarks/[\w/]+\.py", text))
