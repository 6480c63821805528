"""Runs what the README, the docs and each --help show, on small inputs under the names they use."""

import json
import re
import shlex
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
from click.testing import CliRunner
from safetensors.torch import save_file
from support import (
    ROOT,
    all_runs,
    caltech_archive,
    flags,
    free_port,
    needs_posix,
    picture,
    responds,
    run,
    started,
    wait_for,
    write_classes,
)

import transferlab
from transferlab.cli.main import cli
from transferlab.commands import COMMANDS, demo
from transferlab.data import caltech
from transferlab.tracking.store import Store

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ALONE = [page for page in PAGES if page.name != "decisions.md"]  # See test_weekly_loop.py.
TEXT = "\n".join(page.read_text("utf-8") for page in ALONE).replace("\\\n", " ")
HELP = "\n".join(CliRunner().invoke(cli, [name, "--help"]).output for name in COMMANDS)
CLASSES = ["blue", "green", "red"]
NETWORK = {"model_name": "test_resnet", "weights": "start.safetensors"}
SHORT = {"img_size": 32, "epochs": 1}
ROW = np.arange(60)
DISEASES = ("miner", "rust", "phoma", "cercospora")
TABLES = {
    "coffee": {"severity": ROW // 20} | {name: ROW >> bit & 1 for bit, name in enumerate(DISEASES)},
    "portions": {"grams": 50 + 2.5 * ROW, "portion": ROW // 2},
}
# Added to each command, where they win over its own options.
SMALLER = {
    "synthetic": {"seeds": 2},
    "finetune": NETWORK | SHORT,
    "probe": NETWORK | {"img_size": 32},
    "review": NETWORK | {"img_size": 32},
    "select": NETWORK | {"img_size": 32},
    "auto": {"model_name": "mobilenetv3_small_100"},
    "transfer": NETWORK | SHORT | {"seeds": 2, "min_steps": 0, "workers": 1},
    "sweep": NETWORK | SHORT | {"trials": 2, "confirm_seeds": 2, "workers": 1},
}


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", TEXT, re.MULTILINE | re.DOTALL)


def lines(start, text=None):
    text = "\n".join(blocks("sh")) if text is None else text
    found = re.findall(rf"^ *({start}.*?)(?: +# .*)?$", text, re.MULTILINE)
    return sorted({" ".join(line.split()) for line in found})


LINES = sorted({*lines("transferlab "), *lines("transferlab [a-z]", HELP)})


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    for name in ("photos", "xrays", "knees", "objects16"):
        write_classes(folder / name, CLASSES, 50)
    for place, file in enumerate(sorted(folder.glob("knees/*/*"))):
        file.rename(file.with_name(f"{place // 2}_{place % 2}.png"))
    for name, columns in TABLES.items():
        files = sorted(write_classes(folder / name, CLASSES, 20).glob("*/*"))
        paths = [file.relative_to(folder / name) for file in files]
        pd.DataFrame({"path": paths, **columns}).to_csv(folder / name / "labels.csv", index=False)
    for seed, name in enumerate(("new-photos", "more-photos"), 1):
        write_classes(folder / name, CLASSES, 2, seed)
    for name in ("photo.jpg", "new.jpg", "a.jpg"):
        picture(7).save(folder / name)
    caltech_archive(folder / "256_ObjectCategories.tar", caltech.FOLDERS)
    transferlab.dataset("caltech16", folder / "caltech", source=folder / "256_ObjectCategories.tar")
    save_file(timm.create_model("test_resnet").state_dict(), folder / NETWORK["weights"])
    (spec,) = blocks("yaml")
    (folder / "my-spec.yaml").write_text(spec)
    return folder


@pytest.fixture(scope="module")
def runs(inputs, empty_store, tmp_path_factory):
    """A store with three fine-tunes, the first of them registered."""
    folder = tmp_path_factory.mktemp("runs")
    shutil.copyfile(empty_store, folder / "mlflow.db")
    small = NETWORK | SHORT | {"weights": inputs / NETWORK["weights"]}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        finetune = partial(transferlab.finetune, inputs / "photos", **small)
        results = [finetune(register="sorter"), finetune(lr=1e-3), finetune(lr=1e-2)]
        Store().client.set_registered_model_alias("sorter", "best", 1)
    return folder / "mlflow.db", [result.run_id for result in results]


@pytest.fixture
def here(inputs, runs, tmp_path, monkeypatch):
    """Works in a new folder with the inputs and a copy of the store. Gives the runs' ids."""
    for path in inputs.iterdir():
        (tmp_path / path.name).symlink_to(path)
    shutil.copyfile(runs[0], tmp_path / "mlflow.db")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(demo._SWIN, "img_size", 32)
    monkeypatch.setitem(demo._SWIN, "epochs", 1)
    return runs[1]


def test_every_command_has_an_example_in_its_help():
    examples = {line.split()[1] for line in lines("transferlab [a-z]", HELP)}
    assert examples == COMMANDS.keys() == cli.commands.keys()


@pytest.mark.parametrize("line", LINES)
def test_a_documented_command_works(line, here):
    ids = iter(here)
    _, name, *words = shlex.split(re.sub(r"\bRUN\d?\b", lambda _: next(ids), line))
    more = dict(SMALLER.get(name, {}))
    if "my-spec.yaml" in words:  # It searches over models.
        more = {k: v for k, v in more.items() if k not in NETWORK} | {"finalists": 0}
    if "--ray" in words:  # test_servers.py has a cluster.
        more["ray"] = ""
    if words[:1] == ["caltech16"]:
        Path("caltech").unlink()
        more["source"] = "256_ObjectCategories.tar"
    done = CliRunner().invoke(cli, [name, *words, *flags(**more), "--json"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    if run_id := json.loads(done.stdout).get("run_id"):
        assert Store().run(run_id).info.status == "FINISHED"
    if name == "demo":
        parts = [child.info.run_name for child in Store().children(run_id)]
        assert parts == ["demo-synthetic", "demo-probe", "demo-finetune", "demo-sweep"]


@pytest.mark.parametrize("line", lines("mlflow run"))
def test_a_documented_launch_works(line, here):
    words = [str(ROOT) if word == "." else word for word in shlex.split(line)]
    run(*words, *(f"-P{name}={value}" for name, value in SMALLER["finetune"].items()))
    assert [each.info.status for each in all_runs(Store().client)] == ["FINISHED"] * 4


@needs_posix
def test_the_documented_request_to_a_served_model_works(here):
    port = str(free_port())
    (serve,), (request,) = lines("mlflow models serve"), lines("curl")
    with started(*shlex.split(serve.replace("5001", port)), log="serve.log"):
        wait_for(lambda: responds(f"http://127.0.0.1:{port}/ping"))
        answer = json.loads(run("sh", "-c", request.replace("5001", port)).stdout)
    (expected,) = transferlab.load(here[0]).predict("photo.jpg")
    assert answer["predictions"][0]["label"] == expected.label


@pytest.mark.parametrize("code", blocks("python"), ids=lambda code: code[:20])
def test_documented_python_works(code, here, monkeypatch, capsys):
    for name in ("finetune", "probe"):
        monkeypatch.setattr(transferlab, name, partial(getattr(transferlab, name), **SMALLER[name]))
    given = {"jpeg_bytes": Path("a.jpg").read_bytes(), "pillow_image": picture(1)}
    exec(code, {"transferlab": transferlab, **given})
    assert "'green': 0." in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in slugs, f"{name}#{anchor}"
