"""Any timm classifier trains, calibrates and reloads, from whatever file its weights are in."""

import copy
import json
import os
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from support import TINY
from timm.models._hub import save_config_for_hf

from transferlab import InputError
from transferlab.config import ProbeOptions, Settings
from transferlab.data import audit
from transferlab.data.options import DataOptions
from transferlab.runs.planner import Planner, resolve, resolve_probe
from transferlab.runtime import networks
from transferlab.runtime.devices import Hardware
from transferlab.runtime.errors import InvalidSettings
from transferlab.runtime.predictor import Predictor
from transferlab.runtime.tasks import Classification
from transferlab.training import weights
from transferlab.training.finetune.loop import Trainer
from transferlab.training.probe.features import choose_taps

SMALL_FIRST = [
    *("^test", "atto", "femto", "pico", "nano", "xxs|xxt", "tiny|_ti(_|$)", "mini(_|$)", "_xs"),
    *(r"_t(_|$|\d)", "small", r"_s(_|$|\d)", r"base|_b(_|$|\d)", ""),
]
# Their smallest models have 85 million weights or more, so they are built with two blocks.
ONLY_LARGE = {
    "beit",
    "deepseek_vit",
    "gemma4_vit",
    "naflexvit",
    "qwen3_vit",
    "vision_transformer_sam",
}


def smallest(family):
    def size(name):
        word = next(place for place, word in enumerate(SMALL_FIRST) if re.search(word, name))
        return word, [int(number) for number in re.findall(r"\d+", name)], len(name)

    named = {"metaformer": "convformer_s18", "levit": "levit_128s", "tresnet": "tresnet_m"}
    return named.get(family) or min(timm.list_models(module=family), key=size, default=None)


@pytest.fixture(scope="module")
def job(photos):
    planner = Planner(audit.load(DataOptions(data_root=photos)), DataOptions())
    usual = TINY | {"epochs": 1, "precision": "fp32", "device": "cpu"}
    return lambda **options: planner.finetune.job(resolve(Settings(**usual | options)))


def at_the_smallest_size(job, name, **options):
    """A rectangle, if the network takes one."""
    for size in ("32x64", "64x96", "96x128", "128x256", 32, 64, 96, 128, 224):
        try:
            return job(model_name=name, img_size=size, **options)
        except InvalidSettings as error:
            assert "cannot take images of size" in str(error)
    return job(model_name=name, img_size=None, **options)


def works(job, name, file):
    plan = at_the_smallest_size(job, name, augment=False, freeze_epochs=1)
    few = np.array([0, -1])
    plan = replace(plan, train=plan.train.subset(few), val=plan.val.subset(few))
    training = Trainer(plan)
    assert len(list(training.epochs())) == 2
    predictor = Predictor(plan.model_config, training.best_weights, training.hardware)
    predictor.fold_temperature(2)
    predictor.save(file)
    found = Predictor.open(file, "cpu").logits(plan.val.array[plan.val.rows])
    file.unlink()
    scale = np.abs(training.best_logits).max()
    assert scale > 0
    np.testing.assert_allclose(2 * found, training.best_logits, atol=1e-3 * scale)


@pytest.mark.slow
@pytest.mark.parametrize("family", [*filter(smallest, timm.list_modules())])
def test_a_model_of_each_family_trains_calibrates_and_reloads(job, family, tmp_path, monkeypatch):
    if family in ONLY_LARGE:
        monkeypatch.setattr(timm, "create_model", partial(timm.create_model, depth=2))
    works(job, smallest(family), tmp_path / "model")


@pytest.mark.parametrize(
    "name", ["crossvit_tiny_240", "repvit_m0_9", "efficientvim_m1_dist", "coat_lite_tiny"]
)
def test_several_heads_and_shared_tensors(job, name, tmp_path):
    if not timm.is_model(name):
        pytest.skip("this timm lacks it")
    works(job, name, tmp_path / "model")


@pytest.mark.parametrize(
    ("name", "last"),
    [
        ("twins_svt_small", "blocks.3.3"),
        ("mvitv2_tiny", "stages.3.blocks.1"),
        ("hrnet_w18_small", "incre_modules.3.0"),
        ("coat_tiny", "parallel_blocks.5"),
        ("tnt_s_patch16_224", "blocks.11"),
        ("crossvit_tiny_240", "blocks.2.blocks.1.3"),
    ],
)
def test_features_and_maps_come_from_five_depths_down_to_the_last_block(name, last):
    config = weights.make_config(Settings(model_name=name, img_size=64), Classification(("a", "b")))
    taps = choose_taps(config)
    assert len(taps) == 5 and [*taps][-1] == last
    as_probe = replace(config, taps=tuple(taps), features=sum(width for width, _ in taps.values()))
    pixels = np.random.default_rng(0).integers(0, 256, (1, *config.view.shape), np.uint8)
    for each in (as_probe, config):
        predictor = Predictor(
            each, networks.build(each).state_dict(), Hardware.choose("cpu", "fp32")
        )
        logits, _, heat = predictor.explained(pixels)
        np.testing.assert_allclose(logits, predictor.logits(pixels), atol=1e-4)
        assert heat.shape[1] == heat.shape[2] > 1 and heat.max() == 1


def test_a_probe_keeps_the_size_of_a_backbone_that_takes_no_other(photos, tmp_path, monkeypatch):
    planner = Planner(audit.load(DataOptions(data_root=photos)), DataOptions())
    monkeypatch.setattr(weights, "check_fits", lambda *_: None)  # It takes seconds at this size.
    name = "crossvit_15_dagger_408"
    save_file(timm.create_model(name).state_dict(), file := tmp_path / "start.safetensors")
    for crop in ("whole", "center"):
        settings = resolve_probe(ProbeOptions(weights=file, crop=crop), name)
        assert (settings.img_size, planner.shaped(settings).img_size) == (224, 408)


