import ast
import copy
import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import save_file

from transferlab import InputError, runtime
from transferlab.runtime import networks, probe_network, swin, tensorfile
from transferlab.runtime.devices import Hardware
from transferlab.runtime.images import preprocess
from transferlab.runtime.linecnn import LineCNN
from transferlab.runtime.model_config import ModelConfig
from transferlab.runtime.predictor import Predictor
from transferlab.runtime.tasks import Classification
from transferlab.runtime.view import View

CPU = Hardware.choose("cpu", "fp32")
TASK = Classification(("a", "b"))
SWIN = ModelConfig("swin_tiny_patch4_window7_224", TASK, View(64, 64), (0.5,) * 3, (0.5,) * 3)


@pytest.mark.parametrize(("size", "drop_path"), [(112, 0.0), (112, 0.7), (72, 0.1)])
def test_the_fast_swin_block_is_timms(size, drop_path):
    torch.manual_seed(0)
    small = {"embed_dim": 24, "depths": (2, 2, 2, 2), "drop_path_rate": drop_path}
    stock = networks.build(replace(SWIN, view=View(size, size)), **small)
    fast = networks.place(copy.deepcopy(stock), CPU)
    assert any(isinstance(block, swin.CpuBlock) for block in fast.modules())
    assert fast.state_dict().keys() == stock.state_dict().keys()
    images, results = torch.randn(3, 3, size, size), []
    for model in (stock, fast):
        torch.manual_seed(1)
        logits = model(images)
        logits.square().sum().backward()
        with torch.no_grad():
            results.append([logits, model.eval()(images), *(p.grad for p in model.parameters())])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_the_fast_swin_block_trains_in_bf16_as_timms_does():
    stock = networks.build(replace(SWIN, view=View(32, 32)), embed_dim=24, drop_path_rate=0.5)
    images, results = torch.randn(4, 3, 32, 32), []
    for model in (networks.place(copy.deepcopy(stock), CPU), stock):
        torch.manual_seed(1)
        with Hardware.choose("cpu", "bf16").autocast():
            logits = model(images).float()
        logits.sum().backward()
        results.append([logits, model.head.fc.weight.grad / 4])
    torch.testing.assert_close(*results, atol=0.1, rtol=0.05)


@pytest.mark.parametrize("name", [SWIN.model_name, "test_vit", "test_convnext", "levit_128s"])
def test_a_blank_network_once_loaded_is_the_stock_one(name):
    model_config = replace(SWIN, model_name=name)
    stock, blank = networks.build(model_config).eval(), networks.blank(model_config).eval()
    blank.load_state_dict(stock.state_dict())
    images = torch.randn(2, 3, 64, 64)
    assert torch.equal(blank(images), stock(images))


