"""An Optuna study with one owner, who alone asks and tells."""

import os
import socket
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import optuna
import psutil
from filelock import FileLock, Timeout
from optuna.distributions import distribution_to_json
from optuna.exceptions import ExperimentalWarning
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import SQLAlchemyError

from transferlab.console import redact
from transferlab.databases import create_once, sqlite_file, sqlite_url
from transferlab.paths import data_dir, digest
from transferlab.runtime.errors import InputError, TransferlabError, first_line
from transferlab.runtime.formats import FORMAT_VERSION, check_version
from transferlab.sweeps.spec import Plan
from transferlab.tracking.store import Store

RUN_ID = "mlflow_run_id"
TRIAL_TAG, STATE_TAG, VALUE_TAG = "optuna.trial", "optuna.state", "optuna.value"

optuna.logging.set_verbosity(optuna.logging.ERROR)


def storage_url(given: str | None, store: Store) -> str:
    url = given or os.environ.get("TRANSFERLAB_STORAGE")
    if not url:
        return sqlite_url((store.file.parent if store.file else data_dir()) / "optuna.db")
    if "://" not in url:
        raise InputError("--storage must be a database URL, such as sqlite:///optuna.db.")
    file = sqlite_file(url)
    return sqlite_url(file) if file else url


def definition(plan: Plan, data_digest: str) -> dict[str, Any]:
    """All that must stay the same for trials to belong to one study."""
    fixed = plan.settings({}).model_dump(exclude={"device", "compile", *plan.distributions})
    return {
        **{f"settings.{key}": value for key, value in fixed.items()},
        **{f"space.{key}": distribution_to_json(each) for key, each in plan.distributions.items()},
        **plan.spec.model_dump(include={"sampler", "pruner", "seeds"}),
        "points": plan.points,
        "baseline": plan.baseline,
        "data set digest": data_digest,
    }


def _connect(url: str) -> RDBStorage:
    try:
        if file := sqlite_file(url):
            create_once(file, lambda partial: RDBStorage(partial).engine.dispose())
            return RDBStorage(url, {"connect_args": {"timeout": 60}})
        with FileLock(data_dir() / "locks" / digest(redact(url))):
            return RDBStorage(url, {"pool_pre_ping": True})
    except (ImportError, SQLAlchemyError) as error:
        cause = first_line(error.__cause__ or error)
        raise InputError(redact(f"Cannot open the study storage {url}: {cause}")) from None


def _me() -> dict[str, Any]:
    return {
        "host": socket.gethostname(),
        "pid": os.getpid(),
        "since": psutil.Process().create_time(),
    }


def _alive(driver: dict[str, Any]) -> bool:
    """For another user's driver on this host, whose lock file is not ours."""
    try:
        process = psutil.Process(driver["pid"])
        return abs(process.create_time() - driver["since"]) < 2 and process.status() != "zombie"
    except psutil.NoSuchProcess:
        return False


@contextmanager
def own(
    url: str, name: str, monitor: str | None = None, take_over: bool = False
) -> Iterator[optuna.Study]:
    """`monitor` sets the direction of a study that does not exist yet."""
    busy = InputError(
        f"The study {name} is being driven by another process. Wait for it, or stop it."
    )
    lock = FileLock(data_dir() / "locks" / digest(redact(url), name), timeout=3)
    try:
        lock.acquire()
    except Timeout:
        raise busy from None
    try:
        storage = _connect(url)
        study = optuna.create_study(
            storage=storage,
            study_name=name,
            direction="minimize" if monitor == "loss" else "maximize",
            load_if_exists=True,
        )
        me = _me()
        last = study.user_attrs.get("driver", me)
        if last["host"] != me["host"] and not take_over:
            raise InputError(
                f"The study {name} was last driven from {last['host']}. "
                "If that driver has stopped, continue here with --take-over true."
            )
        if last["host"] == me["host"] and last.get("pid", me["pid"]) != me["pid"] and _alive(last):
            raise busy
        study.set_user_attr("driver", me)
        try:
            yield study
        finally:
            if study.user_attrs["driver"] == me:
                study.set_user_attr("driver", {"host": me["host"]})
            storage.remove_session()
            storage.engine.dispose()
    finally:
        lock.release()


def check_still_owned(study: optuna.Study) -> None:
    if (host := study.user_attrs["driver"]["host"]) != socket.gethostname():
        raise TransferlabError(f"The study {study.study_name} was taken over from {host}.")


def check_same(study: optuna.Study, wanted: dict[str, Any]) -> None:
    attrs, name = study.user_attrs, study.study_name
    if "definition" not in attrs:
        if study.get_trials(deepcopy=False):
            raise InputError(
                f"The study {name} was not made by transferlab. Choose another --study."
            )
        study.set_user_attr("format_version", FORMAT_VERSION)
        study.set_user_attr("definition", wanted)
        with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
            study.set_metric_names([f"validation {wanted['settings.monitor']}"])
        return
    check_version(attrs.get("format_version"), f"The study {name}")
    stored = attrs["definition"]
    changed = [key for key in {**stored, **wanted} if stored.get(key) != wanted.get(key)]
    if changed:
        lines = "".join(
            f"\n  {key}: was {stored.get(key)}, now {wanted.get(key)}" for key in changed
        )
        raise InputError(f"The study {name} was begun differently:{lines}\nChoose another --study.")


def counts(trial: FrozenTrial) -> bool:
    """Whether a trial fills its place in the plan. An interrupted one leaves it to be run again."""
    return "slot" in trial.user_attrs and not trial.user_attrs.get("interrupted")


def filled(study: optuna.Study) -> int:
    """How many places in the plan have a trial."""
    return sum(map(counts, study.get_trials(deepcopy=False)))


def close_dead_trials(study: optuna.Study, store: Store) -> None:
    """End what an earlier driver left open, keeping any result that reached MLflow."""
    while study.get_trials(deepcopy=False, states=[TrialState.WAITING]):
        study.ask()
    dead = study.get_trials(states=[TrialState.RUNNING])
    parent = study.user_attrs.get(RUN_ID)
    children = store.children(parent) if dead and parent else []
    for trial in dead:
        runs = [run for run in children if run.data.tags.get(TRIAL_TAG) == str(trial.number)]
        done = next((run for run in runs if run.info.status == "FINISHED"), None)
        live = optuna.Trial(study, trial._trial_id)
        if runs:
            live.set_user_attr(RUN_ID, (done or runs[0]).info.run_id)
        if done:
            tell(
                study, live, TrialState[done.data.tags[STATE_TAG]], float(done.data.tags[VALUE_TAG])
            )
        else:
            live.set_user_attr("interrupted", True)
            study.tell(live, state=TrialState.FAIL)


def tell(study: optuna.Study, trial: optuna.Trial, state: TrialState, value: float) -> None:
    study.tell(trial, value if state == TrialState.COMPLETE else None, state)
