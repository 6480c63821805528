"""Saying the notes on a data set, without repeating on every command those that only suggest."""

from contextlib import suppress
from pathlib import Path

from transferlab.host.paths import cache_dir, digest, write_whole
from transferlab.text import console


class Hint(str):
    """A note that may well need no action, and so is said once for a data set."""


def say(notes: list[str], root: Path) -> None:
    for note in notes:
        if not isinstance(note, Hint):
            console.say(note)
        elif not (said := cache_dir() / "hints" / digest(root, note)).exists():
            console.say(f"{note} This is said only once.")
            with suppress(OSError):
                write_whole(said, "")
