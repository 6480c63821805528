"""Recognising the sweeps that an earlier format version began."""

import re
from typing import Any

from transferlab.runtime.formats import FORMAT_VERSION

FIRST_VERSION = "first_format_version"
WEIGHTS_CONTENT = "weights content"
DATA_DIGEST = "data set digest"
Studies = dict[str, dict[str, Any]]  # The attributes of each Optuna study, by its name.


def defining(settings: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had no costs, so they are part of a study's definition only if it has some."""
    return {name: value for name, value in settings.items() if (name, value) != ("costs", None)}


def naming_a_state(params: dict[str, Any]) -> dict[str, Any]:
    """Version 2 had no kinds of target, so they name a saved state only where they were given."""
    unsaid = (("task", "auto"), ("task", "classification"), ("grades", None))
    return {name: value for name, value in params.items() if (name, value) not in unsaid}


def first_version(attrs: dict[str, Any]) -> int:
    return int(attrs.get(FIRST_VERSION, attrs.get("format_version", FORMAT_VERSION)))


def before_version_3(studies: Studies) -> Studies:
    return {name: attrs for name, attrs in studies.items() if first_version(attrs) < 3}


def centred(spec: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """Before version 3 the `quick` recipe cropped the centre, which a spec left unsaid."""
    settings = spec.get("settings", {})
    quick = (settings | options).get("recipe", "quick") == "quick"
    return spec | {"settings": {"crop": "center"} | settings} if quick else spec


def study_definition(stored: dict[str, Any], wanted: dict[str, Any]) -> dict[str, Any]:
    """Version 1 knew starting weights by name alone, so it adopts their present content."""
    return {WEIGHTS_CONTENT: wanted[WEIGHTS_CONTENT]} | stored


def name_of(studies: Studies, prefix: str, wanted: dict[str, Any]) -> str | None:
    """The study with this definition, whose name version 1 made from a shorter one."""
    for name, attrs in studies.items():
        if _named_after(prefix, name) and _definition(attrs, wanted) == wanted:
            return name
    return None


def earlier_runs(
    studies: Studies, prefix: str, given_name: str | None, wanted: dict[str, Any]
) -> list[str | None]:
    """The parent runs of the studies that a sweep would continue, if their data is the same.

    An earlier version may have split that data differently, which only its run can tell.
    """
    unknown = {key: wanted[key] for key in (DATA_DIGEST, WEIGHTS_CONTENT)}
    return [
        attrs.get("mlflow_run_id")
        for name, attrs in studies.items()
        if (name == given_name if given_name else _named_after(prefix, name))
        and _definition(attrs, wanted) | unknown == wanted
    ]


def _named_after(prefix: str, name: str) -> bool:
    return bool(re.fullmatch(rf"{re.escape(prefix)}-\w{{8}}", name))


def _definition(attrs: dict[str, Any], wanted: dict[str, Any]) -> dict[str, Any]:
    return study_definition(attrs.get("definition", {}), wanted)
