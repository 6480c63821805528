"""What turns a function with typed groups of options into a command."""

import inspect
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import Parameter
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from pydantic.fields import FieldInfo

from transferlab import interrupts, process
from transferlab.config import Options, parse, split_by_group
from transferlab.data import leases
from transferlab.results import DryRun, Result

if TYPE_CHECKING:
    from transferlab.tracking.session import RunTarget

R = TypeVar("R", bound=Result)
COMMANDS: dict[str, "Command[Any]"] = {}


class Command(Generic[R]):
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

    def parse(self, options: dict[str, Any]) -> dict[str, Any]:
        """The function's keyword arguments, with each group of options validated."""
        named = {p.name: options[p.name] for p in self.arguments if p.name in options}
        rest = {name: value for name, value in options.items() if name not in named}
        shares = split_by_group(rest, *self._groups.values())
        groups = zip(self._groups.items(), shares, strict=True)
        return named | {name: parse(group, share) for (name, group), share in groups}

    def __call__(self, *arguments: Any, **options: Any) -> R:
        if len(arguments) == 1 and not self.arguments and "data_root" in self.fields:
            return self(data_root=arguments[0], **options)
        parsed = self.parse(options)
        with process.borrowed(), leases.holding():
            if not self._tracked:
                return self.function(*arguments, **parsed)
            with _store() as target:
                try:
                    return self.function(*arguments, **parsed, target=target)
                except DryRun as stop:
                    return cast(R, stop.estimate)

    def within(self, target: "RunTarget", options: dict[str, Any]) -> R:
        """Run it as part of another command."""
        return self.function(**self.parse(options), target=target)


def command(example: str) -> Callable[[Callable[..., R]], Command[R]]:
    """Register a function as the command of its name. `example` is shown by --help."""

    def register(function: Callable[..., R]) -> Command[R]:
        COMMANDS[function.__name__] = made = Command(function, example)
        return made

    return register


@contextmanager
def _store() -> Iterator["RunTarget"]:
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
