"""Failures that are explained by their message alone, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class TransferlabError(Exception):
    """The job could not be done. Exit status 1."""


class InputError(TransferlabError, ValueError):
    """The caller must change something. Exit status 2."""


class InvalidSettings(InputError):
    """The settings themselves are impossible, whatever the machine and the files."""


class UnreadableImage(InputError):
    """A file or byte string holds no picture that can be decoded."""


class TrainingFailed(TransferlabError):
    """These settings diverge or do not fit in memory, so trying again cannot help."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence naming the nearest known word, or nothing if none is near."""
    nearest = get_close_matches(word, list(known), n=1, cutoff=0.5)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300]
