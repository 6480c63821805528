"""Choosing the device and the number format."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import torch

from .errors import InputError

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Hardware:
    """A device that is present, and the number format to compute in."""

    device: torch.device
    precision: str

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> "Hardware":
        present = {
            "cuda": torch.cuda.is_available(),
            "mps": torch.backends.mps.is_available(),
            "cpu": True,
        }
        if device == "auto":
            device = next(name for name, found in present.items() if found)
        if not present.get(device):
            choices = ", ".join(name for name, found in present.items() if found)
            raise InputError(f"There is no {device} device here. Use --device auto, {choices}.")
        if precision == "auto":
            # Never fp16 unasked: Swin overflows in it.
            precision = "bf16" if _native_bf16(device) else "fp32"
        if precision == "bf16" and device == "cuda" and not torch.cuda.is_bf16_supported():
            raise InputError("This GPU cannot compute in bf16. Use --precision auto.")
        return cls(torch.device(device), precision)

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(
            self.device.type,
            dtype=_DTYPES[self.precision] if self.precision != "fp32" else None,
            enabled=self.precision != "fp32",
            # A cached cast would be left out of a captured CUDA graph.
            cache_enabled=self.device.type != "cuda",
        )

    def chunk(self, img_size: int) -> int:
        """How many images to compute at once, where the choice does not change the result."""
        at_224 = 16 if self.device.type == "cpu" else 64
        return max(1, min(512, at_224 * 224**2 // img_size**2))


def _native_bf16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()
