"""Using torch.compile only where it repays its cost."""

import os
from pathlib import Path
from tempfile import gettempdir

import torch
from torch import nn

from transferlab.host.paths import cache_dir, digest
from transferlab.runtime.devices import Hardware
from transferlab.training.job import Job

# Images at 224x224 after which compiling has paid for itself. For Swin-T on an H100 it saves
# 0.36 ms an image, and costs 55 s with a cold cache and 8 s with a warm one.
_COLD_IMAGES = 160_000
_WARM_IMAGES = 25_000
_VARIABLE = "TORCHINDUCTOR_CACHE_DIR"
# The settings that are built into compiled code, so that each new value compiles again.
BUILT_IN = ("model_name", "img_size", "batch_size", "drop_path")


def _compiler_cache() -> Path:
    """Ours, unless the user chose one: torch's own is a temporary folder that a restart empties.

    Importing timm makes torch write its default into the variable, so being set means nothing.
    """
    chosen = Path(os.environ.get(_VARIABLE, ""))
    by_torch = chosen.name.startswith("torchinductor_") and chosen.parent == Path(gettempdir())
    if by_torch or not chosen.name:
        os.environ[_VARIABLE] = str(cache_dir() / "compiled")
    return Path(os.environ[_VARIABLE])


def _marker(job: Job, hardware: Hardware) -> Path:
    device = torch.cuda.get_device_name() if hardware.device.type == "cuda" else "cpu"
    shape = [
        len(job.model_config.task.outputs),
        *(getattr(job.settings, name) for name in BUILT_IN),
    ]
    # Inside the compiler's cache, so that whatever empties that also forgets that it was warm.
    folder = _compiler_cache() / "transferlab"
    return folder / digest(torch.__version__, device, hardware.precision, shape)


def pays(job: Job, hardware: Hardware) -> bool:
    if job.settings.compile != "auto" or hardware.device.type != "cuda":
        return job.settings.compile == "always"
    images = len(job.train) * job.settings.epochs * job.repeats
    images *= job.model_config.view.pixels / 224**2
    return images >= (_WARM_IMAGES if _marker(job, hardware).exists() else _COLD_IMAGES)


def compiled(model: nn.Module) -> nn.Module:
    _compiler_cache().mkdir(parents=True, exist_ok=True)
    return torch.compile(model, dynamic=False)  # type: ignore[return-value]


def is_failure(error: BaseException) -> bool:
    """Whether the compiler raised it. Its exceptions have no public name."""
    return type(error).__module__.startswith(("torch._dynamo", "torch._inductor"))


def mark_warm(job: Job, hardware: Hardware) -> None:
    marker = _marker(job, hardware)
    marker.parent.mkdir(parents=True, exist_ok=True)
    marker.touch()
