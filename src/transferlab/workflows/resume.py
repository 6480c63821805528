"""Finishing what an earlier command left: its work, or only its delivery."""

from collections.abc import Callable
from dataclasses import replace

from transferlab import console, results
from transferlab.commands import parse_all
from transferlab.runtime.errors import InputError
from transferlab.runtime.formats import read_stored
from transferlab.tracking.session import RESULT, Invocation, RunTarget, take
from transferlab.tracking.store import KIND, PARENT

_RESULTS: dict[str, type[results.Tracked]] = {
    "finetune": results.FinetuneResult,
    "synthetic": results.TransferResult,
    "transfer": results.TransferResult,
    "sweep": results.SweepResult,
    "evaluate": results.EvaluateResult,
    "demo": results.DemoResult,
    "predict": results.Tracked,
}


def resume(place: RunTarget, run: str) -> results.Tracked:
    store = place.store
    stored = store.run(run)
    kind, info = stored.data.tags.get(KIND, ""), stored.info
    if kind and kind not in _RESULTS:
        raise InputError(f"Run {run} is part of a study. Resume {stored.data.tags[PARENT]}.")
    recording = take(store, run)
    try:
        request, result = recording.request(), recording.result()
        if request and result:
            recording.close_open_runs("KILLED")
            recording.connect(info.experiment_id)
            return recording.deliver(_RESULTS[request.kind](**result))
    finally:
        recording.release()
    if request and request.resumable:
        return _ask_again(replace(place, resume=run), request)
    if kind and info.status == "FINISHED":
        console.say(f"Run {run} is finished already.")
        result = read_stored(store.read(stored, RESULT), f"Run {run}")
        ui = store.how_to_open(info.experiment_id, run)
        return _RESULTS[kind].model_validate(result | {"ui": ui})
    raise InputError(
        f"Run {run} ({info.status}) has left nothing to resume for this user on this machine. "
        "Resume it where it ran, or run its command again."
    )


def _ask_again(place: RunTarget, request: Invocation) -> results.Tracked:
    # Imported here, as a delivery alone has no need of torch.
    from transferlab.experiments.finetune import finetune
    from transferlab.experiments.synthetic import synthetic
    from transferlab.experiments.transfer import transfer
    from transferlab.sweeps.driver import sweep

    if request.kind == "sweep":
        return sweep(place, request.options)
    commands: dict[str, Callable[..., results.Tracked]] = {
        "finetune": finetune,
        "synthetic": synthetic,
        "transfer": transfer,
    }
    return commands[request.kind](place, *parse_all(request.kind, request.options))
