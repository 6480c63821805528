"""Where Swin-T's time goes on a CPU, in timm's form and in ours.

Without native bf16 the products are emulated, so only the other columns then mean anything.
"""

import copy
from collections import Counter
from collections.abc import Iterator
from typing import Any

import timm
import torch

from benchmarks.bench import Bench, Row
from transferlab.host import process
from transferlab.runtime import networks
from transferlab.runtime.devices import Hardware

KINDS = {
    "matrix products": ("mm", "conv"),
    "fused attention": ("attention_for_cpu",),
    "GELU": ("gelu",),
    "copies and casts": ("copy", "index_select", "index_add", "cat", "roll", "fill"),
}


def milliseconds(
    model: torch.nn.Module, hardware: Hardware, images: torch.Tensor, train: bool
) -> Counter:
    """For each image, by kind of kernel. The third step counts, once the heap has grown."""
    for _ in range(3):
        torch.manual_seed(0)
        model.train(train).zero_grad()
        with torch.profiler.profile() as profile, torch.set_grad_enabled(train):
            with hardware.autocast():
                loss = model(images).float().square().mean()
            if train:
                loss.backward()
    spent: Counter = Counter()
    for kernel in profile.key_averages():
        kinds = (kind for kind, words in KINDS.items() if any(w in kernel.key for w in words))
        spent[next(kinds, "the rest")] += kernel.self_cpu_time_total / 1000 / len(images)
    return spent


def by_kind(bench: Bench) -> Iterator[Row]:
    """Where Swin-T's time goes on a CPU, by kind of kernel, in timm's form and in ours."""
    process.keep_freed_memory()
    hardware = Hardware.choose("cpu", bench.args.precision)
    design: dict[str, Any] = bench.size(
        {"pretrained": True}, {"depths": (1, 1, 1, 1), "embed_dim": 12}
    )
    stock = timm.create_model("swin_tiny_patch4_window7_224", num_classes=16, **design)
    forms = {"timm": stock, "transferlab": networks.place(copy.deepcopy(stock), hardware)}
    images = torch.randn(bench.size(16, 2), 3, 224, 224)
    for job in ("training", "inference"):
        for name, model in forms.items():
            spent = milliseconds(model, hardware, images, job == "training")
            cells = {kind: f"{spent[kind]:.1f}" for kind in (*KINDS, "the rest")}
            yield {f"{hardware.precision}, ms an image": f"{job}, {name}"} | cells
