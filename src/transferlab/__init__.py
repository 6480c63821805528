"""MLflow-tracked image transfer learning: which way trains best, and is the difference real?"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from transferlab.runtime.errors import InputError as InputError
from transferlab.runtime.errors import TransferlabError as TransferlabError

__version__ = "0.3.0.dev0"


_ESTIMATORS = ("ImageClassifier", "ImageRegressor")


def _functions() -> dict[str, Any]:
    # On first use, so that a worker can import the lower layers alone.
    from transferlab.commands.signatures import functions

    return functions()


def __dir__() -> list[str]:
    return sorted(["InputError", "TransferlabError", *_ESTIMATORS, *_functions()])


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    if name in _ESTIMATORS:
        return getattr(import_module(f"{__name__}.estimators"), name)
    # `from transferlab import config` asks here before it looks for the module.
    if not find_spec(f"{__name__}.{name}") and name in _functions():
        return _functions()[name]
    raise AttributeError(f"module 'transferlab' has no attribute '{name}'")
