"""Settings and times in few words, for the names of runs and for reports."""

from collections.abc import Mapping
from typing import Any

_SHORT = {
    "batch_size": "bs",
    "weight_decay": "wd",
    "label_smoothing": "ls",
    "crop_scale": "crop",
    "freeze_epochs": "frozen",
}


def number(value: Any) -> str:
    """A setting's value, short: 1e-4 rather than 0.0001."""
    if not isinstance(value, float):
        return str(value).lower() if isinstance(value, bool) else str(value)
    if value == 0 or abs(value) >= 0.01:
        return f"{value:.3g}"
    digits, exponent = f"{value:.2e}".split("e")
    return f"{digits.rstrip('0').rstrip('.')}e{int(exponent)}"


def setting_name(params: Mapping[str, Any]) -> str:
    """A name that says what differs, such as bs16-lr1e-4."""
    parts = [
        value
        if isinstance(value, str) and value != "none"
        else _SHORT.get(key, key) + number(value)
        for key, value in params.items()
    ]
    return "-".join(parts) or "defaults"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} hours"
