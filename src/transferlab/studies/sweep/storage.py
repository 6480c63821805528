"""An Optuna study with one owner, who alone asks and tells."""

import os
import socket
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Literal

import optuna
import psutil
from filelock import FileLock, Timeout
from optuna.distributions import distribution_to_json
from optuna.exceptions import ExperimentalWarning
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import SQLAlchemyError

from transferlab.host.databases import absolute_url, create_once, sqlite_file, sqlite_url
from transferlab.host.paths import data_dir, digest
from transferlab.migrations import studies
from transferlab.runtime.errors import InputError, TransferlabError, first_line
from transferlab.runtime.formats import FORMAT_VERSION, check_version
from transferlab.runtime.tasks import METRICS, Metric
from transferlab.studies.sweep.spec import Plan
from transferlab.text.console import redact
from transferlab.tracking.run_logging import markdown
from transferlab.tracking.session import Invocation
from transferlab.tracking.store import Store

RUN_ID, RUN_URL = "mlflow_run_id", "mlflow_url"
TRIAL_TAG, STATE_TAG, VALUE_TAG = "optuna.trial", "optuna.state", "optuna.value"


def storage_url(given: str | None, store: Store) -> str:
    url = given or os.environ.get("TRANSFERLAB_STORAGE")
    if not url:
        return sqlite_url((store.file.parent if store.file else data_dir()) / "optuna.db")
    if "://" not in url:
        raise InputError("--storage must be a database URL, such as sqlite:///optuna.db.")
    return absolute_url(url)


def definition(plan: Plan, data_digest: str, weights: dict[str, str]) -> dict[str, Any]:
    """All that must stay the same for trials to belong to one study."""
    fixed = plan.settings({}).model_dump(exclude={"device", "compile", *plan.distributions})
    return {
        **{f"settings.{key}": value for key, value in studies.defining(fixed).items()},
        **{f"space.{key}": distribution_to_json(each) for key, each in plan.distributions.items()},
        **plan.spec.model_dump(include={"sampler", "pruner", "seeds"}),
        **({"screen": plan.spec.screen.model_dump()} if plan.spec.screen else {}),
        "points": plan.points,
        "baseline": plan.baseline,
        studies.DATA_DIGEST: data_digest,
        studies.WEIGHTS_CONTENT: weights,
    }


@contextmanager
def _connect(url: str) -> Iterator[RDBStorage]:
    """The storage, with Optuna's log silent while it is open."""
    with ExitStack() as stack:
        stack.callback(optuna.logging.set_verbosity, optuna.logging.get_verbosity())
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        try:
            if file := sqlite_file(url):
                create_once(file, lambda new: RDBStorage(new).engine.dispose())
                storage = RDBStorage(url, {"connect_args": {"timeout": 60}})
            else:
                with FileLock(data_dir() / "locks" / digest(redact(url))):
                    storage = RDBStorage(url, {"pool_pre_ping": True})
        except (ImportError, SQLAlchemyError) as error:
            cause = first_line(error.__cause__ or error)
            raise InputError(redact(f"Cannot open the study storage {url}: {cause}")) from None
        stack.callback(storage.engine.dispose)
        stack.callback(storage.remove_session)
        yield storage


def existing(url: str) -> studies.Studies:
    """A missing storage is not created."""
    if (file := sqlite_file(url)) and not file.exists():
        return {}
    with _connect(url) as storage:
        return {study.study_name: study.user_attrs for study in storage.get_all_studies()}


def progress(url: str, name: str) -> tuple[int, float]:
    """The trials and the seconds of a study so far."""
    if name not in existing(url):
        return 0, 0.0
    with _connect(url) as storage:
        study = optuna.load_study(storage=storage, study_name=name)
        return filled(study), study.user_attrs.get("seconds", 0.0)


