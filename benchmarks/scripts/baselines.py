"""The jobs that transferlab does, written from stock parts. Each prints one JSON object.

`plain` is the usual tutorial script. `tuned` is the best that the same parts allow, and
`compiled` is `tuned` under torch.compile.
"""

import argparse
import json
import os
import time
from pathlib import Path
from typing import Any

import timm
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

CUDA = torch.cuda.is_available()
DEVICE = "cuda" if CUDA else "cpu"
TO_INPUT = [
    transforms.ToTensor(),
    transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
]


def scoring(size: int) -> transforms.Compose:
    resize = transforms.Resize(int(1.14 * size))
    return transforms.Compose([resize, transforms.CenterCrop(size), *TO_INPUT])


def augmenting(size: int) -> transforms.Compose:
    crop = transforms.RandomResizedCrop(size, (0.8, 1))
    return transforms.Compose([crop, transforms.RandomHorizontalFlip(), *TO_INPUT])


def loader(args: argparse.Namespace, split: str, transform: Any, batch: int) -> DataLoader:
    tuned, workers = args.style != "plain", args.workers
    if workers is None:
        workers = min(12 if tuned and CUDA else 2, os.cpu_count() or 1)
    return DataLoader(
        datasets.ImageFolder(args.data / split, transform),
        batch,
        shuffle=split == "train",
        num_workers=workers,
        pin_memory=CUDA,
        persistent_workers=tuned and workers > 0,
    )


def pretrained(args: argparse.Namespace, classes: int) -> Any:
    design = {"num_classes": classes, "img_size": args.img_size}
    return timm.create_model(args.model_name, pretrained=True, **design)


def autocast(tuned: bool) -> torch.autocast:
    wanted = CUDA or (tuned and torch.cpu._is_avx512_bf16_supported())
    return torch.autocast(DEVICE, torch.bfloat16, enabled=wanted)


def train(args: argparse.Namespace) -> dict[str, Any]:
    """The `reference` recipe, tracked, keeping the best weights."""
    import mlflow

    tuned, batch, lr = args.style != "plain", 16, 1e-4
    torch.manual_seed(args.seed)
    torch.backends.cudnn.benchmark = tuned
    timm.layers.set_fused_attn(True, experimental=tuned and CUDA)
    training = loader(args, "train", augmenting(args.img_size), batch)
    validation = loader(args, "val", scoring(args.img_size), 64 if CUDA else batch)
    model = pretrained(args, len(os.listdir(args.data / "train")))
    model.to(DEVICE, memory_format=torch.channels_last if tuned else torch.contiguous_format)
    compiled = torch.compile(model, mode="reduce-overhead") if args.style == "compiled" else model
    best, seconds = 0.0, []
    phases = [(args.freeze_epochs, lr, 1e-4, model.head), (args.epochs, lr / 2, 1e-5, model)]
    with mlflow.start_run():
        for epochs, rate, decay, part in phases:
            model.requires_grad_(False)
            part.requires_grad_(True)
            optimiser = torch.optim.AdamW(
                part.parameters(), rate, weight_decay=decay, fused=tuned or None
            )
            for _ in range(epochs):
                began = time.perf_counter()
                model.train()
                for images, labels in training:
                    network = compiled if part is model and len(labels) == batch else model
                    with autocast(tuned):
                        logits = network(images.to(DEVICE, non_blocking=tuned))
                        loss = cross_entropy(logits, labels.to(DEVICE, non_blocking=tuned))
                    optimiser.zero_grad()
                    loss.backward()
                    optimiser.step()
                model.eval()
                with torch.no_grad(), autocast(tuned):
                    right = [model(x.to(DEVICE)).argmax(1) == y.to(DEVICE) for x, y in validation]
                accuracy = torch.cat(right).float().mean().item()
                seconds.append(time.perf_counter() - began)
                mlflow.log_metrics(
                    {"train_loss": loss.item(), "val_accuracy": accuracy}, len(seconds)
                )
                if accuracy >= best:
                    best = accuracy
                    torch.save(model.state_dict(), "best.pt")
        mlflow.log_artifact("best.pt")
    return {"accuracy": best, "epoch_seconds": seconds}


@torch.no_grad()
def predict(args: argparse.Namespace) -> dict[str, Any]:
    model: Any = timm.create_model(args.model_name, pretrained=True).eval()
    names, size = model.pretrained_cfg["label_names"], model.pretrained_cfg["input_size"][-1]
    images = datasets.ImageFolder(args.data, scoring(size))
    chosen = torch.cat([model(batch).argmax(1) for batch, _ in DataLoader(images, 32)])
    right = [names[c] == images.classes[t] for c, t in zip(chosen, images.targets, strict=True)]
    return {"accuracy": sum(right) / len(right)}


def synthetic(args: argparse.Namespace) -> dict[str, Any]:
    """The synthetic study with no tracking, files, statistics or figures."""
    from transferlab.data.lines import generate

    def line_cnn() -> nn.Sequential:
        features = nn.Sequential(
            *(nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(8, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(16, 24, 3, padding=1), nn.ReLU()),
        )
        return nn.Sequential(features, nn.Flatten(), nn.Linear(24 * 6 * 6, 4))

    def tensors(name: str, replicate: int = 0) -> tuple[torch.Tensor, torch.Tensor]:
        pixels = torch.tensor(generate(name, replicate)[0])
        return pixels, torch.arange(4).repeat_interleave(len(pixels) // 4)

    def fit(model: nn.Module, data: Any, val: Any, epochs: int, lr: float, seed: int) -> None:
        order = torch.Generator().manual_seed(seed)
        batches = DataLoader(torch.utils.data.TensorDataset(*data), 32, True, generator=order)
        optimiser, kept = torch.optim.Adam(model.parameters(), lr), []
        for _ in range(epochs):
            for images, labels in batches:
                optimiser.zero_grad()
                cross_entropy(model(images), labels).backward()
                optimiser.step()
            with torch.no_grad():
                losses = [cross_entropy(model(x), y).item() for x, y in (data, val)]
            kept.append((losses[1], {k: v.clone() for k, v in model.state_dict().items()}))
        model.load_state_dict(min(kept, key=lambda each: each[0])[1])

    source_val, val, test = map(tensors, ("source-val", "target-val", "target-test"))
    scores = []
    for replicate in range(args.seeds):
        shift, pool = 10_000 * replicate, tensors("target-train", replicate)
        torch.manual_seed(900 + shift)
        source = line_cnn()
        fit(source, tensors("source-train", replicate), source_val, 10, 0.003, 903 + shift)
        for k in (8, 32):
            for method in ("scratch", "frozen", "finetune"):
                torch.manual_seed(1000 + k + shift)
                model = line_cnn()
                if method != "scratch":
                    model[0].load_state_dict(source[0].state_dict())
                model[0].requires_grad_(method != "frozen")
                subset = [each[torch.arange(256) % 64 < k] for each in pool]
                fit(model, subset, val, 12, 0.002, 1200 + k + shift)
                scores.append((model(test[0]).argmax(1) == test[1]).float().mean().item())
    return {"accuracy": sum(scores) / len(scores)}


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (train, predict, synthetic)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--style", choices=["plain", "tuned", "compiled"], default="plain")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--model-name", default="swin_tiny_patch4_window7_224")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--freeze-epochs", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--img-size", type=int, default=224)
    parser.add_argument("--seed", type=int, default=42)
    arguments = parser.parse_args()
    print(json.dumps(jobs[arguments.job](arguments)))
