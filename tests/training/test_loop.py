import copy
import gc
import weakref
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from support import TINY

from transferlab import InputError
from transferlab.config import Settings
from transferlab.data import audit
from transferlab.data.options import DataOptions
from transferlab.runs.planner import Planner, resolve
from transferlab.runtime import networks, tensorfile
from transferlab.runtime.errors import TrainingFailed
from transferlab.training.finetune import schedule
from transferlab.training.finetune.loop import Trainer
from transferlab.training.finetune.model_cache import ModelCache
from transferlab.workers.worker import Worker

VIT = TINY | {"model_name": "test_vit", "drop_path": 0}
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs TRANSFERLAB_TEST_GPU")


@pytest.fixture(scope="module")
def job(photos):
    planner = Planner(audit.load(DataOptions(data_root=photos)), DataOptions())
    usual = {"epochs": 2, "precision": "fp32", "device": "cpu"}
    return lambda **options: planner.finetune.job(resolve(Settings(**usual | options)))


def finished(job, cache=None, saved=None):
    training = Trainer(job, cache, saved)
    list(training.epochs())
    return training


def curve(training):
    return [(e.train["loss"], e.val["loss"], e.val["accuracy"], e.lr) for e in training.history]


def test_the_loop_is_a_stock_training_loop(job):
    plan = job(**VIT | {"augment": False, "schedule": "constant", "head_lr_factor": 1})
    training = Trainer(plan)
    stock = copy.deepcopy(training.model)
    optimiser = torch.optim.AdamW(stock.parameters(), 1e-4, weight_decay=1e-5)
    images = networks.Normalise(plan.model_config)(torch.tensor(plan.train.array))
    labels = torch.tensor(plan.train.targets)
    for epoch, order in zip(training.epochs(), schedule.orders(plan.settings, 33), strict=False):
        total = 0
        for rows in order.split([8, 8, 8, 9]):
            optimiser.zero_grad()
            loss = torch.nn.functional.cross_entropy(
                stock(images[rows]), labels[rows], label_smoothing=0.1
            )
            loss.backward()
            optimiser.step()
            total += loss.item() * len(rows)
        assert epoch.train["loss"] == pytest.approx(total / 33, abs=1e-5)


@pytest.mark.parametrize(
    "name", ["swin_tiny_patch4_window7_224", "resnet18.a1_in1k", "mobilenetv3_small_100"]
)
def test_pretrained_backbones_stay_frozen_and_then_train(job, name):
    training = Trainer(job(model_name=name, img_size=32, freeze_epochs=1, epochs=1))
    head = networks.classifier_keys(training.model)

    def backbone():
        return {k: v.clone() for k, v in training.model.state_dict().items() if k not in head}

    start, epochs = backbone(), training.epochs()
    hub = timm.create_model(name, pretrained=True).state_dict()
    first = next(iter(start))
    assert torch.equal(start[first], hub[first])
    next(epochs)
    torch.testing.assert_close(backbone(), start, rtol=0, atol=0)
    next(epochs)
    assert not torch.equal(backbone()[first], start[first])


@pytest.mark.parametrize("model", [TINY, {"model_name": "mobilenetv3_small_100", "img_size": 32}])
def test_a_result_depends_on_the_seed_and_not_on_what_ran_before(job, model):
    cache = ModelCache()
    other_seed = curve(finished(job(**model, seed=1), cache))
    finished(job(**model, seed=2, freeze_epochs=1), cache)
    assert curve(finished(job(**model), cache)) == curve(finished(job(**model))) != other_seed


@pytest.mark.parametrize("stop", [1, 2, 3, 4])
def test_resuming_after_any_epoch_is_exact(job, stop, tmp_path):
    plan = job(**TINY, freeze_epochs=2, lr=1e-2)
    whole, broken = finished(plan), Trainer(plan)
    list(islice(broken.epochs(), stop))
    tensorfile.write(tmp_path / "state", *broken.snapshot())
    resumed = finished(plan, saved=tensorfile.read(tmp_path / "state"))
    assert curve(resumed) == curve(whole)
    torch.testing.assert_close(resumed.best_weights, whole.best_weights, rtol=0, atol=0)


@pytest.mark.parametrize("batch_size", [32, 500])
def test_a_lone_last_image_and_a_set_below_one_batch(job, batch_size):
    assert np.isfinite(curve(finished(job(**TINY | {"batch_size": batch_size})))).all()


