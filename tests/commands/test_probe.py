import shutil
from pathlib import Path

import mlflow
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import timm
import torch
from safetensors.torch import save_file
from support import all_runs, artifact, interrupted_after, of_kind, picture, write_classes

import transferlab
from transferlab import InputError
from transferlab.reports import tables
from transferlab.runtime.images import preprocess
from transferlab.training.probe.features import FeatureCache

CLASSES = ["blue", "green", "red"]


@pytest.fixture
def small(backbone_file):
    return {"model_name": "test_resnet", "weights": backbone_file, "img_size": 32}


@pytest.fixture
def passes(monkeypatch):
    """The size of each batch that goes through a backbone for its features."""
    sizes, compute = [], FeatureCache._compute
    monkeypatch.setattr(FeatureCache, "seconds", lambda *_: 0)  # Timing has passes of its own.
    monkeypatch.setattr(
        FeatureCache,
        "_compute",
        lambda self, pixels: sizes.append(len(pixels)) or compute(self, pixels),
    )
    return sizes


def stored(client, run_id, split):
    return tables.read_predictions(artifact(client, run_id, f"predictions/{split}.csv").read_text())


@pytest.mark.parametrize("name", ["vit_small_patch14_reg4_dinov2.lvd142m", "resnet18.a1_in1k"])
def test_every_consumer_of_a_probe_agrees(client, photos, tmp_path, name):
    options = {"model_name": name, "img_size": 56, "precision": "fp32", "register": "probed"}
    result = transferlab.probe(photos, **options)
    assert (result.scored_on, result.test_accuracy) == ("test", result.accuracy)
    assert result.accuracy > 0.9 and list(result.scores) == ["cv", "val", "test"]
    params = client.get_run(result.run_id).data.params
    assert params["config.method"] == "probe" and "config.lr" not in params
    expected = stored(client, result.run_id, "test")
    files = [photos / path for path in expected.paths]
    predictor = transferlab.load("models:/probed/1", precision="fp32")
    assert predictor.config.view.interpolation == "bicubic"
    direct = [[each.probabilities[c] for c in CLASSES] for each in predictor.predict(files)]
    scored = transferlab.evaluate(result.run_id, split="test", precision="fp32")
    transferlab.export(result.run_id, format="onnx", save_dir="onnx")
    pixels = torch.tensor(np.stack([preprocess(predictor.config.view, file) for file in files]))
    inputs = {"images": predictor._predictor.normalise(pixels).numpy()}
    onnx = torch.tensor(onnxruntime.InferenceSession("onnx/model.onnx").run(None, inputs)[0])
    for found in (direct, stored(client, scored.run_id, "test").values, onnx.softmax(1)):
        np.testing.assert_allclose(found, expected.values, atol=1e-4)
    frame = pd.DataFrame({"image": [file.read_bytes() for file in files]})
    served = mlflow.pyfunc.load_model(result.model_uri).predict(frame)
    np.testing.assert_allclose(served["confidence"], expected.confidence, atol=1e-4)
    with pytest.raises(InputError, match=r"several depths.*--format onnx"):
        transferlab.export(result.run_id, format="timm", save_dir="timm")
    tuned = transferlab.finetune(
        photos, model_name=name, weights=result.run_id, img_size=56, epochs=0, freeze_epochs=1
    )
    assert len(transferlab.compare(result.run_id, tuned.run_id).comparisons) == 1


def test_only_new_images_and_new_weights_go_through_the_backbone(client, small, passes, tmp_path):
    root = write_classes(tmp_path / "set", CLASSES, 9, seed=71)

    def images_passed(**more):
        passes.clear()
        transferlab.probe(root, **small | more)
        return sum(passes)

    assert (images_passed(), images_passed()) == (27, 0)
    next((root / "red").iterdir()).rename(root / "blue/relabelled.png")
    picture(123).save(root / "red/new.png")
    assert images_passed() == 1
    assert images_passed(weights=shutil.copy(small["weights"], "same.safetensors")) == 0
    save_file(timm.create_model("test_resnet").state_dict(), "same.safetensors")
    assert images_passed(weights="same.safetensors") == images_passed(crop="center") == 28


def test_a_small_set_is_cross_validated_and_trained_on_whole(client, small, tmp_path):
    root = write_classes(tmp_path / "set", CLASSES, 15)
    result = transferlab.probe(root, **small)
    assert (result.scored_on, result.test_accuracy, result.val_accuracy) == ("cv", None, None)
    assert result.accuracy_interval[0] < result.accuracy == result.cv_accuracy
    assert len(stored(client, result.run_id, "cv")) == 45
    assert len(transferlab.load(result.run_id).config.trained_on) == 45
    with pytest.raises(InputError, match="trained on every one"):
        transferlab.evaluate(result.run_id, data_root=root, split="all")
    other = transferlab.probe(root, **small, crop="center")
    assert transferlab.compare(result.run_id, other.run_id).split == "cv"
    assert transferlab.probe(root, **small, test_fraction=0.2).scored_on == "test"


def test_a_given_test_split_is_never_trained_on(client, small, photos, tmp_path):
    for split in ("train", "test"):
        shutil.copytree(photos / split, tmp_path / "set" / split)
    result = transferlab.probe(tmp_path / "set", **small)
    assert {split: score.images for split, score in result.scores.items()} == {"cv": 33, "test": 15}
    assert transferlab.evaluate(result.run_id, split="test").count == 15


def test_cross_validation_chooses_the_backbone_and_a_resumed_probe_keeps_its_work(client, photos):
    names = ["resnet18.a1_in1k", "mobilenetv3_small_100"]
    with interrupted_after(jobs=1):
        transferlab.probe(photos, model_name=",".join(names), img_size=32)
    result = transferlab.resume(of_kind(client, "probe")[0].info.run_id)
    assert list(result.cv_losses) == names
    assert result.model_name == min(names, key=result.cv_losses.get)
    assert transferlab.load(result.run_id).config.model_name == result.model_name
    tested = ["test_accuracy" in run.data.metrics for run in of_kind(client, "candidate")]
    assert sorted(tested) == [False, True]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model_name": "linecnn"}, "spatial features"),
        ({"weights": "none"}, "pretrained"),
        (
            {"img_size": 16, "model_name": "test_vit", "weights": "vit.safetensors"},
            "no spatial features",
        ),
        ({"model_name": "test_resnet,nonesuch"}, "Unknown model 'nonesuch'"),
        ({"data_root": "lonely"}, "class c"),
    ],
)
def test_bad_input_is_refused_before_the_work(client, photos, small, passes, options, cause):
    save_file(timm.create_model("test_vit", img_size=16).state_dict(), "vit.safetensors")
    write_classes(write_classes(Path("lonely"), "ab", 9), "c", 1, seed=1)
    with pytest.raises(InputError, match=cause):
        transferlab.probe(**{"data_root": photos} | small | options)
    assert (all_runs(client), passes) == ([], [])


def test_transfer_with_probes_alone(client, photos, small):
    result = transferlab.transfer(photos, **small, methods="probe", budgets="1,8", seeds=2)
    assert [(arm.method, arm.train_size) for arm in result.runs] == [
        ("probe", 3),
        ("probe", 24),
    ] * 2
    assert [(each.a, each.b) for each in result.comparisons] == [
        ("probe with 8 per class", "probe with 1 per class")
    ]
    assert len(transferlab.load(result.runs[0].run_id).config.trained_on) == 3
