"""What turns a function with typed groups of options into a command."""

import inspect
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import Parameter
from itertools import chain
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from pydantic.fields import FieldInfo

from transferlab.config import Options, parse, split_by_group
from transferlab.data import cache_leases
from transferlab.host import interrupts, process
from transferlab.host.paths import user_path
from transferlab.results import DryRun, Result, Tracked
from transferlab.runtime.errors import InputError

if TYPE_CHECKING:
    from transferlab.tracking.session import RunTarget

COMMANDS: dict[str, "Command[Any]"] = {}
RunLike = str | os.PathLike[str] | Tracked
type Target = RunTarget  # Never evaluated, so that --help does not import MLflow.
RUNS = ("run", "weights", "split_from")  # The arguments and options that can name a run.


def as_reference(run: RunLike) -> str:
    """A result as its run's id, and the first eight or more digits of an id as the whole."""
    if isinstance(run, Tracked):
        return run.run_id
    if not isinstance(run, str | os.PathLike):
        raise InputError(f"A {type(run).__name__} does not name a run. Give a result or a run id.")
    is_short_id = isinstance(run, str) and re.fullmatch(r"[0-9a-f]{8,31}", run)
    reference = os.fspath(run)
    if is_short_id and not user_path(reference).exists():
        with process.borrowed():
            from transferlab.tracking.store import Store

            return Store().full_id(reference)
    return reference


def _with_data(data_root: Any = None, labels: Any = None, **options: Any) -> dict[str, Any]:
    if labels is not None:
        from transferlab.data.reading import frames

        return frames.labelled(data_root, labels, options.get("task")) | options
    if isinstance(data_root, list | tuple | np.ndarray):
        raise InputError("A list or an array of images needs its labels as the second argument.")
    return options | {"data_root": data_root}


class Command[R: Result]:
    """A command, called with its arguments and then its options as keywords.

    Its function's positional parameters are the arguments. Each keyword-only one is a group of
    options, by its annotation, except that `target` is given the tracking store.
    """

    def __init__(self, function: Callable[..., R], example: str) -> None:
        self.function, self.example = function, example
        self.__name__, self.__doc__ = function.__name__, function.__doc__
        signature = inspect.signature(function)
        self.result_type: type[R] = signature.return_annotation
        parameters = signature.parameters.values()
        self.arguments = [p for p in parameters if p.kind != Parameter.KEYWORD_ONLY]
        self._tracked = "target" in signature.parameters
        self._groups: dict[str, type[Options]] = {
            p.name: p.annotation
            for p in parameters
            if p not in self.arguments and p.name != "target"
        }
        # Replaces the call on the command line, for a command that prints as it goes.
        self.streaming: Callable[..., None] | None = None

    @property
    def fields(self) -> dict[str, FieldInfo]:
        groups = self._groups.values()
        return {f.alias or name: f for group in groups for name, f in group.model_fields.items()}

    @property
    def takes_data_first(self) -> bool:
        """Whether Python may give it the data, and then any labels, as arguments."""
        return not self.arguments and "data_root" in self.fields

    def parse(self, options: dict[str, Any]) -> dict[str, Any]:
        """The function's keyword arguments, with each group of options validated."""
        options = {
            k: as_reference(v) if k in RUNS and v is not None else v for k, v in options.items()
        }
        named = {p.name: options[p.name] for p in self.arguments if p.name in options}
        rest = {name: value for name, value in options.items() if name not in named}
        shares = split_by_group(rest, *self._groups.values())
        groups = zip(self._groups.items(), shares, strict=True)
        return named | {name: parse(group, share) for (name, group), share in groups}

    @cache_leases.holding()
    def __call__(self, *arguments: Any, **options: Any) -> R:
        first = self.arguments[0].name if self.arguments else None
        if self.takes_data_first:
            options, arguments = _with_data(*arguments, **options), ()
        elif first == "runs":
            many = (each if isinstance(each, list | tuple) else [each] for each in arguments)
            arguments = tuple(map(as_reference, chain.from_iterable(many)))
        elif first == "run" and arguments:
            arguments = (as_reference(arguments[0]), *arguments[1:])
        parsed = self.parse(options)
        with process.borrowed():
            if not self._tracked:
                return self.function(*arguments, **parsed)
            with _store() as target:
                try:
                    return self.function(*arguments, **parsed, target=target)
                except DryRun as stop:
                    return cast(R, stop.estimate)

    def within(self, target: Target, options: dict[str, Any]) -> R:
        """Run it as part of another command."""
        return self.function(**self.parse(options), target=target)


def command[R: Result](example: str) -> Callable[[Callable[..., R]], Command[R]]:
    """Register a function as the command of its name. `example` is shown by --help."""

    def register(function: Callable[..., R]) -> Command[R]:
        COMMANDS[function.__name__] = made = Command(function, example)
        return made

    return register


@contextmanager
def _store() -> Iterator[Target]:
    """The store, with what dead processes left in it closed first."""
    began = time.monotonic()  # Before the imports, which take seconds.
    with interrupts.handled():
        from transferlab.tracking import session
        from transferlab.tracking.store import Store

        store = Store()
        try:
            for invocation in session.dead_runs(store):
                if "study" in invocation.options:
                    from transferlab.studies.sweep.storage import close_dead_study

                    close_dead_study(store, invocation)
            yield session.RunTarget(store, began=began)
        except KeyboardInterrupt:
            session.end_launcher_run(store, "KILLED", "Interrupted before it began.", {})
            raise
