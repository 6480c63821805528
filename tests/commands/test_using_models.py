import base64
import csv
import json
import os
import re
import shutil
import subprocess
import sys

import mlflow
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import requests
import timm
import torch
from click.testing import CliRunner
from PIL import Image
from support import AWKWARD, BIN, environment, free_port, picture, responds, run, started, wait_for

import transferlab
from transferlab import InputError
from transferlab.cli.main import cli
from transferlab.reports import tables
from transferlab.runtime import networks, tensorfile
from transferlab.runtime.model_config import ModelConfig
from transferlab.runtime.tasks.multilabel import Multilabel
from transferlab.runtime.tasks.ordinal import Ordinal
from transferlab.runtime.tasks.regression import Regression
from transferlab.runtime.view import View

WIDE = View(32, 96, "none")


@pytest.fixture
def expected(model):
    """Probabilities on the validation images, in the order of the classes."""
    found = transferlab.load(model.result.run_id, precision="fp32").predict(model.images)
    return np.array([[each.probabilities[name] for name in AWKWARD] for each in found])


def agree(frame, expected):
    assert list(frame["label"]) == [AWKWARD[index] for index in expected.argmax(1)]
    np.testing.assert_allclose(frame["confidence"], expected.max(1), atol=1e-4)


def by_path(file):
    scores = tables.read_predictions(file.read_text("utf-8"))
    return scores.values[np.argsort(scores.paths)]


def test_evaluate_and_predict_agree_with_training(model, expected, tmp_path):
    result = model.result
    scored = transferlab.evaluate(result.run_id, save_dir=tmp_path, precision="fp32")
    assert (scored.split, scored.count, scored.accuracy) == ("val", 18, result.best_val_accuracy)
    assert scored.uncalibrated_loss == pytest.approx(result.best_val_loss, abs=1e-5)
    assert scored.loss < result.best_val_loss
    np.testing.assert_allclose(by_path(tmp_path / "predictions/val.csv"), expected, atol=1e-4)
    np.testing.assert_allclose(by_path(model.out / "predictions/val.csv"), expected, atol=1e-4)
    raw = transferlab.evaluate(
        model.out / "checkpoints/best.safetensors", data_root="photos", precision="fp32"
    )
    assert raw.loss == pytest.approx(result.best_val_loss, abs=1e-5)
    for split in ("val", "test"):
        again = transferlab.evaluate(result.run_id, split=split, precision="fp32")
        compared = transferlab.compare(again.run_id, result.run_id, split=split, monitor="loss")
        assert compared.comparisons[0].difference == pytest.approx(0, abs=1e-6)
    assert again.loss == pytest.approx(result.test_loss, abs=1e-6)
    found = transferlab.predict(result.model_uri, "photos/val", precision="fp32").predictions
    agree(pd.DataFrame(map(dict, found)), expected)


def test_every_kind_of_reference(model, expected):
    mlflow.MlflowClient().set_registered_model_alias("shapes", "best", 1)
    for reference in ("models:/shapes@best", "models:/shapes/1", "out", "out/model"):
        (found,) = transferlab.load(reference, precision="fp32").predict(model.images[0])
        assert found.confidence == pytest.approx(expected[0].max(), abs=1e-4)
    assert (
        transferlab.evaluate("models:/shapes@best", split="test").accuracy
        == model.result.test_accuracy
    )
    for reference in ("f" * 32, "models:/shapes@none", "photos", "nothing"):
        with pytest.raises(InputError, match=reference):
            transferlab.load(reference)


def test_evaluate_on_a_new_folder_leaves_out_what_was_trained_on(model, tmp_path):
    shutil.copytree("photos/test/007", tmp_path / "new/007")
    shutil.copy(next((model.folder / "photos/train/007").iterdir()), tmp_path / "new/007")
    scored = transferlab.evaluate("out/model", data_root=tmp_path / "new")
    assert (scored.split, scored.count) == ("all", 5)
    (tmp_path / "new/007").rename(tmp_path / "new/dog")
    with pytest.raises(InputError, match="does not know class 'dog'"):
        transferlab.evaluate("out/model", data_root=tmp_path / "new")


def test_predict_names_bad_files_and_keeps_the_rest(model, tmp_path):
    (tmp_path / "bad.jpg").write_text("no picture")
    outputs = ["--output", tmp_path / "a.csv", "--figure", tmp_path / "a.png", "--explain", "true"]
    done = run(
        "transferlab",
        "predict",
        "out",
        tmp_path / "bad.jpg",
        "photos/val",
        "--json",
        *outputs,
        status=2,
    )
    printed = json.loads(done.stdout)
    assert {each["label"] for each in printed["predictions"]} <= set(AWKWARD)
    assert (len(printed["predictions"]), len(printed["unreadable"])) == (18, 1)
    assert "bad.jpg" in done.stderr and "Warning" not in done.stderr
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text("utf-8").splitlines()))
    assert {rows[1][k] for k in ("label", "label_2", "label_3")} == {"007", "'=1+1 <b>$x$", "猫 é"}
    assert rows[0]["error"] and Image.open(tmp_path / "a.png").width > 1000


