"""The one driver of a study: it owns Optuna's ask and tell, the budget, and every write."""

from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from importlib.util import find_spec

import optuna

from transferlab import console
from transferlab.commands import GROUPS, ModelOptions, RunOptions, SweepOptions
from transferlab.config import as_params, parse, split_by_group
from transferlab.data import augment
from transferlab.data.dataset import Dataset, images_digest
from transferlab.experiments import children, publishing
from transferlab.experiments.planner import Planner, load_data, resolved
from transferlab.paths import digest
from transferlab.results import SweepResult
from transferlab.runtime.errors import InputError, TransferlabError
from transferlab.runtime.formats import read_stored
from transferlab.sweeps import study as studies
from transferlab.sweeps.conclusion import Conclusion
from transferlab.sweeps.search import Search, open_slots, out_of_time
from transferlab.sweeps.spec import Params, Plan, find, make_plan, read
from transferlab.tracking.session import (
    RESULT,
    Invocation,
    RunSession,
    RunTarget,
    end_launcher_run,
    record,
)
from transferlab.tracking.store import DATASET_DIGEST, Store
from transferlab.workers import handles
from transferlab.workers.pool import Pool

_CONCLUDED = "transferlab.concluded"
_SPEC_KEYS = {"trials", "minutes", "seeds", "finalists", "confirm_seeds"}


def sweep(place: RunTarget, arguments: Params) -> SweepResult:
    """`arguments` are the command's options, and `spec`: a reference, or its name and content."""
    spec = arguments["spec"]
    if isinstance(spec, str):
        spec = (find(spec).stem, read(find(spec)))
    shares = split_by_group({k: v for k, v in arguments.items() if k != "spec"}, *GROUPS["sweep"])
    how, given = parse(SweepOptions, shares[0]), shares[1] | shares[2]
    options, model = parse(RunOptions, shares[3]), parse(ModelOptions, shares[4])
    plan = make_plan(spec[0], spec[1], how.model_dump(include=_SPEC_KEYS, exclude_none=True), given)
    if how.ray and not find_spec("ray"):
        raise InputError("--ray needs another package: pip install ray")
    base = resolved(plan.base, on_this_machine=not how.ray)
    # With absolute paths, so that `resume` works from any folder.
    weights = {} if "weights" in plan.distributions else {"weights": base.weights}
    given, plan = given | as_params(plan.data) | weights, replace(plan, fixed=plan.fixed | weights)
    url = studies.storage_url(how.storage, place.store)
    networks = plan.networks
    dataset = load_data(plan.data, (settings.weights for settings in networks))
    planner = Planner(dataset, on_this_machine=not how.ray)
    # An unknown model, an impossible size or absent weights are refused before the first trial.
    for settings in networks:
        planner.network(settings)
    definition = studies.definition(plan, dataset.digest)
    name = how.study or f"{plan.name}-{digest(definition)[:8]}"
    again = {**given, **as_params(how, options, model), "spec": spec, "study": name, "storage": url}
    request = Invocation("sweep", again | {"take_over": False}, dataset.digest)

    with studies.own(url, name, base.monitor, how.take_over) as study:
        studies.check_same(study, definition)
        parent = study.user_attrs.get(studies.RUN_ID)
        if parent:
            _link_to_parent(place.store, study, parent)
            if stored := _already_concluded(place.store, study, plan, parent, options, model):
                return stored
        test = dataset.splits.get("test")
        scorings = place.store.scorings(images_digest(test)) if test else 0
        console.say(f"Study {name}, in {url}.\n{augment.describe(base)}")
        with (
            _workers(how) as workers,
            record(
                replace(place, resume=parent or place.resume), name, request, options
            ) as recording,
        ):
            publishing.announce_pictures(recording, options)
            study.set_user_attr(studies.RUN_ID, recording.run_id)
            if DATASET_DIGEST not in place.store.run(recording.run_id).data.tags:
                _log_start(recording, plan, dataset, name, url)
            search = Search(plan, study, planner, recording, children.finished_earlier(recording))
            studies.close_dead_trials(study, place.store)
            pool = Pool(workers)
            hardware = ("auto", "auto") if how.ray else (base.device, base.precision)
            try:
                search.run(pool)
            except BaseException:
                recording.close_open_runs("KILLED", keep_top=True)
                if recording.settle(limit=3):
                    studies.close_dead_trials(study, place.store)
                raise
            result = Conclusion(search, url, options, model, scorings, hardware).reach(pool)
            recording.run.log(tags={_CONCLUDED: _extent(study, plan)})
            return recording.finish(result, result.verdict)


def _workers(how: SweepOptions) -> AbstractContextManager[list[handles.WorkerHandle]]:
    if not how.ray:
        return handles.local(how.workers or 1)
    from transferlab.workers import cluster

    return cluster.connect(how.ray, how.workers, how.cpus_per_trial, how.gpus_per_trial)


def _log_start(recording: RunSession, plan: Plan, dataset: Dataset, name: str, url: str) -> None:
    fixed = {
        k: v for k, v in as_params(plan.base, plan.data).items() if k not in plan.distributions
    }
    design = plan.spec.model_dump(include={"sampler", "pruner", "seeds"})
    recording.run.log(tags={"optuna.study": name, "optuna.storage": url})
    publishing.log_start(recording, dataset, fixed | design)


def _link_to_parent(store: Store, study: optuna.Study, parent: str) -> None:
    """A study keeps its first parent run, so the run of a later `mlflow run` only points to it."""
    if not store.find_run(parent):
        raise InputError(
            f"The study {study.study_name} belongs to run {parent}, which is not in {store.uri}. "
            "Use its tracking store, or begin another study with --study."
        )
    link = f"#/experiments/{store.run(parent).info.experiment_id}/runs/{parent}"
    description = f"Continues the study in run [{parent}]({link})."
    end_launcher_run(store, "FINISHED", description, {"transferlab.continues": parent})


def _extent(study: optuna.Study, plan: Plan) -> str:
    trials = studies.filled(study)
    return f"{trials} trials, {plan.spec.finalists} finalists, {plan.spec.confirm_seeds} seeds"


def _already_concluded(
    store: Store,
    study: optuna.Study,
    plan: Plan,
    parent: str,
    options: RunOptions,
    model: ModelOptions,
) -> SweepResult | None:
    """The stored result, if nothing is left to do. That spares the test split another scoring."""
    run = store.run(parent)
    spent = out_of_time(plan, study.user_attrs.get("seconds", 0))
    left = not spent and next(open_slots(plan, study), None) is not None
    if (
        left
        or run.info.status != "FINISHED"
        or run.data.tags.get(_CONCLUDED) != _extent(study, plan)
    ):
        return None
    more = " Raise --trials to extend it." if plan.searches else ""
    console.say(f"The study {study.study_name} is complete already.{more}")
    store.share_results(run, options.save_dir, model.register_as)
    result = SweepResult(**read_stored(store.read(run, RESULT), f"Run {parent}"))
    return result.model_copy(update={"ui": store.how_to_open(run.info.experiment_id, parent)})


def close_dead_study(store: Store, request: Invocation) -> None:
    """For a sweep whose driver has died: end its trials as its runs were ended."""
    url, name = request.options["storage"], request.options["study"]
    # Its own next command closes them too, so a storage out of reach need not stop this one.
    with suppress(TransferlabError), studies.own(url, name) as study:
        studies.close_dead_trials(study, store)
