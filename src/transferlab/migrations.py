"""Reading what an earlier format version stored. Every difference between versions is here.

A field that version 1 lacks and that has a default, such as a model's `origin`, needs no entry.
"""

from collections.abc import Mapping
from typing import Any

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
    """
    if version > 1 or kind != "sweep":
        return options
    name, content = options["spec"]
    settings = content.get("settings", {})
    if (options.get("recipe") or settings.get("recipe", "quick")) == "quick":
        content = content | {"settings": {"lr": 1e-4} | settings}
    return options | {"spec": (name, content)}