@pytest.mark.parametrize("name", ["swin_tiny_patch4_window7_224", "test_vit"])
def test_a_network_of_fixed_size_takes_a_rectangle(job, name):
    plan = job(model_name=name, img_size="96x32")
    assert networks.build(plan.model_config)(torch.zeros(1, 3, 96, 32)).shape[0] == 1


def test_a_network_that_takes_only_squares_refuses_a_rectangle_with_the_cause(job):
    with pytest.raises(InputError, match=r"size 128x256: Model only handles square inputs"):
        job(model_name="nest_tiny", img_size="128x256")


def test_a_model_whose_logits_are_not_its_classifiers_is_refused(job, monkeypatch):
    forward = timm.models.ResNet.forward
    monkeypatch.setattr(timm.models.ResNet, "forward", lambda *a: forward(*a).softmax(1))
    with pytest.raises(InputError, match="cannot be trained and calibrated"):
        job(img_size=41)


def test_the_hidden_layer_of_a_head_is_not_an_output_layer():
    with torch.device("meta"):
        model = timm.create_model("caformer_s18", num_classes=2048)  # As many as that layer has.
    assert networks.output_layers(model) == [model.head.fc.fc2]


def test_an_encoder_with_no_classifier_is_refused(job, monkeypatch):
    monkeypatch.delattr(timm.models.ResNet, "get_classifier")
    with pytest.raises(InputError, match="cannot be trained"):
        job(img_size=42)


def test_a_head_with_batch_norm_gets_its_batch_whole(job, monkeypatch):
    monkeypatch.setattr(Hardware, "chunk", lambda *_: 16)  # As at size 224.
    plan = job(model_name="levit_128s", batch_size=16, freeze_epochs=1, epochs=0)
    training = Trainer(replace(plan, train=plan.train.subset(np.arange(17))))
    assert np.isfinite(next(training.epochs()).train["loss"])


@pytest.fixture(scope="module")
def stock():
    return timm.create_model("test_resnet")


def starts_from(plan, weights):
    model = Trainer(plan).model
    head = networks.classifier_keys(model)
    return all(torch.equal(v, weights[k]) for k, v in model.state_dict().items() if k not in head)


def under(prefix, weights):
    return {prefix + name: value for name, value in weights.items()}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda w: {"epoch": 3, "model_state_dict": w, "optimizer_state_dict": {}, "loss": 0.1},
        lambda w: {"model_state_dict": under("module.", w)},
        lambda w: {"state_dict": under("model.", w) | {"criterion.weight": torch.ones(3)}},
        lambda w: {"state_dict": under("net.encoder._orig_mod.", w)},
        lambda w: {"state_dict": w, "best_accuracy": np.float64(0.9)},
    ],
)
def test_checkpoints_as_people_save_them_load(job, stock, wrap, tmp_path):
    torch.save(wrap(stock.state_dict()), tmp_path / "saved.ckpt")
    assert starts_from(job(weights=tmp_path / "saved.ckpt"), stock.state_dict())


@pytest.mark.parametrize(
    ("wrap", "said"),
    [
        (lambda m: m, r"torch\.save\(model\.state_dict"),
        (lambda m: under("a.", m.state_dict()) | under("b.", m.state_dict()), "prefix of a., b."),
    ],
)
def test_a_pickled_model_and_two_networks_in_one_file_are_refused(job, stock, wrap, said, tmp_path):
    torch.save(wrap(stock), tmp_path / "saved.pt")
    with pytest.raises(InputError, match=said):
        job(weights=tmp_path / "saved.pt")


def test_a_downloaded_folder_is_a_model_name_or_weights(job, stock, tmp_path):
    folder = tmp_path / "downloaded"
    folder.mkdir()
    save_file(stock.state_dict(), folder / "model.safetensors")
    assert starts_from(job(weights=folder), stock.state_dict())
    described = {"mean": [0.1] * 3, "std": [0.2] * 3, "input_size": [3, 48, 48]}
    saved = copy.deepcopy(stock)
    saved.pretrained_cfg |= described
    save_config_for_hf(saved, folder / "config.json")
    config = json.loads((folder / "config.json").read_text())
    for name in (os.fspath(folder), f"local-dir:{folder}"):
        plan = job(model_name=name, weights="pretrained", img_size=None)
        assert (plan.model_config.view.size, plan.model_config.mean) == ((48, 48), (0.1,) * 3)
        assert starts_from(plan, stock.state_dict())
    with pytest.raises(InputError, match="are for --model-name test_resnet"):
        job(model_name="test_vit", weights=folder)
    (folder / "config.json").write_text(json.dumps(config | {"model_args": {"in_chans": 1}}))
    with pytest.raises(InputError, match="changes in_chans"):
        job(model_name=os.fspath(folder))


@pytest.mark.parametrize("prefix", ["timm/", "hf-hub:timm/", "hf_hub:timm/"])
def test_timms_hub_names_are_its_own_names(prefix):
    assert Settings(model_name=f"{prefix}resnet18.a1_in1k") == Settings(
        model_name="resnet18.a1_in1k"
    )


def test_a_hub_repository_is_downloaded_or_refused(job):
    plan = job(model_name="hf-hub:timm/resnet18.a1_in1k@main", weights="pretrained")
    assert plan.settings.model_name == "resnet18"
    assert starts_from(plan, timm.create_model("resnet18.a1_in1k", pretrained=True).state_dict())
    with pytest.raises(InputError, match="not a timm model"):
        job(model_name="microsoft/resnet-50", weights="pretrained")
