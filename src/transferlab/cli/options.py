"""Click options, made from the settings' declarations. Values stay text until those parse them."""

from inspect import Parameter
from typing import Any, Literal, get_args, get_origin

import click
from pydantic.fields import FieldInfo

from transferlab.commands.base import Command
from transferlab.data.in_memory import Images
from transferlab.data.options import Repeatable
from transferlab.text import wording

_REPEATED: dict[str, Any] = {
    "multiple": True,
    "callback": lambda _, __, given: ",".join(given) or None,
}
_METAVARS = {bool: "true|false", int: "N", float: "X"}


def _metavar(field: FieldInfo) -> str:
    kinds = (field.annotation, *get_args(field.annotation))
    for kind in kinds:
        if get_origin(kind) is Literal:
            return "|".join(get_args(kind))
    if get_origin(field.annotation) is tuple:
        return "N,N" if "int" in str(field.annotation) else "NAME,NAME"
    if "Path" in str(field.annotation):
        return "PATH"
    return next((text for kind, text in _METAVARS.items() if kind in kinds), "TEXT")


def _help(field: FieldInfo) -> str:
    default: Any = field.default
    if field.is_required() or default is None:
        return str(field.description)
    shown = ",".join(map(str, default)) if isinstance(default, tuple) else wording.number(default)
    return f"{field.description} [{shown}]"


def _takes_many(argument: Parameter) -> bool:
    return argument.kind == Parameter.VAR_POSITIONAL or argument.annotation == Images


def for_command(command: Command[Any]) -> list[click.Parameter]:
    arguments = [
        click.Argument([each.name], required=True, nargs=-1 if _takes_many(each) else 1)
        for each in command.arguments
    ]
    options: list[click.Parameter] = [
        click.Option(
            [f"--{name.replace('_', '-')}"],
            metavar=_metavar(field),
            help=_help(field),
            required=field.is_required(),
            **(_REPEATED if Repeatable in field.metadata else {}),
        )
        for name, field in command.fields.items()
    ]
    as_json = click.Option(
        ["--json", "as_json"], is_flag=True, help="Print the result as one JSON object."
    )
    return [*arguments, *options, as_json]
