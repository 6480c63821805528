"""The MLproject, the command line and the documented commands."""

import json
import os
import pty
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml
from support import ROOT, TINY, all_runs, artifact, environment, flags, run

from transferlab import InputError
from transferlab.commands import COMMANDS
from transferlab.config import Settings
from transferlab.host import paths

PROJECT = yaml.safe_load((ROOT / "MLproject").read_text())


def test_conda_yaml_and_pyproject_agree():
    conda = yaml.safe_load((ROOT / "conda.yaml").read_text())["dependencies"]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert conda[-1]["pip"] == project["dependencies"]


def test_entry_points_are_commands_and_declare_no_setting():
    assert PROJECT["entry_points"].keys() == {
        "main",
        "demo",
        "synthetic",
        "finetune",
        "probe",
        "auto",
        "transfer",
        "sweep",
        "evaluate",
        "predict",
    }
    for name, entry in PROJECT["entry_points"].items():
        assert entry["command"].split()[2] == ("demo" if name == "main" else name)
        assert not entry.get("parameters", {}).keys() & Settings.model_fields.keys()


def test_mlflow_run_from_a_git_url_works_in_the_callers_folder(client, photos, tmp_path):
    repository = tmp_path / "a repository"
    shutil.copytree(ROOT / "src", repository / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("MLproject", "conda.yaml"):
        shutil.copy(ROOT / name, repository)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init"], ["add", "."], ["commit", "-m", "test"]):
        run(*git, *words, cwd=repository)
    shutil.copytree(photos, "my photos")

    def launch(entry, *more, **options):
        words = list(more) + [
            word for name, value in options.items() for word in ("-P", f"{name}={value}")
        ]
        return run(
            "mlflow", "run", f"file://{repository}", "-e", entry, "--env-manager", "local", *words
        )

    done = launch(
        "finetune", data_root="my photos", lr="1e-4", epochs=1, save_dir="my results", **TINY
    )
    (only,) = all_runs(client)
    assert (only.info.status, only.data.params["config.lr"]) == ("FINISHED", "0.0001")
    assert only.info.run_name.startswith("test_resnet-quick")
    assert (tmp_path / "my results/report.html").exists()
    assert "mlflow ui" in done.stdout and "horizontal flips" in done.stderr
    assert (
        "my photos/val/red"
        in launch(
            "predict", "--run-name", "my-run-1", run=only.info.run_id, images="my photos/val"
        ).stdout
    )
    assert artifact(client, all_runs(client)[0].info.run_id, "predictions.csv").exists()
    assert all_runs(client)[0].info.run_name == "my-run-1"


def test_with_no_known_caller_a_relative_path_is_refused(monkeypatch):
    monkeypatch.setenv(paths.NO_CALLER, "1")
    with pytest.raises(InputError, match="in full"):
        COMMANDS["finetune"].parse({"data_root": "photos"})


def test_commands_import_only_the_heavy_packages_that_they_need(client, photos):
    def heavy(*words, status=0):
        python = [sys.executable, "-X", "importtime", "-m", "transferlab"]
        imported = run(*python, *words, status=status).stderr
        return set(re.findall(r"\| +(torch|mlflow)$", imported, re.MULTILINE))

    assert heavy("finetune", "--help") == heavy("check", "--data-root", photos) == set()
    assert heavy("finetune", "--data-root", "absent", status=2) == set()
    unknown = ["0" * 32, "1" * 32]
    assert (
        heavy("compare", *unknown, status=2) == heavy("resume", unknown[0], status=2) == {"mlflow"}
    )


@pytest.mark.parametrize("words", [["--lr", "-1"], ["--batchsize", "8"], ["--data_root", "absent"]])
def test_bad_input_is_status_2_and_leaves_nothing(words, tmp_path):
    done = run("transferlab", "finetune", *words, status=2, cwd=tmp_path)
    assert (
        "Traceback" not in done.stderr
        and words[-1 if "--data_root" in words else 0][2:] in done.stderr
    )
    assert (done.stdout, os.listdir(tmp_path)) == ("", [])


def test_a_terminal_gets_bars_and_standard_output_gets_only_json(client, photos):
    ours, theirs = pty.openpty()
    words = ["transferlab", "finetune", *flags(data_root=photos, **TINY, epochs=1), "--json"]
    env, shown = environment(TERM="xterm"), b""
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=theirs, env=env) as process:
        os.close(theirs)
        with pytest.raises(OSError), open(ours, "rb", 0) as terminal:
            while piece := terminal.read(4096):
                shown += piece
        assert json.loads(process.stdout.read())["best_epoch"] == 1
    assert re.search(rb"Epoch 1.*left", shown)