def test_the_line_cnn_is_the_published_one_to_the_last_bit():
    fast = LineCNN(4, 24, 24)
    stock = copy.deepcopy(fast)
    for place in (1, 4):
        stock.features[place], stock.features[place + 1] = torch.nn.ReLU(), torch.nn.MaxPool2d(2)
    images, results = torch.rand(32, 1, 24, 24).round(), []  # With ties to break.
    for model in (fast, stock):
        logits = model(images)
        logits.square().sum().backward()
        results.append([logits, *(p.grad for p in model.parameters())])
    torch.testing.assert_close(*results, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("name", "block"), [(SWIN.model_name, "layers.2"), ("test_resnet", "layer3")]
)
def test_a_grid_twice_as_wide_as_high_is_read_by_its_positions(name, block):
    model = networks.build(replace(SWIN, model_name=name, view=View(112, 224))).eval()
    probe_network.watch(model, [block])
    images = torch.randn(1, 3, 112, 224)
    output = probe_network.block_outputs(model, images)[block]
    assert probe_network.tokens(output, model, images).shape == (1, 7 * 14, output.numel() // 98)


def test_a_wide_view_crops_the_middle_and_is_stored_with_the_model():
    config = replace(SWIN, model_name="test_resnet", view=View(32, 64))
    picture = np.zeros((200, 200, 3), np.uint8)
    picture[50:150] = 255
    pixels = preprocess(config.view, Image.fromarray(picture))
    assert pixels.shape == (3, 32, 64) and pixels.min() == 255
    assert ModelConfig.from_json(json.loads(json.dumps(config.to_json())), "it") == config
    predictor = Predictor(config, networks.build(config).state_dict(), CPU)
    assert predictor.logits(pixels[None]).shape == (1, 2)


def test_a_weights_file_is_as_readable_as_any_other(tmp_path):
    tensorfile.write(tmp_path / "weights", {"w": torch.ones(9)}, {})
    (tmp_path / "other").touch()
    assert (tmp_path / "weights").stat().st_mode == (tmp_path / "other").stat().st_mode


def test_mobilenets_conv_head_is_not_its_classifier():
    model = networks.build(replace(SWIN, model_name="mobilenetv3_small_050"))
    assert networks.classifier_keys(model) == {"classifier.weight", "classifier.bias"}


@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "test_convnext", "levit_128s"])
def test_temperature_and_heat_maps_on_several_families(name):
    model_config = replace(SWIN, model_name=name, view=View(320, 320))
    weights = {
        k: v + 0.02 * torch.rand(v.shape) if v.is_floating_point() else v
        for k, v in networks.build(model_config).state_dict().items()
    }
    predictor = Predictor(model_config, weights, CPU)
    pixels = np.random.default_rng(0).integers(0, 256, (2, 3, 320, 320), dtype=np.uint8)
    before = predictor.logits(pixels)
    predictor.fold_temperature(2)
    np.testing.assert_allclose(predictor.logits(pixels), before / 2, atol=1e-5)
    logits, _, heat = predictor.explained(pixels)
    np.testing.assert_allclose(logits, before / 2, atol=1e-5)
    assert len(heat) == 2 and heat.shape[1] == heat.shape[2] >= 10
    assert (heat.min(), heat.max()) == (0, 1)


def test_a_heat_map_points_at_the_evidence():
    model_config = ModelConfig("linecnn", TASK, View(24, 24, "none", channels=1), (0.0,), (1.0,))
    weights = {
        k: torch.full_like(v, 0.1 * ("bias" not in k))
        for k, v in networks.build(model_config).state_dict().items()
    }
    weights["classifier.weight"][1] = 0
    pixels = np.zeros((1, 1, 24, 24), np.uint8)
    pixels[..., 2:7, 17:22] = 255
    heat = Predictor(model_config, weights, CPU).explained(pixels)[2][0]
    assert pixels[0, 0][np.unravel_index(heat.argmax(), heat.shape)] == 255
    assert heat[19, 4] == 0


def test_damaged_and_newer_files_are_refused(tmp_path):
    file = tmp_path / "w.safetensors"
    tensorfile.write(file, {"w": torch.ones(9)}, {})
    content = file.read_bytes()
    with pytest.raises(InputError, match="not a model"):
        Predictor.open(file)
    for broken in (content[:-5], content[:-1] + b"x", b""):
        file.write_bytes(broken)
        with pytest.raises(InputError, match="damaged"):
            tensorfile.read(file)
    file.write_bytes(content)
    with safe_open(file, "pt") as stored:
        metadata = stored.metadata() | {"transferlab": json.dumps({"format_version": 99})}
    save_file({"w": torch.ones(9)}, file, metadata)
    with pytest.raises(InputError, match=r"format version 99.*Upgrade"):
        tensorfile.read(file)


def test_the_runtime_needs_only_what_a_saved_model_lists():
    imported = set()
    for file in Path(runtime.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    allowed = {"torch", "torchvision", "timm", "PIL", "pillow_heif", "numpy", "scipy"}
    allowed |= {"safetensors"}
    assert imported - sys.stdlib_module_names <= allowed
