"""The command line, made from the commands' own declarations."""

import atexit
import gc
import json
import os
import sys
import traceback
from typing import Any

import click

from transferlab import __version__
from transferlab.cli import help_pages, options
from transferlab.commands import COMMANDS
from transferlab.commands.base import Command
from transferlab.host import interrupts, process
from transferlab.host.paths import is_disk_full
from transferlab.results import Result, Tracked
from transferlab.runtime.errors import InputError, TransferlabError
from transferlab.text import console

INTERRUPTED = 130


@click.group(
    cls=help_pages.Commands,
    context_settings={
        "token_normalize_func": lambda name: name.replace("_", "-"),
        "help_option_names": ["-h", "--help"],
        "max_content_width": 110,
    },
)
@click.version_option(__version__)
def cli() -> None:
    """Image transfer learning, tracked in MLflow: which way trains best, and is that real?

    Start with `transferlab demo`. Every command's --help has an example.
    """


def _add(command: Command[Any]) -> None:
    def call(as_json: bool, **given: Any) -> None:
        if command.streaming:
            command.streaming(as_json, **command.parse(given))
            return
        arguments: list[Any] = []
        for parameter in command.arguments:
            value = given.pop(parameter.name)
            arguments += value if parameter.kind == parameter.VAR_POSITIONAL else [value]
        _show(command(*arguments, **given), as_json)

    summary = str(command.__doc__).splitlines()[0]
    cli.add_command(
        help_pages.Command(
            command.__name__,
            callback=call,
            params=options.for_command(command),
            help=f"{command.__doc__}\n\n\b\nExample:\n  transferlab {command.example}",
            short_help=summary,
        )
    )


def _show(result: Result, as_json: bool) -> None:
    lines = [result.text()]
    if isinstance(result, Tracked):
        if result.version:
            lines.append(f"Registered as version {result.version}.")
        lines.append(f"Run {result.run_id}. To see it, {result.ui}")
    text = console.printable("\n".join(filter(None, lines)))
    click.echo(json.dumps(result.model_dump(mode="json")) if as_json else text)
    if result.blockers():
        raise InputError("\n".join(result.blockers()))


for _command in COMMANDS.values():
    _add(_command)


def _explain(error: Exception) -> str:
    if is_disk_full(error) and not isinstance(error, TransferlabError):
        return "Error: the disk is full. Free some space; what was saved before is whole."
    if isinstance(error, TransferlabError | OSError):
        return f"Error: {error}"
    return "".join(traceback.format_exception(error))


def _run() -> int:
    try:
        with interrupts.handled(), process.borrowed():
            cli.main(prog_name="transferlab", standalone_mode=False)
    except (KeyboardInterrupt, click.Abort):
        console.say("Interrupted.")
        return INTERRUPTED
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except Exception as error:
        console.say(_explain(error))
        return 2 if isinstance(error, InputError) else 1
    return 0


def main() -> None:
    status = 1

    # Registered first, so it runs after every library's own tidying. What it skips is taking
    # torch's and MLflow's objects apart one by one, which lasts over a second.
    @atexit.register
    def leave() -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)

    # The collector would walk torch's and MLflow's objects again and again as they are imported.
    gc.set_threshold(100_000)
    process.keep_freed_memory()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = _run()
    sys.exit(status)
