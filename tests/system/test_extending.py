"""The recipes in docs/architecture.md, applied to a copy of the source."""

import json
import re
import shutil
import sys

from support import ROOT, environment, flags, run

METRIC, COMMAND = re.findall(r"```py\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S)
IMPORTS = """
from transferlab.commands.base import command
from transferlab.config import Options, setting
from transferlab.data.options import DataOptions
from transferlab.results import Result
"""


def test_a_metric_and_a_command_each_touch_one_file(client, photos, tmp_path):
    package = shutil.copytree(ROOT / "src/transferlab", tmp_path / "src/transferlab")
    (package / "commands/count.py").write_text(IMPORTS + COMMAND)
    metrics = package / "evaluation/metrics.py"
    added = f"METRICS['worst_recall'] = {METRIC}\nif TYPE_CHECKING:"
    metrics.write_text(metrics.read_text().replace("if TYPE_CHECKING:", added))

    def call(*words):
        env = environment(PYTHONPATH=str(package.parent))
        return run(
            sys.executable, "-m", "transferlab", *words, "--data-root", photos, env=env
        ).stdout

    assert call("count", "--split", "val") == "18 images.\n"
    options = flags(monitor="worst_recall", trials=2, epochs=1, finalists=1, confirm_seeds=2)
    spec = ROOT / "sweeps/synthetic.yaml"
    result = json.loads(call("sweep", spec, *options, "--json"))
    assert "its worst recall is" in result["verdict"]
    metrics = client.get_run(result["best"]["run_id"]).data.metrics
    assert {"val_worst_recall", "best_val_worst_recall", "test_worst_recall"} <= metrics.keys()
