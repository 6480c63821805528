"""Tensors plus a JSON header in one safetensors file, versioned and checksummed."""

import json
import zlib
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from .errors import InputError
from .formats import FORMAT_VERSION, check_version

Tensors = dict[str, torch.Tensor]


def _checksum(tensors: Tensors, header: str) -> str:
    crc = zlib.crc32(header.encode())
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, crc)
    return f"{crc:08x}"


def encode(tensors: Tensors, header: dict[str, Any]) -> bytes:
    tensors = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    text = json.dumps({**header, "format_version": FORMAT_VERSION})
    return save(tensors, {"transferlab": text, "checksum": _checksum(tensors, text)})


def read(path: Path) -> tuple[Tensors, dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            header = json.loads(metadata.get("transferlab", "{}"))
            check_version(header.get("format_version"), str(path))
            # Cloned, because the file is mapped and may be replaced or removed later.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is damaged: {error}.") from error
    if metadata.get("checksum") != _checksum(tensors, metadata["transferlab"]):
        raise InputError(f"{path} is damaged: its contents do not match its checksum.")
    return tensors, header


def header(path: Path) -> dict[str, Any] | None:
    """The header alone, or None for a file that is not one of these."""
    try:
        with safe_open(path, "pt") as file:
            return json.loads((file.metadata() or {})["transferlab"])
    except (SafetensorError, KeyError, json.JSONDecodeError):
        return None
