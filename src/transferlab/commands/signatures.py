"""The commands as Python functions, with signatures and docstrings made from their declarations.

Editors cannot run this, so `make stubs` writes the same to `__init__.pyi`.
"""

import functools
import inspect
import re
import textwrap
from collections.abc import Callable
from inspect import Parameter
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from transferlab.commands.base import COMMANDS, Command
from transferlab.commands.predict import classify, load

_ARGUMENTS = {
    "run": "A result, a run id, a model URI, or a model's folder or file.",
    "runs": "Two or more results, run ids or models, one by one or in a list.",
    "images": "Files, folders, bytes, Pillow images, arrays, or a DataFrame's column of those.",
    "data_root": "A folder, zip archive, table or DataFrame; or, with `labels`, the images.",
    "labels": "The class of each image, if `data_root` is a list or an array of them.",
    "spec": "A YAML file, or the name of a shipped spec such as quick.",
    "destination": "A registered model's name and alias, as NAME@ALIAS.",
    "name": "lines or caltech16.",
    "folder": "The new folder to write.",
}
# What Python may give for these, which is more than their declarations hold once parsed.
_TYPES = {
    "run": "RunLike",
    "runs": "RunLike | Sequence[RunLike]",
    "weights": "RunLike",
    "split_from": "RunLike | None",
    "images": "Images",
    "data_root": "Images | None",
    "labels": "Iterable[Any] | None",
    "spec": "Location",
    "folder": "Location",
    "costs": "str | Mapping[str, float] | None",
    "max_missed": "str | Mapping[str, float] | None",
    "include": "str | Sequence[str] | None",
    "exclude": "str | Sequence[str] | None",
}
_HEADER = '''"""Written by `make stubs`, from the commands' declarations."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from transferlab.commands.base import RunLike
from transferlab.data.in_memory import Images
from transferlab.estimators import ImageClassifier as ImageClassifier
from transferlab.estimators import ImageRegressor as ImageRegressor
from transferlab.host.paths import Location
from transferlab.reports.answer_files import Classified, Unreadable
from transferlab.runs.loaded_model import LoadedModel
from transferlab.runtime.errors import InputError as InputError
from transferlab.runtime.errors import TransferlabError as TransferlabError
'''


class _Source(str):
    """Shows in a signature as it is written, without quotes."""

    __repr__ = str.__str__


def _type(kind: Any) -> str:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _type(parts[0])
    if origin in (Union, UnionType):
        return " | ".join(map(_type, parts))
    if origin is Literal:
        return f"Literal[{', '.join(map(repr, parts))}]"
    if origin is tuple:
        return f"Sequence[{_type(parts[0])}] | str"
    return {NoneType: "None", Path: "Location"}.get(kind) or str(kind.__name__)


def _parameters(command: Command[Any]) -> list[tuple[Parameter, str]]:
    """Each with its line of the docstring."""

    def typed(name: str, kind: Any, default: Any, annotation: Any) -> Parameter:
        shown = _Source(_TYPES.get(name) or _type(annotation))
        return Parameter(name, kind, default=default, annotation=shown)

    first = [typed(p.name, p.kind, p.default, p.annotation) for p in command.arguments]
    if command.takes_data_first:
        first = [
            typed(n, Parameter.POSITIONAL_OR_KEYWORD, None, None) for n in ("data_root", "labels")
        ]
    found = {each.name: (each, _ARGUMENTS[each.name]) for each in first}
    for name, field in command.fields.items():
        default = Parameter.empty if field.is_required() else field.default
        option = typed(name, Parameter.KEYWORD_ONLY, default, field.annotation)
        found.setdefault(name, (option, str(field.description)))
    return list(found.values())


def _as_function(command: Command[Any]) -> Callable[..., Any]:
    def function(*arguments: Any, **options: Any) -> Any:
        return command(*arguments, **options)

    parameters, returned = _parameters(command), command.result_type.__name__
    lines = [
        textwrap.fill(f"{each.name}: {text}", 96, initial_indent=" " * 4, subsequent_indent=" " * 8)
        for each, text in parameters
    ]
    function.__doc__ = "\n".join([f"{command.__doc__}\n\nArgs:", *lines, ""])
    function.__name__ = function.__qualname__ = command.__name__
    function.__module__ = "transferlab"
    function.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [each for each, _ in parameters], return_annotation=_Source(returned)
    )
    return function


@functools.cache
def functions() -> dict[str, Callable[..., Any]]:
    made = {name: _as_function(command) for name, command in COMMANDS.items()}
    return made | {"classify": classify, "load": load}


def stub() -> str:
    results = {(c.result_type.__module__, c.result_type.__name__) for c in COMMANDS.values()}
    parts = [_HEADER + "".join(f"from {m} import {name}\n" for m, name in sorted(results))]
    parts.append("__version__: str")
    for name, function in sorted(functions().items()):
        if name in COMMANDS:
            head = f"def {name}{inspect.signature(function)}:"
        else:
            source = inspect.getsource(function).replace('"LoadedModel"', "LoadedModel")
            head = re.split(r"(?<=:)\n", source)[0]
        doc = textwrap.indent(f'r"""{inspect.getdoc(function)}\n"""', " " * 4)
        parts.append(f"{head}\n{doc}")
    return "\n\n".join(parts) + "\n"
