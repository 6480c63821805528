"""The recipes in docs/architecture.md, applied to a copy of the source."""

import json
import re
import shutil
import sys

import mlflow
import numpy as np
import pandas as pd
import pytest
from support import ROOT, environment, flags, run

PAGE = (ROOT / "docs/architecture.md").read_text()
METRIC, KIND, COMMAND = re.findall(r"```py\n(.*?)```", PAGE, re.S)
IMPORTS = """
from transferlab.commands.base import command
from transferlab.config import Options, setting
from transferlab.data.options import DataOptions
from transferlab.results import Result
"""
KIND_IMPORTS = """
from dataclasses import dataclass
from typing import ClassVar
from .ordinal import Ordinal
from .task import Array
"""


@pytest.fixture
def package(tmp_path):
    return shutil.copytree(ROOT / "src/transferlab", tmp_path / "src/transferlab")


def command_of(package):
    env = environment(PYTHONPATH=str(package.parent))
    return lambda *words: run(sys.executable, "-m", "transferlab", *words, env=env).stdout


def test_a_kind_of_target_travels_with_the_model(client, package, photos, tmp_path):
    (package / "runtime/tasks/stages.py").write_text(KIND_IMPORTS + KIND)
    kinds = package / "runtime/tasks/__init__.py"
    listed = kinds.read_text().replace("= [Classification,", "= [Stages, Classification,")
    kinds.write_text(listed.replace("from .task ", "from .stages import Stages\nfrom .task "))
    # Labels that mean nothing leave every stage likely, so the median is often not the likeliest.
    files = sorted(photos.rglob("*.png"))
    rows = [f"{file},stage {row % 5}" for row, file in enumerate(files)]
    (table := tmp_path / "stages.csv").write_text("\n".join(["path,label", *rows]))

    options = flags(data_root=table, task="stages", model_name="resnet18.a1_in1k", img_size=32)
    result = json.loads(command_of(package)("probe", *options, "--json"))
    found = json.loads(command_of(package)("predict", result["run_id"], *files, "--json"))
    by_stage = [sorted(each["probabilities"].items()) for each in found["predictions"]]
    shares = np.array([[share for _, share in each] for each in by_stage])
    medians = (shares.cumsum(1) < 0.5).sum(1)
    assert (medians != shares.argmax(1)).any()
    # This process has never heard of the kind, so these answers come from the model's own code.
    model = mlflow.pyfunc.load_model(result["model_uri"])
    served = model.predict(pd.DataFrame({"image": [file.read_bytes() for file in files]}))
    predicted = [each["label"] for each in found["predictions"]]
    assert list(served["label"]) == predicted == [f"stage {stage}" for stage in medians]


def test_a_metric_and_a_command_each_touch_one_file(client, package, photos):
    (package / "commands/count.py").write_text(IMPORTS + COMMAND)
    with (package / "runtime/tasks/classification/metrics.py").open("a") as metrics:
        metrics.write(f"METRICS += ({METRIC},)")

    def call(*words):
        return command_of(package)(*words, "--data-root", photos)

    assert call("count", "--split", "val") == "18 images.\n"
    options = flags(monitor="worst_recall", trials=2, epochs=1, finalists=1, confirm_seeds=2)
    spec = ROOT / "sweeps/synthetic.yaml"
    result = json.loads(call("sweep", spec, *options, "--json"))
    assert " worst recall is " in result["verdict"]
    metrics = client.get_run(result["best"]["run_id"]).data.metrics
    assert {"val_worst_recall", "best_val_worst_recall", "test_worst_recall"} <= metrics.keys()
