"""One file for each command. A new file here becomes a Python function and a CLI command.

These files are imported for `--help`, so each imports torch, MLflow and the like only inside its
function. That also lets a mistyped option be answered at once.
"""

import pkgutil
from importlib import import_module

from transferlab.commands.base import COMMANDS

__all__ = ["COMMANDS"]

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
