"""MLflow-tracked image transfer learning: which way trains best, and is the difference real?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from transferlab.runtime.errors import InputError, TransferlabError

if TYPE_CHECKING:
    from transferlab.api import (
        cache,
        check,
        classify,
        compare,
        dataset,
        demo,
        evaluate,
        export,
        finetune,
        load,
        predict,
        resume,
        sweep,
        synthetic,
        transfer,
    )

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "TransferlabError",
    "cache",
    "check",
    "classify",
    "compare",
    "dataset",
    "demo",
    "evaluate",
    "export",
    "finetune",
    "load",
    "predict",
    "resume",
    "sweep",
    "synthetic",
    "transfer",
]


def __getattr__(name: str) -> Any:
    # On first use, so that a worker can import the lower layers alone.
    if name in __all__:
        return getattr(import_module("transferlab.api"), name)
    raise AttributeError(f"module 'transferlab' has no attribute '{name}'")
