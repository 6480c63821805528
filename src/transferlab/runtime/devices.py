"""Choosing the device and the number format, and living within the device's memory."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch

from .errors import InputError, TrainingFailed, first_line
from .view import View

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
# Only CUDA's allocator has an error type for this. MPS, the CPU, cuBLAS and cuDNN say it in words.
_NO_MEMORY = re.compile("out of memory|Invalid buffer size|DefaultCPUAllocator|ALLOC(ATION)?_FAIL")
_one_thread = threading.RLock()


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

    def turn(self) -> AbstractContextManager[Any]:
        """A context for one thread at a time on a GPU. MPS aborts if two use it at once."""
        return nullcontext() if self.device.type == "cpu" else _one_thread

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


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return isinstance(error, RuntimeError) and bool(_NO_MEMORY.search(str(error)))


@contextmanager
def within_memory() -> Iterator[None]:
    """Turns a lack of memory, on any device, into a failure with a remedy."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise TrainingFailed(
            f"Out of memory: {first_line(error).rstrip('.')}. Free some, or use a smaller model "
            "or another --device."
        ) from None


class Batcher:
    """Computes rows in batches, which are halved for good whenever one does not fit in memory."""

    def __init__(self, size: int) -> None:
        self.size = size

    @within_memory()
    def map[T](self, compute: Callable[[slice], T], rows: int) -> list[T]:
        results, start = [], 0
        while start < rows:
            size = min(self.size, rows - start)
            try:
                results.append(compute(slice(start, start + size)))
                start += size
            except (MemoryError, RuntimeError) as error:
                if size == 1 or not is_out_of_memory(error):
                    raise
                self.size = size // 2
        return results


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