def test_a_file_name_that_is_not_unicode(model, tmp_path):
    shutil.copy(model.images[0], tmp_path / os.fsdecode(b"caf\xe9.png"))
    (found,) = transferlab.predict("out", tmp_path, figure=tmp_path / "figure.png").predictions
    assert found.path.endswith("caf\\xe9.png")


def test_the_pyfunc(model, expected):
    loaded = mlflow.pyfunc.load_model(model.result.model_uri)
    agree(loaded.predict(pd.DataFrame({"image": [f.read_bytes() for f in model.images]})), expected)
    assert len(loaded.predict(loaded.input_example)) == 1
    assert not [f for f in (model.out / "model").rglob("*") if f.suffix in (".pkl", ".pt", ".pth")]


def test_a_served_model_takes_every_request_form(model, expected, tmp_path):
    port = free_port()
    words = ["models", "serve", "-m", model.result.model_uri, "--env-manager", "local", "-p", port]
    texts = [base64.b64encode(file.read_bytes()).decode() for file in model.images]
    with started("mlflow", *words, log=tmp_path / "log"):
        wait_for(lambda: responds(f"http://127.0.0.1:{port}/ping"))

        def post(**body):
            return requests.post(f"http://127.0.0.1:{port}/invocations", timeout=60, **body)

        for body in (
            {"json": {"dataframe_split": {"columns": ["image"], "data": [[t] for t in texts]}}},
            {"json": {"dataframe_records": [{"image": t} for t in texts]}},
            {"json": {"inputs": {"image": texts}}},
            {"json": {"instances": [{"image": t} for t in texts]}},
            {"data": "\n".join(["image", *texts]), "headers": {"Content-Type": "text/csv"}},
        ):
            answer = post(**body)
            assert answer.ok, answer.text[-500:]
            rows = answer.json()["predictions"]
            agree(pd.DataFrame(rows), expected)
            assert (False, None) in [(row["review"], row["reason"]) for row in rows]
        path = str(model.images[0])
        for text in (base64.b64encode(b"junk").decode(), base64.b64encode(path.encode()).decode()):
            answer = post(json={"inputs": {"image": [text]}})
            assert (answer.status_code, "cannot be read" in answer.text) == (400, True)
        assert post(data=f"image\n{path}", headers={"Content-Type": "text/csv"}).status_code == 400


PREDICT_ALONE = """
import sys
sys.modules["transferlab"] = None
import mlflow.pyfunc, pandas
frame = pandas.DataFrame({"image": [open(path, "rb").read() for path in sys.argv[1:]]})
print(mlflow.pyfunc.load_model("copy").predict(frame).to_json())
"""


