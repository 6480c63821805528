"""What a CPU can show of the logic for other devices, and of number formats."""

import gc
import threading
import weakref
from unittest.mock import Mock, call

import numpy as np
import pytest
import torch
from support import TINY, artifact

import transferlab
from transferlab import InputError
from transferlab.config import Settings
from transferlab.data import audit
from transferlab.data.options import DataOptions
from transferlab.reports import tables
from transferlab.runs import publishing
from transferlab.runs.planner import Planner, resolve
from transferlab.runtime import devices, networks
from transferlab.runtime.devices import Hardware
from transferlab.runtime.errors import TrainingFailed
from transferlab.tracking import mlflow_model
from transferlab.training.finetune.cuda_graphs import CudaGraphed
from transferlab.training.finetune.loop import Trainer
from transferlab.training.finetune.state_saver import Saver
from transferlab.workers.handles import InProcess

VIT = {"model_name": "test_vit", "drop_path": 0}


@pytest.fixture(scope="module")
def job(photos):
    planner = Planner(audit.load(DataOptions(data_root=photos)), DataOptions())
    usual = TINY | {"epochs": 1, "precision": "fp32", "device": "cpu"}
    return lambda **options: planner.finetune.job(resolve(Settings(**usual | options)))


def with_card(monkeypatch, capability, built):
    for name, answer in {
        "is_available": True,
        "get_device_name": "old card",
        "get_device_capability": capability,
        "get_arch_list": built.split(),
    }.items():
        monkeypatch.setattr(torch.cuda, name, lambda answer=answer: answer)
    monkeypatch.setattr(
        torch.cuda,
        "is_bf16_supported",
        lambda including_emulation=True: including_emulation or capability >= (8, 0),
    )


@pytest.mark.parametrize(
    ("capability", "built", "usable"),
    [
        ((7, 0), "sm_75 sm_80 sm_100 sm_120 compute_120", False),
        ((8, 9), "sm_75 sm_86 sm_90a", True),
        ((12, 0), "sm_75 sm_90", False),
        ((12, 0), "sm_90 compute_90", True),
        ((9, 0), "gfx90a", True),
    ],
)
def test_a_card_is_used_only_if_torch_has_kernels_for_it(monkeypatch, capability, built, usable):
    with_card(monkeypatch, capability, built)
    assert (Hardware.choose().device.type == "cuda") == usable
    if not usable:
        with pytest.raises(InputError, match="no kernels for the old card"):
            Hardware.choose("cuda")


def test_a_t4_is_not_asked_for_bf16(monkeypatch):
    with_card(monkeypatch, (7, 5), "sm_75")
    assert Hardware.choose().precision == "fp32"
    with pytest.raises(InputError, match="cannot compute in bf16"):
        Hardware.choose("cuda", "bf16")


def test_fp32_convolutions_are_not_tf32_and_the_setting_is_put_back(job):
    training, seen = Trainer(job()), []

    def note(*_):
        seen.append(torch.backends.cudnn.allow_tf32)

    training.model.register_forward_hook(note)
    next(training.model.parameters()).register_hook(note)
    next(training.epochs())
    assert set(seen) == {False}
    assert torch.backends.cudnn.allow_tf32


def test_mps_keeps_the_usual_memory_layout(job, monkeypatch):
    asked = []
    monkeypatch.setattr(torch.nn.Module, "to", lambda _, *device, **layout: asked.append(layout))
    for device, layouts in (("mps", 0), ("cpu", 1)):
        networks.place(networks.blank(job().model_config), Hardware(torch.device(device), "fp32"))
        assert sum(map(bool, asked)) == layouts


def test_the_model_is_saved_only_once_the_report_is_done_with_the_device(
    client, photos, monkeypatch
):
    saving, save, galleries = threading.Event(), mlflow_model.save, publishing.galleries.draw

    def draw(*arguments):
        found = galleries(*arguments)
        assert not saving.is_set()
        return found

    monkeypatch.setattr(mlflow_model, "save", lambda *a: saving.set() or save(*a))
    monkeypatch.setattr(publishing.galleries, "draw", draw)
    transferlab.finetune(photos, recipe="lines", epochs=1)
    assert saving.is_set()


