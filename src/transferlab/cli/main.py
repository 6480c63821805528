"""The commands. Each is a thin call to the function of its name in the API."""

import atexit
import errno
import gc
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

import click

from transferlab import __version__, api, console, interrupts
from transferlab.cli import options, output
from transferlab.commands import parse_all
from transferlab.results import Record, Unreadable
from transferlab.runtime.errors import InputError, TransferlabError

INTERRUPTED = 130


@click.group(
    context_settings={
        "token_normalize_func": lambda name: name.replace("_", "-"),
        "help_option_names": ["-h", "--help"],
        "max_content_width": 110,
    }
)
@click.version_option(__version__)
def cli() -> None:
    """Image transfer learning, tracked in MLflow: which way trains best, and is that real?

    Start with `transferlab demo`. Every command's --help has an example.
    """


def command(example: str, *arguments: click.Argument) -> Callable[[Callable[..., Any]], Any]:
    def register(function: Callable[..., Record | None]) -> None:
        def call(as_json: bool, **given: Any) -> None:
            result = function(**{name: value for name, value in given.items() if value is not None})
            if result:
                output.show(result, as_json)
                if problems := getattr(result, "problems", None):
                    raise InputError("\n".join(problems))

        name = function.__name__
        cli.add_command(
            click.Command(
                name,
                callback=call,
                params=[*arguments, *options.for_command(name)],
                help=function.__doc__,
                short_help=str(function.__doc__).splitlines()[0],
                epilog=f"\b\nExample:\n  transferlab {example}",
            )
        )

    return register


def _argument(name: str, **details: Any) -> click.Argument:
    return click.Argument([name], required=True, **details)


command("demo")(api.demo)
command("synthetic --seeds 20")(api.synthetic)
command("finetune --data-root photos --flip false")(api.finetune)
command("transfer --data-root photos --budgets 4,16,32")(api.transfer)
command("sweep quick --data-root photos", _argument("spec"))(api.sweep)
command("resume RUN", _argument("run"))(api.resume)
command("evaluate RUN --split test", _argument("run"))(api.evaluate)
command("check --data-root photos --save-dir audit")(api.check)
command("export RUN --format onnx --save-dir exported", _argument("run"))(api.export)
command(
    "dataset lines line-images", _argument("name", metavar="lines|caltech16"), _argument("folder")
)(api.dataset)
command("cache --clear true")(api.cache)


@command("compare RUN RUN", _argument("runs", nargs=-1))
def compare(runs: tuple[str, ...], **given: Any) -> Record:
    """Say which differences between runs on the same images are real."""
    return api.compare(*runs, **given)


@command("predict RUN photos --output answers.csv", _argument("run"), _argument("images", nargs=-1))
def predict(run: str, images: tuple[str, ...], **given: Any) -> None:
    """Classify images and folders of them."""
    from transferlab.reports import answers

    (how,) = parse_all("predict", given)
    stream, unreadable = api.classify(run, images, **given), 0
    writer = answers.as_json if click.get_current_context().params["as_json"] else answers.as_text
    with writer(sys.stdout, how.top_k) as write:
        for answer in stream:
            write(answer)
            if isinstance(answer, Unreadable):
                console.say(f"Cannot read {answer.path}: {answer.error}.")
                unreadable += 1
    if unreadable:
        raise InputError(f"{console.count(unreadable, 'file')} could not be read.")


def _explain(error: Exception) -> str:
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or any(
        sign in str(error) for sign in ("disk is full", "No space left on device")
    ):
        return "Error: the disk is full. Free some space; what was saved before is whole."
    if isinstance(error, TransferlabError | OSError):
        return f"Error: {error}"
    return "".join(traceback.format_exception(error))


def _run() -> int:
    try:
        with interrupts.handled():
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
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = _run()
    sys.exit(status)