@pytest.mark.parametrize("fresh", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_copied_model_folder_needs_no_transferlab(model, expected, tmp_path, fresh):
    shutil.copytree(model.out / "model", tmp_path / "copy")
    python = sys.executable
    if fresh:
        run(python, "-m", "venv", tmp_path / "env")
        python = tmp_path / "env/bin/python"
        run(
            python, "-m", "pip", "install", "--no-compile", "-r", tmp_path / "copy/requirements.txt"
        )
    offline = environment(HF_HUB_OFFLINE="1", HF_HOME=os.fspath(tmp_path / "none"))
    done = run(python, "-c", PREDICT_ALONE, *model.images, cwd=tmp_path, env=offline)
    agree(pd.DataFrame(json.loads(done.stdout)), expected)


def test_exports_agree_through_timms_own_preprocessing(model, expected, tmp_path):
    for kind in ("timm", "onnx"):
        transferlab.export(model.result.run_id, format=kind, save_dir=tmp_path / kind)
    network = timm.create_model(f"local-dir:{tmp_path / 'timm'}", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    images = torch.stack([prepare(Image.open(file).convert("RGB")) for file in model.images])
    onnx = onnxruntime.InferenceSession(tmp_path / "onnx/model.onnx")
    for logits in (
        network(images).detach(),
        torch.tensor(onnx.run(None, {"images": images.numpy()})[0]),
    ):
        np.testing.assert_allclose(logits.softmax(1), expected, atol=1e-4)
    assert network.pretrained_cfg["label_names"] == list(AWKWARD)
    assert json.loads((tmp_path / "onnx/model.json").read_text())["classes"] == list(AWKWARD)

    folder = shutil.copytree(model.images[0].parents[1], tmp_path / "new [1]")
    (folder / "notes.txt").write_text("no image")
    (folder / "._hidden.jpg").write_text("no image")
    printed = run(sys.executable, tmp_path / "onnx/classify.py", folder).stdout
    agree(pd.DataFrame(map(json.loads, printed.splitlines())), expected)
    run(sys.executable, tmp_path / "onnx/classify.py", tmp_path / "timm", status=2)
    if hasattr(os, "sched_setaffinity") and os.cpu_count() > 1:
        pinned = (
            "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); import classify; "
            "print(classify.SESSION.get_session_options().intra_op_num_threads)"
        )
        assert run(sys.executable, "-c", pinned, cwd=tmp_path / "onnx").stdout.strip() == "1"


def test_an_output_file_is_whole_or_absent_when_the_reader_leaves(model, tmp_path):
    shutil.copyfile(model.images[0], image := tmp_path / f"{'long' * 30}.png")
    words = ["predict", model.out, *[image.name] * 200, "--output", "answers.csv"]
    with subprocess.Popen(
        [BIN / "transferlab", *words], stdout=subprocess.PIPE, cwd=tmp_path
    ) as process:
        process.stdout.close()
    assert process.returncode == 1
    assert list(tmp_path.iterdir()) == [image]


def untrained(task, folder, view=WIDE):
    """A model file of this kind, and three image files on which its answers differ."""
    config = ModelConfig("test_resnet", task, view, (0.5,) * 3, (0.05,) * 3)
    torch.manual_seed(0)
    tensorfile.write(
        folder / "m.safetensors", networks.build(config).state_dict(), config.to_json()
    )
    files = [folder / f"{seed}.png" for seed in range(3)]
    for seed, file in enumerate(files):
        picture(seed, seed).save(file)
    return folder / "m.safetensors", files


@pytest.mark.parametrize(
    ("task", "columns", "words"),
    [
        (
            Ordinal(("low", "mid", "high")),
            "label confidence expected label_2 confidence_2 label_3 confidence_3",
            r"mid \d+\.\d%, \w+ ",
        ),
        (Regression(500, 10, radius=20), "value low high", r"[\d.]+ \(4[\d.]+ to 5[\d.]+\)"),
        (Multilabel(("a, b", "c"), (0, 2)), "labels confidence", r"a, b \d+\.\d%[\n<]"),
        (Multilabel(("a", "c"), (2, 2)), "labels confidence", "no label"),
    ],
)
def test_each_kind_is_written_with_its_own_fields(task, columns, words, tmp_path):
    model, files = untrained(task, tmp_path)
    printed = CliRunner().invoke(cli, ["predict", str(model), str(files[0])]).stdout
    result = transferlab.predict(
        model, files, output=tmp_path / "a.html", figure=tmp_path / "a.png"
    )
    assert re.search(words, printed) and re.search(words, (tmp_path / "a.html").read_text())
    transferlab.predict(model, [*files, model], output=tmp_path / "a.csv")
    table = pd.read_csv(
        tmp_path / "a.csv", converters={"labels": lambda cell: json.loads(cell or "0")}
    )
    assert list(table) == ["path", *columns.split(), "error", "review", "reason"]
    assert table["error"].notna().tolist() == [False, False, False, True]
    fields = [name for name in columns.split() if "_" not in name]
    for frame in (result.to_frame(), transferlab.load(model).predict(files).to_frame()):
        pd.testing.assert_frame_equal(frame[fields], table[fields][:3], check_dtype=False)


def test_what_has_no_meaning_for_a_kind_is_refused_by_name(tmp_path):
    model, files = untrained(Multilabel(("a", "b")), tmp_path)
    assert transferlab.load(model).predict_proba(files).shape == (3, 2)
    with pytest.raises(InputError, match="--top-k has no meaning for a multilabel"):
        transferlab.predict(model, files, top_k=3)
    model, files = untrained(Regression(), tmp_path)
    with pytest.raises(InputError, match="--class-columns has no meaning for a regression"):
        transferlab.predict(model, files, class_columns=True)
    with pytest.raises(InputError, match="predict_proba has no meaning for a regression"):
        transferlab.load(model).predict_proba(files)


@pytest.mark.parametrize(
    "task",
    [
        Regression(3e-9, 1e-9, radius=2e-9),
        Regression(1.7e9, 1.000001, radius=0.3),
        Regression(-20, 0.5, "log", signed=False, radius=0.3),
    ],
)
def test_onnx_gives_the_same_numbers_in_any_unit_and_at_any_offset(task, tmp_path):
    model, files = untrained(task, tmp_path)
    transferlab.export(model, format="onnx", save_dir=tmp_path / "onnx")
    printed = run(sys.executable, tmp_path / "onnx/classify.py", *files).stdout
    found = [[each["value"], *each["interval"]] for each in map(json.loads, printed.splitlines())]
    wanted = [[each.value, *each.interval] for each in transferlab.load(model).predict(files)]
    np.testing.assert_allclose(*map(task.for_loss, np.array([found, wanted])), atol=1e-4)


@pytest.mark.parametrize("view", [WIDE, View(96, 32, "none"), View(50, 50)])
def test_a_timm_export_of_numbers_agrees_through_timms_preprocessing(view, tmp_path):
    model, files = untrained(Regression(500, 10), tmp_path, view)
    written = transferlab.export(model, format="timm", save_dir=tmp_path / "timm")
    assert "logit * spread + centre" in written.summary
    network = timm.create_model(f"local-dir:{tmp_path / 'timm'}", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    logits = network(torch.stack([prepare(Image.open(file)) for file in files])).detach()[:, 0]
    scale = json.loads((tmp_path / "timm/model.json").read_text())
    wanted = [each.value for each in transferlab.load(model).predict(files)]
    np.testing.assert_allclose(logits * scale["spread"] + scale["centre"], wanted, atol=1e-3)
