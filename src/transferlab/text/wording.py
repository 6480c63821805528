"""Settings and times in words, for sentences and for the names of runs."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from transferlab.text.console import count

SPLIT_NAMES = {
    "train": "training",
    "cv": "cross-validation",
    "val": "validation",
    "test": "test",
    "new": "new",
    "all": "all",
}
_SHORT = {
    "batch_size": "bs",
    "weight_decay": "wd",
    "label_smoothing": "ls",
    "crop_scale": "crop",
    "freeze_epochs": "frozen",
}
_SPELT = {
    "lr": "learning rate",
    "img_size": "image size",
    "model_name": "model",
    "freeze_epochs": "frozen epochs",
    "head_lr_factor": "classifier's learning rate factor",
    "unfrozen_lr_factor": "unfrozen learning rate factor",
}


def number(value: Any) -> str:
    """A setting's value, short: 1e-4 rather than 0.0001."""
    if not isinstance(value, float):
        return str(value).lower() if isinstance(value, bool) else str(value)
    if value == 0 or abs(value) >= 0.01:
        return f"{value:.3g}"
    digits, exponent = f"{value:.2e}".split("e")
    return f"{digits.rstrip('0').rstrip('.')}e{int(exponent)}"


def decimal(value: Any) -> str:
    """A setting's value for a sentence: 0.0001 rather than 1e-4."""
    if isinstance(value, float) and 1e-7 <= abs(value) < 1e6:
        return f"{Decimal(f'{value:.3g}'):f}"
    return "auto" if value is None else number(value)


def setting_label(name: str) -> str:
    return _SPELT.get(name, name.replace("_", " "))


def spelt_out(params: Mapping[str, Any]) -> str:
    """A setting in words, such as "batch size 8, learning rate 0.0025"."""
    parts = (f"{setting_label(name)} {decimal(value)}" for name, value in params.items())
    return ", ".join(parts) or "the defaults"


def capital(sentence: str) -> str:
    return sentence[:1].upper() + sentence[1:]


def joined(parts: Sequence[str]) -> str:
    """a, b and c."""
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def setting_name(params: Mapping[str, Any]) -> str:
    """A run's name, which says what differs, such as bs16-lr1e-4."""
    parts = []
    for key, value in params.items():
        if isinstance(value, str) and value != "none":
            parts.append(f"{key}({value})" if "=" in value else value)  # As in costs(glass=5).
        else:
            parts.append(_SHORT.get(key, key) + number(value))
    return "-".join(parts) or "defaults"


def network(model_name: str) -> str:
    """A short name, such as swin_tiny."""
    return "_".join(model_name.partition(".")[0].split("_")[:2])


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} hours"


def split_adjective(split: str) -> str:
    """The word for a split that goes before "images"."""
    return "cross-validated" if split == "cv" else SPLIT_NAMES.get(split, split)


def images_of(split: str, number: int) -> str:
    """Such as "378 test images"."""
    return count(number, "image" if split == "all" else f"{split_adjective(split)} image")
