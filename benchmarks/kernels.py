"""Where Swin-T's time goes on a CPU, in timm's form and in ours. Prints a Markdown table.

Without native bf16 the products are emulated, so only the other columns then mean anything.
"""

import argparse
import copy
from collections import Counter

import timm
import torch
from measure import table

from transferlab.host import process
from transferlab.runtime import networks
from transferlab.runtime.devices import Hardware

KINDS = {
    "matrix products": ("mm", "conv"),
    "fused attention": ("attention_for_cpu",),
    "GELU": ("gelu",),
    "copies and casts": ("copy", "index_select", "index_add", "cat", "roll", "fill"),
}


def milliseconds(model: torch.nn.Module, hardware: Hardware, batch: int, train: bool) -> Counter:
    """For each image, by kind of kernel. The third step counts, once the heap has grown."""
    images = torch.randn(batch, 3, 224, 224)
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
        spent[next(kinds, "the rest")] += kernel.self_cpu_time_total / 1000 / batch
    return spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--batch", type=int, default=16)
    args = parser.parse_args()
    process.keep_freed_memory()
    hardware = Hardware.choose("cpu", args.precision)
    stock = timm.create_model("swin_tiny_patch4_window7_224", pretrained=True, num_classes=16)
    forms = {"timm": stock, "transferlab": networks.place(copy.deepcopy(stock), hardware)}
    columns, rows = [*KINDS, "the rest"], []
    for job in ("training", "inference"):
        for name, model in forms.items():
            spent = milliseconds(model, hardware, args.batch, job == "training")
            rows.append([f"{job}, {name}", *(f"{spent[kind]:.1f}" for kind in columns)])
    table([f"{hardware.precision}, ms an image", *columns], rows)


if __name__ == "__main__":
    main()
