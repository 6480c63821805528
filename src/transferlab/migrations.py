"""Reading what an earlier format version stored. Every difference between versions is here.

A field that version 1 lacks and that has a default, such as a model's `origin`, needs no entry.
"""

from collections.abc import Mapping
from typing import Any

from transferlab.evaluation.metrics import Metric

WEIGHTS_CONTENT = "weights content"
# Of every model that version 1 left waiting for a server, whose result gives its URI by this name.
MODEL_NAME = "model"


def study_definition(stored: dict[str, Any], wanted: dict[str, Any]) -> dict[str, Any]:
    """Version 1 knew starting weights by name alone, so it adopts their present content."""
    return {WEIGHTS_CONTENT: wanted[WEIGHTS_CONTENT]} | stored


def missing_temperature(result_version: int, metrics: Mapping[str, float]) -> float:
    """What a run's stored logits must be divided by to be those of its published model.

    Version 1 stored them from before calibration.
    """
    return metrics.get("temperature", 1.0) if result_version == 1 else 1.0


def command_options(version: int, kind: str, options: dict[str, Any]) -> dict[str, Any]:
    """The options with which an unfinished command goes on.

    In version 1 the `quick` recipe had one learning rate for all models, which a sweep left unsaid.
    Before version 3, a fraction of 0.15 counted as not given.
    """
    if version < 3 and kind in ("probe", "auto"):
        fractions = ("val_fraction", "test_fraction")
        if all(options[name] == 0.15 for name in fractions):
            return options | dict.fromkeys(fractions)
    if version > 1 or kind != "sweep":
        return options
    name, content = options["spec"]
    settings = content.get("settings", {})
    if (options.get("recipe") or settings.get("recipe", "quick")) == "quick":
        content = content | {"settings": {"lr": 1e-4} | settings}
    return options | {"spec": (name, content)}


def best_epoch(state: Mapping[str, Any], monitor: Metric) -> int:
    """The epoch whose weights an unfinished training has kept.

    Before version 3 that went unsaid, and followed the monitored metric even if it was a cost.
    """
    if "best_epoch" in state:
        return int(state["best_epoch"])

    def standing(epoch: Mapping[str, float]) -> tuple[float, float]:
        return monitor.signed(epoch[f"val_{monitor.name}"]), -epoch["val_loss"]

    return int(max(state["history"], key=standing)["epoch"])
