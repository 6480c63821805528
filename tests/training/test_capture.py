"""What a CPU can show about the captured step. test_loop.py runs the real one on a GPU."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch._inductor.runtime.cache_dir_utils import cache_dir as inductor_cache_dir
from torch.utils._python_dispatch import TorchDispatchMode

from transferlab.config import Settings
from transferlab.data import audit, augment, cache
from transferlab.data.options import DataOptions
from transferlab.host import paths
from transferlab.runs.planner import Planner, resolve
from transferlab.runtime.devices import Hardware
from transferlab.training import weights
from transferlab.training.finetune import compiling, cuda_graphs, schedule
from transferlab.training.finetune.step import Step


@pytest.fixture(scope="module")
def planner(photos):
    return Planner(audit.load(DataOptions(data_root=photos)), DataOptions())


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        self.names.append(operation.__name__)
        return operation(*arguments, **(options or {}))


@pytest.mark.parametrize("name", ["swin_tiny_patch4_window7_224", "test_resnet"])
def test_a_step_reads_no_value_and_does_the_same_work_on_any_batch(planner, name):
    settings = Settings(model_name=name, weights="none", img_size=32, class_weight="balanced")
    job = planner.finetune.job(resolve(settings))
    model = weights.new_model(job.settings, job.model_config)  # Stock blocks, as on CUDA.
    step = Step(model, job, schedule.phases(settings)[0], Hardware.choose("cpu", "fp32"))
    step.begin_epoch()
    traces = []
    for _ in range(3):
        pixels = torch.randint(256, (4, 3, 43, 43), dtype=torch.uint8)
        maps = augment.draw(torch.ones(4), settings)
        batch = pixels, maps, torch.randint(3, (4,)), torch.rand(4)
        with Operations() as operations:
            step(*batch, lr=1e-4)
        traces.append(operations.names)
    assert traces[1] == traces[2]
    assert not [n for n in traces[1] if n.startswith(("_local_scalar", "nonzero", "lift_fresh"))]


@pytest.mark.parametrize("fails", [False, True])
def test_each_call_runs_once_through_warm_up_capture_and_replay(monkeypatch, fails):
    """With a stand-in for the graph: it too reads fixed inputs and overwrites one output."""
    seen, captured = [], []

    def double(tensor):
        seen.append(tensor.tolist())
        return 2 * tensor

    def capture(inputs):
        captured.append(len(inputs[0]))
        if fails:
            raise RuntimeError("capture failed")
        static, output = torch.zeros_like(inputs[0]), torch.zeros_like(inputs[0])
        return cuda_graphs._Graph(lambda: output.copy_(double(static)), [static], output)

    function = cuda_graphs.CudaGraphed(double, torch.device("cpu"))
    monkeypatch.setattr(function, "_enabled", True)
    monkeypatch.setattr(function, "_warm_up", lambda inputs: double(*inputs))
    monkeypatch.setattr(function, "_capture", capture)
    batches = [torch.full((2 + call % 2,), call) for call in range(12)]
    results = [function(batch) for batch in batches]
    assert seen == [batch.tolist() for batch in batches]
    torch.testing.assert_close(results, [2 * batch for batch in batches])
    assert captured == ([2] if fails else [2, 3])


def test_compiling_is_chosen_only_where_it_repays_its_cost(planner, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "a GPU")
    gpu = Hardware(torch.device("cuda"), "bf16")
    settings = Settings(model_name="test_resnet", weights="none", img_size=224, epochs=1500)
    single, study = (
        planner.finetune.job(resolve(settings)),
        replace(planner.finetune.job(resolve(settings)), repeats=7),
    )
    assert (compiling.pays(single, gpu), compiling.pays(study, gpu)) == (False, True)
    assert not compiling.pays(study, Hardware.choose("cpu"))
    compiling.mark_warm(study, gpu)
    assert compiling.pays(single, gpu)
    assert Path(inductor_cache_dir()).parent == paths.cache_dir()
    cache.clear()
    assert not compiling.pays(single, gpu)
