"""Reading weights that other programs saved: checkpoints, model folders and hub repositories."""

import json
import pickle
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import timm
import torch
from huggingface_hub import constants

from transferlab.host.paths import user_path
from transferlab.runtime.errors import InputError, first_line
from transferlab.runtime.tensorfile import Tensors

# Mirrors set this very high to mean no limit, and above 24 days the hub's client fails to connect.
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 24 * 3600)

WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")  # In a timm model's folder.
_CONFIG = "config.json"
# What a model's config may say about its network without making it another architecture.
# Pooling belongs to the head, which is new. One that moves other weights fails as they are loaded.
_HARMLESS = {"img_size", "num_classes", "drop_rate", "drop_path_rate", "global_pool"}


def _numpy_numbers() -> list[Any]:
    """What it takes to load a NumPy number, such as a best score saved beside the weights."""
    scalar = np.float64(0).__reduce__()[0]
    kinds = [type(np.dtype(name)) for name in ("float32", "float64", "int32", "int64")]
    wanted = [scalar, (scalar, "numpy.core.multiarray.scalar"), np.dtype, *kinds]
    return [each for each in wanted if each not in torch.serialization.get_safe_globals()]


def read(file: Path) -> Tensors:
    try:
        with torch.serialization.safe_globals(_numpy_numbers()):
            found = timm.models.load_state_dict(str(file), weights_only=True)
    except (pickle.UnpicklingError, RuntimeError) as error:
        if "weights_only" not in str(error):
            raise
        raise ValueError(
            "it is no checkpoint, or holds Python objects, which could run code. "
            "Save the weights alone, with torch.save(model.state_dict(), FILE)."
        ) from None
    if "model_state_dict" in found:  # As in PyTorch's tutorial.
        found = timm.models.clean_state_dict(found["model_state_dict"])
    return dict(found)


def network_in(found: Tensors, names: Collection[str]) -> Tensors:
    """The part of a state dict that is for a network whose own has these names."""
    prefix = _prefix(found, set(names))
    return {k.removeprefix(prefix): v for k, v in found.items() if k.startswith(prefix)}


def _prefix(stored: Collection[str], names: set[str]) -> str:
    """Where the network sat in a larger module, as `model.` does in a LightningModule."""
    matches = Counter(
        key[:start]
        for key in stored
        for start in (0, *(place + 1 for place, letter in enumerate(key) if letter == "."))
        if key[start:] in names
    )
    most = max(matches.values(), default=0)
    best = [prefix for prefix, count in matches.items() if count == most]
    if "" in best or 2 * most < len(names):  # Names in an older style are timm's to convert.
        return ""
    if best[1:]:
        raise ValueError(f"it has a network under each prefix of {', '.join(best)}. Save one.")
    return best[0]


def description(file: Path) -> dict[str, Any] | None:
    """What timm's config.json, beside a downloaded model's weights, says about them."""
    return _describe(file.with_name(_CONFIG)) if file.name in WEIGHT_FILES else None


def _describe(file: Path) -> dict[str, Any] | None:
    try:
        config = json.loads(file.read_bytes())
        found = config.get("pretrained_cfg", config) | {"model_name": config["architecture"]}
    except (OSError, ValueError, KeyError, AttributeError):
        return None
    if changed := sorted((config.get("model_args") or {}).keys() - _HARMLESS):
        raise InputError(
            f"{file} changes {', '.join(changed)} of {found['model_name']}. "
            "Only timm's architectures as they are can be trained."
        )
    return dict(found)


def is_location(model_name: str) -> bool:
    return any(sign in model_name for sign in ":/\\")


def locate(model_name: str, with_weights: bool) -> tuple[Path, dict[str, Any]]:
    """The folder of a model that is named by its folder or repository, and its description."""
    folder = user_path(model_name.removeprefix("local-dir:"))
    if not (folder.is_dir() or model_name.startswith("local-dir:")):
        repository = model_name.removeprefix("hf-hub:").removeprefix("hf_hub:")
        repository, _, revision = repository.partition("@")
        try:
            folder = _download(repository, revision or None, with_weights)
        except Exception as error:  # The hub's client raises many kinds.
            raise InputError(
                f"{model_name} is no folder, and cannot be had from the hub: {first_line(error)}"
            ) from None
    if not (found := _describe(folder / _CONFIG)):
        raise InputError(f"{model_name} is not a timm model: it has no {_CONFIG} of timm's.")
    return folder, found


def _download(repository: str, revision: str | None, with_weights: bool) -> Path:
    def fetch(name: str) -> Path:
        return Path(huggingface_hub.hf_hub_download(repository, name, revision=revision))

    config = fetch(_CONFIG)
    if with_weights and _describe(config):
        try:
            fetch(WEIGHT_FILES[0])
        except huggingface_hub.errors.EntryNotFoundError:
            fetch(WEIGHT_FILES[1])
    return config.parent