def _direction(metric: Metric) -> Literal["maximize", "minimize"]:
    return "maximize" if metric.higher_is_better else "minimize"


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
def lock_study(
    url: str, name: str, metric: Metric | None = None, take_over: bool = False
) -> Iterator[optuna.Study]:
    """A study that no other process drives. With a metric it is created if need be."""
    busy = InputError(
        f"The study {name} is being driven by another process. Wait for it, or stop it."
    )
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(data_dir() / "locks" / digest(redact(url), name), 3))
        except Timeout:
            raise busy from None
        storage = stack.enter_context(_connect(url))
        if metric:
            with suppress(optuna.exceptions.DuplicatedStudyError):
                optuna.create_study(storage=storage, study_name=name, direction=_direction(metric))
        study, me = optuna.load_study(storage=storage, study_name=name), _me()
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


def check_still_owned(study: optuna.Study) -> None:
    if (host := study.user_attrs["driver"]["host"]) != socket.gethostname():
        raise TransferlabError(f"The study {study.study_name} was taken over from {host}.")


def check_same(study: optuna.Study, wanted: dict[str, Any]) -> None:
    """Refuse a study that was begun with another definition, and record that of a new one."""
    attrs, name, monitor = study.user_attrs, study.study_name, wanted["settings.monitor"]
    if "definition" in attrs:
        check_version(attrs.get("format_version"), f"The study {name}")
    elif study.get_trials(deepcopy=False):
        raise InputError(f"The study {name} was not made by transferlab. Choose another --study.")
    stored = studies.study_definition(attrs.get("definition", wanted), wanted)
    was = stored | {"direction": study.direction.name.lower()}
    now = wanted | {"direction": _direction(METRICS[monitor])}
    if changed := [key for key in was | now if was.get(key) != now.get(key)]:
        lines = "".join(f"\n  {key}: was {was.get(key)}, now {now.get(key)}" for key in changed)
        raise InputError(f"The study {name} was begun differently:{lines}\nChoose another --study.")
    study.set_user_attr(studies.FIRST_VERSION, studies.first_version(attrs))
    study.set_user_attr("format_version", FORMAT_VERSION)
    study.set_user_attr("definition", wanted)
    with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
        study.set_metric_names([f"validation {monitor}"])


def show_link(study: optuna.Study, trial: optuna.Trial | FrozenTrial) -> None:
    """Repeat a trial's link in its note, which is where optuna-dashboard lets it be clicked."""
    if url := trial.user_attrs.get(RUN_URL):
        link = f"[Open this trial's run in MLflow]({url})"
        _write_note(study, f"dashboard:{trial._trial_id}:note", link)


def show_verdict(study: optuna.Study, verdict: str, url: str) -> None:
    """As attributes of the study, and in its note."""
    study.set_user_attr("verdict", verdict)
    study.set_user_attr(RUN_URL, url)
    _write_note(study, "dashboard:note", markdown(verdict, {"Open this study in MLflow": url}))


def _write_note(study: optuna.Study, note: str, text: str) -> None:
    """A note that someone has edited in the dashboard has a later version, and is left alone."""
    storage, study_id = study._storage, study._study_id
    if storage.get_study_system_attrs(study_id).get(f"{note}_ver", 1) == 1:
        storage.set_study_system_attr(study_id, f"{note}_str:0", text)
        storage.set_study_system_attr(study_id, f"{note}_ver", 1)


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
        if not done:
            live.set_user_attr("interrupted", True)
            study.tell(live, state=TrialState.FAIL)
        elif done.data.tags.get(STATE_TAG) == TrialState.PRUNED.name:
            study.tell(live, state=TrialState.PRUNED)
        else:
            study.tell(live, done.data.metrics[f"best_val_{done.data.params['config.monitor']}"])
            store.client.set_tag(done.info.run_id, STATE_TAG, TrialState.COMPLETE.name)


def close_dead_study(store: Store, invocation: Invocation) -> None:
    """For a study whose driver has died: end its trials as its runs were ended."""
    url, name = invocation.options["storage"], invocation.options["study"]
    # Its own next command closes them too, so a storage that is gone need not stop this one.
    with suppress(TransferlabError, KeyError), lock_study(url, name) as study:
        close_dead_trials(study, store)
