"""A device that is short of memory, as CUDA and MPS report it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import TINY, write_noise

import transferlab
from transferlab.runs import model_lookup
from transferlab.runtime import networks
from transferlab.runtime.devices import Batcher
from transferlab.runtime.errors import TrainingFailed
from transferlab.studies.auto import finetune_plan
from transferlab.text import console

CUDA = torch.OutOfMemoryError, "CUDA out of memory. Tried to allocate 20.00 MiB."
MPS = RuntimeError, "MPS backend out of memory (MPS allocated: 9.05 GB, max allowed: 9.07 GB)."


def ration(monkeypatch, error, most, training):
    """Let only so many images into a network at once. Returns the sizes that were refused."""
    refused, forward = [], networks.Normalise.forward

    def rationed(module, pixels):
        if len(pixels) > (training if torch.is_grad_enabled() else most):
            refused.append(len(pixels))
            raise error[0](error[1])
        return forward(module, pixels)

    monkeypatch.setattr(networks.Normalise, "forward", rationed)
    return refused


@pytest.mark.parametrize(("error", "size"), [(CUDA, 40), (MPS, 48)], ids=["cuda", "mps"])
def test_commands_go_on_with_smaller_batches(client, photos, backbone_file, error, size, capsys):
    small = {"model_name": "test_resnet", "weights": backbone_file, "img_size": size}
    console.say_once.cache_clear()
    with pytest.MonkeyPatch.context() as patch:
        refused = ration(patch, error, most=3, training=5)
        probed = transferlab.probe(photos, **small)
        assert refused
        in_parts = transferlab.predict(probed, photos / "val").to_frame()
        tuned = transferlab.finetune(photos, **TINY | {"batch_size": 16}, epochs=2, freeze_epochs=0)
    assert "parts of 5 images. With BatchNorm" in capsys.readouterr().err
    assert transferlab.evaluate(tuned).accuracy == tuned.best_val_accuracy
    whole = transferlab.predict(probed, photos / "val").to_frame()
    np.testing.assert_allclose(in_parts["confidence"], whole["confidence"], atol=1e-4)


@pytest.mark.parametrize("error", [CUDA, MPS], ids=["cuda", "mps"])
def test_auto_hands_over_its_probe_if_no_fine_tune_fits(client, tmp_path, monkeypatch, error):
    monkeypatch.setattr(finetune_plan, "FIRST_TIMED", 32)
    monkeypatch.setattr("transferlab.data.shapes.PROBE_SHARE", 0.02)
    ration(monkeypatch, error, most=3, training=0)
    result = transferlab.auto(write_noise(tmp_path / "hard"), model_name="mobilenetv3_small_100")
    assert result.method == "probe" and "does not fit in the device's memory" in result.verdict


def test_only_a_lack_of_memory_shrinks_a_batch_and_one_image_must_fit():
    def failing(message):
        def compute(rows):
            raise RuntimeError(message)

        return compute

    batcher = Batcher(8)
    with pytest.raises(RuntimeError, match="shapes"):
        batcher.map(failing("shapes differ"), 20)
    assert batcher.size == 8
    with pytest.raises(TrainingFailed, match=r"Out of memory: MPS.*another --device"):
        batcher.map(failing(MPS[1]), 20)


def test_threads_take_turns_on_a_gpu(model, monkeypatch):
    predictor, both = model_lookup.load("out", "cpu"), threading.Barrier(2)
    pixels = np.zeros((1, *predictor.config.view.shape), np.uint8)

    def meets_the_other_thread(seconds):
        def network(_):
            with suppress(threading.BrokenBarrierError):
                both.wait(seconds)
            return [torch.tensor([not both.broken])]

        return predictor.run(network, pixels)[0].item()

    with ThreadPoolExecutor(2) as threads:
        assert all(threads.map(meets_the_other_thread, [60, 60]))
        gpu = replace(predictor.hardware, device=torch.device("mps"))
        monkeypatch.setattr(type(gpu), "turn", lambda _, turn=gpu.turn: turn())
        assert not any(threads.map(meets_the_other_thread, [0.3, 0.3]))
