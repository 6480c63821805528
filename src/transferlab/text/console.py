"""Progress and notes, on standard error."""

import functools
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

LOG_SECONDS = 10.0
_last_said = 0.0

_USER_INFO = re.compile(r"(?<=://)(?:([^\s/:@]*:)\S*|[^\s/:@]+)@")
_SECRET_QUERY = re.compile(
    r"([?&;](?!viewStateShareKey=)"
    r"[\w-]*(?:password|passwd|pwd|token|secret|key|sig|signature)=)[^\s&;]+",
    re.IGNORECASE,
)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def redact(text: str) -> str:
    """The text with the passwords and tokens in its URLs masked."""
    return _SECRET_QUERY.sub(r"\1***", _USER_INFO.sub(r"\1***@", text))


def printable(text: str) -> str:
    """Safe for a terminal: no secrets, and no control codes from file or class names."""
    return _CONTROL.sub(lambda code: repr(code[0])[1:-1], redact(text))


def say(text: str) -> None:
    global _last_said
    _last_said = time.monotonic()
    # While a bar shows, rich stands in for sys.stderr and keeps these lines above it.
    print(printable(text), file=sys.stderr, flush=True)


def _on_a_terminal() -> bool:
    return _bars().console.file.isatty()  # The real stream, also while rich stands in for it.


def say_in_log(text: str) -> None:
    """A line that stands in for a bar where there is no terminal, unless one was just written."""
    if not _on_a_terminal() and time.monotonic() - _last_said >= LOG_SECONDS:
        say(text)


@functools.cache
def say_once(text: str) -> None:
    say(text)


@functools.cache
def _bars() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("left  {task.fields[status]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        speed_estimate_period=300,
    )


def hide_bars() -> None:
    """For a process that shares its terminal with the one that draws them."""
    _bars().disable = True


@contextmanager
def bar(label: str, total: int | None, done: int = 0) -> Iterator[Callable[[], None]]:
    """A bar with the time left, on a terminal only. Yields the function that advances it."""
    if not _on_a_terminal() or _bars().disable:
        yield lambda: None
        return
    bars = _bars()
    task = bars.add_task(label, total=total, completed=done, status="")
    bars.start()
    try:
        yield lambda: bars.advance(task)
    finally:
        bars.remove_task(task)
        if not bars.tasks:
            bars.stop()


def show_status(text: str) -> None:
    """Words beside the outermost bar."""
    for task in _bars().task_ids[:1]:
        _bars().update(task, status=text)


def track[T](items: Iterable[T], label: str, total: int) -> Iterator[T]:
    with bar(label, total) as advance:
        for item in items:
            yield item
            advance()


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")


def abbreviate(names: list[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
