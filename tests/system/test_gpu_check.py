"""benchmarks/gpu_check.py on the CPU at a tiny size, so that on a GPU only CUDA is new."""

import json
import sys

from support import ROOT, flags, run

SCRIPT = [sys.executable, ROOT / "benchmarks/gpu_check.py", "--device", "cpu"]


def test_every_part_runs_and_is_reported(tmp_path):
    tiny = flags(**{"images": 48, "img-size": 32, "freeze-epochs": 1, "epochs": 0, "minutes": 60})
    run(*SCRIPT, *tiny, cwd=tmp_path)
    parts = json.loads((tmp_path / "gpu-check.json").read_text())["parts"]
    assert {name: len(part["rows"]) for name, part in parts.items()} == {
        "tests": 1,
        "probe": 2,
        "reference": 3,
        "rows": 8,
    }
    assert "skipped" in parts["tests"]["rows"][0]["result"]
    assert "| tuned baseline |" in (tmp_path / "gpu-check.md").read_text()


def test_a_part_that_runs_out_of_time_does_not_stop_the_next(tmp_path):
    run(
        *SCRIPT,
        "--parts",
        "rows",
        "tests",
        *flags(images=48, minutes=0.001),
        cwd=tmp_path,
        status=1,
    )
    parts = json.loads((tmp_path / "gpu-check.json").read_text())["parts"]
    assert ["stopped after" in part["error"] for part in parts.values()] == [True, True]
