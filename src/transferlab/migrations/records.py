"""Differences in the JSON records of runs and unfinished trainings."""

from collections.abc import Mapping
from typing import Any

from transferlab.migrations import studies
from transferlab.runtime.tasks import Metric

PROMOTION_MARK = "transferlab.alias"  # A tag that only version 2's record of a promotion has.


def missing_temperature(result_version: int, metrics: Mapping[str, float]) -> float:
    """What a run's stored logits must be divided by to be those of its published model.

    Version 1 stored them from before calibration.
    """
    return metrics.get("temperature", 1.0) if result_version == 1 else 1.0


def command_options(version: int, kind: str, options: dict[str, Any]) -> dict[str, Any]:
    """The options with which an unfinished command goes on.

    In version 1 the `quick` recipe had one learning rate for all models, which a sweep left unsaid.
    Before version 3, a fraction of 0.15 counted as not given. A probe logged no splits to go by.
    """
    if version < 3 and kind == "probe":
        fractions = ("val_fraction", "test_fraction")
        if all(options[name] == 0.15 for name in fractions):
            return options | dict.fromkeys(fractions)
    if version > 2 or kind != "sweep":
        return options
    name, content = options["spec"]
    content = studies.centred(content, options)
    settings = content.get("settings", {})
    if version == 1 and (options.get("recipe") or settings.get("recipe", "quick")) == "quick":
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


def outcome(stored: dict[str, Any]) -> dict[str, Any]:
    """Before version 3, a probe's outcome.json had one made-up epoch."""
    if stored.get("cross_validation"):
        return stored | {"history": [], "best": None}
    return stored


def result(stored: dict[str, Any]) -> dict[str, Any]:
    """Before version 3, a verdict was text alone: up to three lines, and notes after a gap."""
    fields = dict(stored)
    opening, _, notes = fields.pop("verdict", "").partition("\n\n")
    sentences = dict(zip(("found", "sure", "next"), opening.split("\n", 2), strict=False))
    parts = {name: result(part) for name, part in fields.items() if _is_result(part)}  # The demo's.
    return {"conclusion": sentences | {"notes": notes.splitlines()}} | fields | parts


def _is_result(value: Any) -> bool:
    return isinstance(value, dict) and "delivered" in value


def waiting_model(message: dict[str, Any], run_key: str) -> dict[str, Any]:
    """A model in the outbox. Before version 3 it had no params of its own.

    In version 1 it was always its run's own, and its result gives its URI by the name `model`.
    """
    return {"name": "model", "trained_in": run_key, "params": {}} | message


def promotion(tags: Mapping[str, str]) -> dict[str, str] | None:
    """Version 2 kept one record for each version of a model, in three tags."""
    if PROMOTION_MARK not in tags:
        return None
    return {name: tags[f"transferlab.{name}"] for name in ("verdict", "explanation", "alias")}
