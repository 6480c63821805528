"""Tensors plus a JSON header in one safetensors file, versioned and checksummed."""

import json
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from .errors import InputError
from .formats import FORMAT_VERSION, check_version

Tensors = dict[str, torch.Tensor]
Contents = tuple[Tensors, dict[str, Any]]


def _checksum(tensors: Tensors, header: str) -> str:
    crc = zlib.crc32(header.encode())
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, crc)
    return f"{crc:08x}"


def write(path: Path, tensors: Tensors, header: dict[str, Any]) -> None:
    tensors = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    users = Counter(value.untyped_storage().data_ptr() for value in tensors.values())
    for name, value in tensors.items():
        if users[value.untyped_storage().data_ptr()] > 1:  # safetensors refuses shared tensors.
            tensors[name] = value.clone()
    text = json.dumps({**header, "format_version": FORMAT_VERSION})
    path.touch()
    usual = path.stat().st_mode
    try:
        # Not `save`, which would hold the GIL, and so the training thread, while it copies.
        save_file(tensors, path, {"transferlab": text, "checksum": _checksum(tensors, text)})
    except SafetensorError as error:
        raise OSError(f"Cannot write {path}: {error}") from error
    path.chmod(usual)  # safetensors lets only the owner read its files.


def read(path: Path) -> Contents:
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
