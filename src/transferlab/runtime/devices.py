"""Choosing the device and the number format."""

import re
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch

from .errors import InputError
from .view import View

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Hardware:
    """A device that is present, and the number format to compute in."""

    device: torch.device
    precision: str

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> "Hardware":
        present = {
            "cuda": torch.cuda.is_available() and _has_kernels(),
            "mps": torch.backends.mps.is_available(),
            "cpu": True,
        }
        if device == "auto":
            device = next(name for name, found in present.items() if found)
        if device == "cuda" and torch.cuda.is_available() and not present["cuda"]:
            raise InputError(
                f"This build of PyTorch has no kernels for the {torch.cuda.get_device_name()}. "
                "Install one that has, from pytorch.org, or use --device cpu."
            )
        if not present.get(device):
            choices = ", ".join(name for name, found in present.items() if found)
            raise InputError(f"There is no {device} device here. Use --device auto, {choices}.")
        if precision == "auto":
            # Never fp16 unasked: Swin overflows in it.
            precision = "bf16" if _native_bf16(device) else "fp32"
        if precision == "bf16" and device == "cuda" and not _native_bf16(device):
            raise InputError("This GPU cannot compute in bf16. Use --precision auto.")
        return cls(torch.device(device), precision)

    def exact(self) -> AbstractContextManager[Any]:
        """A context in which fp32 means fp32. A backward pass needs it as well."""
        return _no_tf32 if self.precision == "fp32" else nullcontext()

    @contextmanager
    def autocast(self) -> Iterator[None]:
        casting = torch.autocast(
            self.device.type,
            dtype=_DTYPES[self.precision] if self.precision != "fp32" else None,
            enabled=self.precision != "fp32",
            # A cached cast would be left out of a captured CUDA graph.
            cache_enabled=self.device.type != "cuda",
        )
        with self.exact(), casting:
            yield

    def chunk(self, view: View) -> int:
        """How many images to compute at once, where the choice does not change the result."""
        at_224 = 16 if self.device.type == "cpu" else 64
        return max(1, min(512, at_224 * 224**2 // view.pixels))


class _NoTf32:
    """Keeps cuDNN from rounding fp32 convolutions to TF32, for as long as any thread is inside."""

    def __init__(self) -> None:
        self._lock, self._inside, self._was_on = threading.Lock(), 0, False

    def __enter__(self) -> None:
        with self._lock:
            self._inside += 1
            if torch.backends.cudnn.conv.fp32_precision == "tf32":  # type: ignore[attr-defined]
                self._was_on, torch.backends.cudnn.allow_tf32 = True, False

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if self._was_on and not self._inside:
                self._was_on, torch.backends.cudnn.allow_tf32 = False, True


_no_tf32 = _NoTf32()


def _has_kernels() -> bool:
    """Machine code runs on later cards of its generation, and PTX on every later card."""
    card = torch.cuda.get_device_capability()
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    return not built or any(  # A ROCm build lists none of these.
        (int(major), int(minor)) <= card and (kind == "compute" or int(major) == card[0])
        for kind, major, minor in built
    )


def _native_bf16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