def test_a_gpus_state_is_copied_only_when_a_save_is_due(tmp_path):
    taken = []
    for seconds in (1e9, 0):
        saver = Saver(tmp_path / "state", seconds)
        saver.offer(lambda seconds=seconds: taken.append(seconds) or ({}, {}), keep=False)
        saver.close(finished=False)
    assert taken == [0]


def test_captured_scoring_computes_the_attention_biases_itself(job):
    """A graph replays what ran while it was captured, which is never the first call."""
    training = Trainer(job(model_name="levit_128s"))
    # Before version 1.1, timm keeps them in a cache, which a call of train() or eval() empties.
    attention = next(m for m in training.model.modules() if hasattr(m, "attention_biases"))
    training.model.eval()
    attention.train = Mock(wraps=attention.train)
    for _ in range(2):
        training._infer(torch.tensor(training.job.val.array[:2]))
    assert attention.train.call_args_list == [call(False)] * 2


def test_a_failed_capture_is_let_go_before_the_call_is_made_again(monkeypatch):
    held = []

    def capture(_):
        activations = torch.ones(1)
        held.append(weakref.ref(activations))
        raise torch.OutOfMemoryError

    function = CudaGraphed(lambda _: held[0]() is None, torch.device("cpu"))
    monkeypatch.setattr(function, "_enabled", True)
    monkeypatch.setattr(function, "_warm_up", lambda _: None)
    monkeypatch.setattr(function, "_capture", capture)
    assert [function(torch.ones(1)) for _ in range(4)] == [None, None, None, True]


def test_lack_of_memory_on_a_short_last_batch_halves_the_real_one(job):
    training, sizes = Trainer(job(**VIT, batch_size=30, epochs=2)), []

    def check(module, inputs):
        if module.training:
            sizes.append(len(inputs[0]))
            if sizes == [30, 3]:
                raise torch.OutOfMemoryError

    training.model.register_forward_pre_hook(check)
    list(training.epochs())
    assert sizes == [30, 3, 3, 15, 15, 3]


def test_lack_of_memory_in_the_optimiser_ends_the_job_and_frees_it_at_once(job, monkeypatch):
    def step(optimiser, *_):
        optimisers.append(weakref.ref(optimiser))
        raise torch.OutOfMemoryError

    optimisers, handle = [], InProcess()
    handle.open()
    handle.call("start", job(**VIT)).result()
    torch.optim.AdamW([torch.ones(1)])  # Its first use imports modules, which keep their frames.
    monkeypatch.setattr(torch.optim.AdamW, "step", step)
    gc.disable()
    try:
        failure = handle.call("advance").exception()
        assert [optimiser() for optimiser in optimisers] == [None]
    finally:
        gc.enable()
    assert isinstance(failure, TrainingFailed) and "optimiser's state" in str(failure)


def test_a_model_trained_in_bf16_answers_in_fp32(client, photos, monkeypatch, capsys):
    monkeypatch.setattr(devices, "_native_bf16", lambda _: True)
    options = {"data_root": photos, "epochs": 2, "trials": 1, "finalists": 0}
    run_id = transferlab.sweep("synthetic", **options, precision="bf16").run_id
    stored = tables.read_predictions(artifact(client, run_id, "predictions/val.csv").read_text())

    def shares(**how):
        found = transferlab.predict(run_id, [photos / p for p in stored.paths], **how).predictions
        return np.array(
            [[each.probabilities[name] for name in stored.task.classes] for each in found]
        )

    np.testing.assert_array_equal(shares(), shares(precision="fp32"))
    np.testing.assert_allclose(shares(), stored.values, atol=1e-6)
    scored, logged = transferlab.evaluate(run_id), client.get_run(run_id).data.metrics
    assert scored.loss == pytest.approx(stored.metrics["loss"], abs=1e-6)
    assert scored.uncalibrated_loss == pytest.approx(logged["best_val_loss"], abs=1e-6)
    assert "answers can differ" not in capsys.readouterr().err
    assert np.abs(shares(precision="bf16") - shares()).max() > 1e-5
    assert "answers can differ" in capsys.readouterr().err
