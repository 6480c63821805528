"""Using torch.compile only where it repays its cost."""

import os
from pathlib import Path

import torch
from torch import nn

from transferlab.paths import cache_dir, digest
from transferlab.runtime.devices import Hardware
from transferlab.training.job import Job

# Images at 224x224 after which compiling has paid for itself. For Swin-T on an H100 it saves
# 0.36 ms an image, and costs 55 s with a cold cache and 8 s with a warm one.
_COLD_IMAGES = 160_000
_WARM_IMAGES = 25_000


def _marker(job: Job, hardware: Hardware) -> Path:
    device = torch.cuda.get_device_name() if hardware.device.type == "cuda" else "cpu"
    shape = (job.card.model_name, job.card.img_size, len(job.card.classes), job.settings.batch_size)
    return cache_dir() / "compiled" / digest(torch.__version__, device, hardware.precision, shape)


def pays(job: Job, hardware: Hardware) -> bool:
    if job.settings.compile != "auto" or hardware.device.type != "cuda":
        return job.settings.compile == "always"
    images = len(job.train) * job.settings.epochs * job.repeats * (job.card.img_size / 224) ** 2
    return images >= (_WARM_IMAGES if _marker(job, hardware).exists() else _COLD_IMAGES)


def compiled(model: nn.Module) -> nn.Module:
    # torch's own place is a temporary folder, which a restart empties.
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache_dir() / "compiled"))
    return torch.compile(model, dynamic=False)  # type: ignore[return-value]


def mark_warm(job: Job, hardware: Hardware) -> None:
    marker = _marker(job, hardware)
    marker.parent.mkdir(exist_ok=True)
    marker.touch()
