"""The options whose meaning depends on the kind of target."""

from collections.abc import Mapping
from typing import Any

from transferlab.runtime.errors import InputError
from transferlab.runtime.tasks import Task

# The value with which each does nothing, and so suits every kind.
_NEUTRAL = {
    "costs": None,
    "class_weight": "none",
    "label_smoothing": 0,
    "max_error": None,
    "max_missed": None,
    "max_review": None,
    "calibrate": True,
}


def check(task: Task, given: Mapping[str, Any]) -> None:
    """Refuse by name what has no meaning for this kind."""
    for name in task.meaningless:
        if given.get(name, _NEUTRAL[name]) != _NEUTRAL[name]:
            raise InputError(
                f"--{name.replace('_', '-')} has no meaning for --task {task.name}. Leave it out."
            )
    names = [metric.name for metric in task.metrics]
    if (given.get("monitor") or names[0]) not in names:
        raise InputError(
            f"--monitor {given['monitor']} has no meaning for --task {task.name}. "
            f"Its metrics are {', '.join(names)}."
        )


def defaults(task: Task, given: Mapping[str, Any]) -> dict[str, Any]:
    """What this kind makes of the training options that were not given. It checks the others."""
    check(task, given)
    changes = {"monitor": given.get("monitor") or task.metrics[0].name}
    return changes | ({"label_smoothing": 0} if "label_smoothing" in task.meaningless else {})
