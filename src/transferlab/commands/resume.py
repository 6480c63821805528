"""Finishing what an earlier command left: its work, or only its delivery."""

from dataclasses import replace

from transferlab.commands.base import COMMANDS, Target, command
from transferlab.results import Tracked
from transferlab.runtime.errors import InputError
from transferlab.text import console


@command("resume RUN")
def resume(run: str, *, target: Target) -> Tracked:
    """Finish an interrupted run or study, and deliver whatever it has not."""
    from transferlab.tracking.session import logged_result, take
    from transferlab.tracking.store import KIND, PARENT

    store = target.store
    stored = store.active_run(run)
    kind, info = stored.data.tags.get(KIND, ""), stored.info
    if kind and kind not in COMMANDS:
        raise InputError(f"Run {run} is part of a study. Resume {stored.data.tags[PARENT]}.")
    session = take(store, run)
    try:
        invocation, result = session.invocation(), session.result()
        if invocation and result:
            session.close_open_runs("KILLED")
            session.connect(info.experiment_id)
            return session.deliver(_result_type(invocation.kind)(**result))
    finally:
        session.release()
    if invocation and invocation.resumable:
        return COMMANDS[invocation.kind].within(replace(target, resume=run), invocation.options)
    if kind and info.status == "FINISHED":
        console.say(f"Run {run} is finished already.")
        return _result_type(kind)(**logged_result(store, stored))
    raise InputError(
        f"Run {run} ({info.status}) has left nothing to resume for this user on this machine. "
        "Resume it where it ran, or run its command again."
    )


def _result_type(kind: str) -> type[Tracked]:
    """`predict` has a run only under `mlflow run`, and stores no more than its id."""
    returned = COMMANDS[kind].result_type
    return returned if issubclass(returned, Tracked) else Tracked