@given(st.integers(2, 500), st.integers(2, 64), st.integers(0, 300))
def test_batches_cover_whole_passes(images, batch_size, min_steps):
    settings = Settings(batch_size=batch_size, min_steps=min_steps, epochs=3)
    sizes, order = schedule.batch_sizes(settings, images), next(schedule.orders(settings, images))
    assert min(sizes) > 1
    assert 3 * len(sizes) >= min_steps
    assert order.bincount().tolist() == [sum(sizes) // images] * images


def test_the_rate_warms_up_and_then_falls():
    factors = [schedule.rate_factor(Settings(), step, 100) for step in range(100)]
    assert factors[:10] == pytest.approx(np.linspace(0.1, 1, 10))
    assert factors[55] == pytest.approx(0.5)
    assert factors[-1] < 1e-3


def test_early_stopping_spares_the_frozen_phase(job):
    plan = job(**VIT | {"lr": 1e-30, "freeze_epochs": 4, "epochs": 9, "patience": 2})
    assert len(finished(plan).history) == 6


def test_class_weights_favour_the_rare_class(job):
    def share_of_rare(class_weight):
        plan = job(
            **VIT | {"class_weight": class_weight, "lr": 1e-3, "epochs": 0, "freeze_epochs": 10}
        )
        plan = replace(plan, train=plan.train.subset(np.arange(10, 33)))
        training = finished(plan)
        return torch.tensor(training.score(plan.val)).softmax(1)[:, 0].mean()

    assert share_of_rare("balanced") > share_of_rare("none") + 0.04


def test_a_worker_frees_each_optimiser_and_its_graphs_without_the_collector(job):
    worker = Worker()
    worker.start(job(**TINY))
    worker.advance()
    gc.disable()
    try:
        worker.start(job(**TINY, freeze_epochs=1))
        worker.advance()
        frozen = weakref.ref(worker._trainer._step)
        worker.advance()
        thawed = weakref.ref(worker._trainer._step)
        worker.start(job(**TINY))
        assert (frozen(), thawed()) == (None, None)
    finally:
        gc.enable()


def test_divergence_is_an_error(job):
    with pytest.raises(TrainingFailed, match="NaN"):
        finished(job(**VIT, lr=1e20))


def short_of_memory(training, most):
    def check(module, inputs):
        if module.training and len(inputs[0]) > most:
            raise torch.OutOfMemoryError

    training.model.register_forward_pre_hook(check)
    list(training.epochs())
    return training


def test_a_batch_that_does_not_fit_is_done_in_parts_to_the_same_result(job):
    plan = job(**VIT, class_weight="balanced")
    np.testing.assert_allclose(
        curve(short_of_memory(Trainer(plan), 3)), curve(finished(plan)), atol=1e-5
    )
    with pytest.raises(TrainingFailed, match=r"does not fit.*BatchNorm"):
        short_of_memory(Trainer(job(**TINY)), 3)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_lower_precisions_follow_fp32(job, precision):
    options = {"recipe": "lines", "lr": 1e-4}
    found = curve(finished(job(**options, precision=precision)))
    assert found[-1][1] == pytest.approx(curve(finished(job(**options)))[-1][1], abs=0.02)


def test_with_no_compiler_compiling_falls_back(job, capsys):
    with torch._inductor.config.patch({"cpp.cxx": (None, "/no/compiler")}):
        found = curve(finished(job(recipe="lines", compile="always", batch_size=8)))
    assert "without torch.compile" in capsys.readouterr().err
    assert found == curve(finished(job(recipe="lines", batch_size=8)))


@pytest.mark.slow
def test_the_compiled_step_follows_the_eager_one(job, capsys):
    torch._dynamo.reset()
    found = curve(finished(job(recipe="lines", compile="always", batch_size=8)))
    assert "without torch.compile" not in capsys.readouterr().err
    np.testing.assert_allclose(found, curve(finished(job(recipe="lines", batch_size=8))), atol=1e-4)


@needs_cuda
@pytest.mark.cuda
@pytest.mark.parametrize("compile", ["never", "always"])
@pytest.mark.parametrize("model", [TINY, {"img_size": 64, "drop_path": 0, "batch_size": 8}])
def test_the_captured_step_follows_the_cpu(job, model, compile, capsys):
    options = model | {"freeze_epochs": 2, "epochs": 5}
    found = curve(finished(job(**options, device="cuda", compile=compile)))
    assert "Running without" not in capsys.readouterr().err
    np.testing.assert_allclose(
        np.array(found)[:, :2], np.array(curve(finished(job(**options))))[:, :2], atol=0.03
    )


@needs_cuda
@pytest.mark.cuda
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_a_captured_training_resumes_where_it_stopped(job, precision, capsys):
    plan = job(**VIT, freeze_epochs=2, epochs=6, lr=1e-3, device="cuda", precision=precision)
    whole, broken = finished(plan), Trainer(plan)
    list(islice(broken.epochs(), 5))
    resumed = finished(plan, saved=broken.snapshot())
    assert "Running without" not in capsys.readouterr().err
    assert whole.history[-1].train["loss"] < 0.9 * whole.history[0].train["loss"]
    np.testing.assert_allclose(curve(resumed), curve(whole), atol=0.01)


@needs_cuda
@pytest.mark.cuda
def test_a_card_that_is_really_short_of_memory_trains_in_parts(job, capsys):
    plan = job(img_size=224, batch_size=32, epochs=5, device="cuda", compile="never")
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2.5e9 / torch.cuda.mem_get_info()[1])
    try:
        training = finished(plan)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "gradients add up over parts" in capsys.readouterr().err
    assert training.history[-1].train["loss"] < training.history[0].train["loss"]


@needs_cuda
@pytest.mark.cuda
def test_the_trainings_of_a_study_leave_nothing_on_the_card(job):
    worker, held = Worker(), []
    for seed in range(4):
        worker.start(job(img_size=64, batch_size=8, epochs=5, seed=seed, device="cuda"))
        list(iter(worker.advance, None))
        worker.release()
        held.append(torch.cuda.memory_allocated())
    assert held[-1] == held[1]


def test_weights_come_whole_from_a_file_or_not_at_all(job, tmp_path):
    weights = timm.create_model("test_resnet").state_dict()
    save_file(weights, tmp_path / "all.safetensors")
    torch.save(weights, tmp_path / "all.pth")
    for file in ("all.safetensors", "all.pth"):
        loaded = Trainer(job(**TINY | {"weights": tmp_path / file})).model.state_dict()
        assert torch.equal(loaded["conv1.0.weight"], weights["conv1.0.weight"])
    save_file(dict(list(weights.items())[1:]), tmp_path / "most.safetensors")
    (tmp_path / "junk.pth").write_text("junk")
    for file in ("most.safetensors", "junk.pth", "absent.pth"):
        with pytest.raises(InputError, match=file):
            job(**TINY | {"weights": tmp_path / file})
    with pytest.raises(InputError, match="Could not get pretrained weights"):
        job(model_name="mobilenetv3_large_075", img_size=32)
