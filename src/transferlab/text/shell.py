"""Commands to print, in the syntax of the user's shell: POSIX, or PowerShell on Windows."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable

POWERSHELL = sys.platform == "win32"


def _literal(word: str) -> str:
    # PowerShell ends a string at a typographic quote too.
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"


def quote(word: str) -> str:
    if not POWERSHELL:
        return shlex.quote(word)
    return word if re.fullmatch(r"[\w./\\:=-]+", word, re.ASCII) else _literal(word)


def join(words: Iterable[str]) -> str:
    return " ".join(map(quote, words))


def program(name: str) -> str:
    """How to call an installed program from a shell in which this environment is not active."""
    beside = shutil.which(name, path=os.path.dirname(sys.executable))
    if not beside or shutil.which(name):
        return name
    return f"& {_literal(beside)}" if POWERSHELL else quote(beside)


def with_variable(name: str, value: str, command: str) -> str:
    if POWERSHELL:
        return f"$env:{name} = {_literal(value)}; {command}"
    return f"{name}={quote(value)} {command}"
