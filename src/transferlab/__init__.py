"""MLflow-tracked image transfer learning: which way trains best, and is the difference real?"""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from transferlab.runtime.errors import InputError as InputError
from transferlab.runtime.errors import TransferlabError as TransferlabError

if TYPE_CHECKING:  # For editors alone.
    from transferlab.commands.auto import auto as auto
    from transferlab.commands.check import check as check
    from transferlab.commands.compare import compare as compare
    from transferlab.commands.demo import demo as demo
    from transferlab.commands.evaluate import evaluate as evaluate
    from transferlab.commands.files import cache as cache
    from transferlab.commands.files import dataset as dataset
    from transferlab.commands.files import export as export
    from transferlab.commands.finetune import finetune as finetune
    from transferlab.commands.labels import review as review
    from transferlab.commands.labels import select as select
    from transferlab.commands.predict import classify as classify
    from transferlab.commands.predict import load as load
    from transferlab.commands.predict import predict as predict
    from transferlab.commands.probe import probe as probe
    from transferlab.commands.promote import promote as promote
    from transferlab.commands.resume import resume as resume
    from transferlab.commands.sweep import sweep as sweep
    from transferlab.commands.transfer import synthetic as synthetic
    from transferlab.commands.transfer import transfer as transfer

__version__ = "0.1.0"


def _functions() -> dict[str, Any]:
    # On first use, so that a worker can import the lower layers alone.
    from transferlab.commands import COMMANDS
    from transferlab.commands.predict import classify, load

    return {**COMMANDS, "classify": classify, "load": load}


def __dir__() -> list[str]:
    return sorted(["InputError", "TransferlabError", *_functions()])


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    # `from transferlab import console` asks here before it looks for the module.
    if not find_spec(f"{__name__}.{name}") and name in _functions():
        return _functions()[name]
    raise AttributeError(f"module 'transferlab' has no attribute '{name}'")
