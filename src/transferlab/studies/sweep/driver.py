"""The one driver of a study: it owns Optuna's ask and tell, the budget, and every write."""

import math
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import optuna

from transferlab.config import DeviceOptions, ModelOptions, TrainingRunOptions, as_params
from transferlab.data import augment
from transferlab.data.dataset import Dataset, images_digest
from transferlab.evaluation import task_options
from transferlab.host.paths import digest
from transferlab.migrations import studies
from transferlab.runs import publishing
from transferlab.runs.opening import Opening
from transferlab.runs.planner import load_data, resolve
from transferlab.runtime.errors import InputError
from transferlab.runtime.tasks import Metric, Task
from transferlab.studies.sweep import power, report, storage
from transferlab.studies.sweep.budget import Budget
from transferlab.studies.sweep.interface import SweepOptions, SweepResult
from transferlab.studies.sweep.jobs import Jobs
from transferlab.studies.sweep.search import Search, open_slots
from transferlab.studies.sweep.selection import select
from transferlab.studies.sweep.spec import Plan, load
from transferlab.text import console
from transferlab.tracking import ui_links
from transferlab.tracking.session import RunTarget, end_launcher_run, logged_result
from transferlab.tracking.store import DATASET_DIGEST, Store
from transferlab.training.finetune.timing import side_by_side
from transferlab.workers import handles

_CONCLUDED = "transferlab.concluded"
_ANOTHER = "Or begin another study with --study."


def sweep(
    target: RunTarget,
    plan: Plan,
    options: SweepOptions,
    output: TrainingRunOptions,
    model: ModelOptions,
) -> SweepResult:
    if options.ray and not find_spec("ray"):
        raise InputError("--ray needs another package: pip install ray")
    store, here = target.store, not options.ray
    base = resolve(plan.base, here)
    # With absolute paths, so that `resume` works from any folder.
    weights = {} if "weights" in plan.distributions else {"weights": base.weights}
    plan = replace(plan, fixed=plan.fixed | weights)
    url = storage.storage_url(options.storage, store)
    networks = [resolve(settings, here) for settings in plan.networks]
    existing = storage.existing(url)
    old, centred = studies.before_version_3(existing), _centred(plan, options, weights)
    begun = [target.resume]
    for among, each in ((existing, plan), (old, centred)):
        begun += studies.earlier_runs(
            among, plan.name, options.study, storage.definition(each, "", {})
        )
    dataset = load_data(plan.data, (settings.weights for settings in networks), begun=begun)
    plan = _for_task(plan, dataset.task)
    base = resolve(plan.base, here)
    opening = Opening(target, dataset, plan.data, output, model)
    clock, method = opening.clock, opening.finetune
    # An impossible size or absent weights are refused before the first trial.
    for settings in networks:
        method.network(settings)
    define = partial(
        storage.definition, data_digest=dataset.digest, weights=opening.weights_digests
    )
    if options.study in old or (
        not options.study and studies.name_of(old, plan.name, define(centred))
    ):
        plan = centred
    definition = define(plan)
    new_name = f"{plan.name}-{digest(definition)[:8]}"
    name = options.study or studies.name_of(existing, plan.name, definition) or new_name
    again = plan.options | weights | as_params(options)
    again |= {"spec": (plan.name, plan.content), "study": name, "storage": url, "take_over": False}

    jobs, test = Jobs(opening, plan.spec.screen, here), dataset.splits.get("test", [])
    at_once = side_by_side(options.workers, base.device) if here else options.workers
    method.pacer.sample = jobs.sample
    method.pacer.parallel = at_once or 1
    done, seconds = storage.progress(url, name)
    clock.began -= seconds
    budget = Budget(plan, opening, jobs)
    # What a pretrained model has reached says nothing of what random weights will.
    known = None if base.weights == "none" else store.best_accuracy(dataset.digest)
    trainings, notes = budget.plan_search(done)
    notes += power.can_show(dataset, base.metric, known)
    notes += power.little_to_gain(dataset, base.metric, known)
    total = clock.total()
    decoded = {jobs.resolve(plan.base, searching) for searching in (True, False)}
    decoding = sum(map(method.decoding_seconds, decoded))
    limit = max(total, 60 * (plan.spec.minutes or math.inf))
    announce = partial(clock.announce, trainings, min(total + decoding, limit) - seconds, notes)
    if output.dry_run:
        announce()

    with storage.lock_study(url, name, base.metric, options.take_over) as study:
        storage.check_same(study, definition)
        if parent := study.user_attrs.get(storage.RUN_ID):
            _link_to_parent(store, study, parent)
            if stored := _already_concluded(store, study, plan, parent, output, model):
                return stored
        elif target.resume and store.children(target.resume):
            console.say(f"The study {name} is gone from {url}, so it begins again in a new run.")
        else:
            parent = target.resume
        announce()
        scorings = store.scorings(images_digest(test)) if test else 0
        inputs = augment.describe(jobs.resolve(plan.base, searching=False))
        console.say(f"Study {name}, in {url}.\n{inputs}")
        device = base if here else DeviceOptions()
        opening.target = replace(target, resume=parent)
        with opening.run("sweep", name, again, device, _workers(options)) as runner:
            session, varied = runner.session, [*plan.distributions, "seed"]
            study.set_user_attr(storage.RUN_ID, session.run_id)
            if DATASET_DIGEST not in store.run(session.run_id).data.tags:
                design = plan.spec.model_dump(include={"sampler", "pruner", "seeds", "screen"})
                session.run.log(tags={"optuna.study": name, "optuna.storage": url})
                opening.log_start(session, plan.fixed_params | design)
            session.link_children("Trials, ranked", "trial", base.metric, settings=varied)
            storage.close_dead_trials(study, store)
            warn = None if known else partial(_warn_of_little_gain, dataset, base.metric)
            search = Search(plan, study, runner, jobs, budget, warn)
            try:
                selection = select(search, test, scorings)
            except BaseException:
                session.close_open_runs("KILLED", keep_top=True)
                if session.settle(limit=3):
                    storage.close_dead_trials(study, store)
                raise
            winner, seed = selection.winner, selection.winner.best_seed
            winning = plan.settings(winner.params, seed=seed)
            job = jobs.make(winning, searching=not selection.finalists)
            label = f"The winner ({winner.name}, seed {seed})"
            job = replace(job, key=winner.keys[seed], kind="winner", label=label)
            if selection.finalists:
                session.link_children(
                    "Finalists, ranked", "confirmation", base.metric, settings=varied
                )
                runner.log_weights(job.key)
            published = publishing.publish(opening, runner, job, test=False)
            result = report.conclude(opening, search, selection, job, published.model_uri, url)
            study.set_user_attr("seconds", clock.spent())
            study.set_user_attr("minutes_used_up", plan.spec.minutes if search.out_of_time else 0)
            session.run.log(tags={_CONCLUDED: _extent(study, plan, model)})
            storage.show_verdict(study, result.headline(), runner.url(session.run_id))
            return session.finish(result)


def _centred(plan: Plan, options: SweepOptions, weights: dict[str, str]) -> Plan:
    """The plan as releases before format version 3 read it, if they could."""
    with suppress(InputError):
        plan = load((plan.name, studies.centred(plan.content, plan.options)), options, plan.options)
    return replace(plan, fixed=plan.fixed | weights)


def _for_task(plan: Plan, task: Task) -> Plan:
    if useless := [name for name in task.meaningless if name in plan.distributions]:
        raise InputError(
            f"The spec {plan.name} searches {', '.join(useless)}, which has no meaning for --task "
            f"{task.name}. Use the spec quick, or a copy of this one without it."
        )
    changes = task_options.defaults(task, plan.base.model_dump(exclude_unset=True))
    return replace(plan, fixed=plan.fixed | changes)


def _warn_of_little_gain(dataset: Dataset, metric: Metric, accuracy: float) -> None:
    for line in power.little_to_gain(dataset, metric, accuracy):
        console.say(line)


def _workers(options: SweepOptions) -> AbstractContextManager[list[handles.WorkerHandle]]:
    if not options.ray:
        return handles.local(options.workers or 1)
    from transferlab.workers import cluster

    return cluster.connect(
        options.ray, options.workers, options.cpus_per_trial, options.gpus_per_trial
    )


def _link_to_parent(store: Store, study: optuna.Study, parent: str) -> None:
    """A study keeps its first parent run, so the run of a later `mlflow run` only points to it."""
    if not store.find_run(parent):
        raise InputError(
            f"The study {study.study_name} belongs to run {parent}, which is not in {store.uri}. "
            "Use its tracking store, or begin another study with --study."
        )
    experiment = store.active_run(parent, _ANOTHER).info.experiment_id
    link = ui_links.run_page(experiment, parent)
    description = f"Continues the study in run [{parent}]({link})."
    end_launcher_run(store, "FINISHED", description, {"transferlab.continues": parent})


def _extent(study: optuna.Study, plan: Plan, model: ModelOptions) -> str:
    """Under other rules for its answers, the winner must be published again."""
    marks = model.model_dump(include=set(model.rules), exclude_defaults=True)
    trials = storage.filled(study)
    done = f"{trials} trials, {plan.spec.finalists} finalists, {plan.spec.confirm_seeds} seeds"
    return done + "".join(f", {name} {value}" for name, value in marks.items())


def _already_concluded(
    store: Store,
    study: optuna.Study,
    plan: Plan,
    parent: str,
    output: TrainingRunOptions,
    model: ModelOptions,
) -> SweepResult | None:
    """The stored result, if nothing is left to do. That spares the test split another scoring."""
    run = store.run(parent)
    used = max(study.user_attrs.get("minutes_used_up", 0), study.user_attrs.get("seconds", 0) / 60)
    spent = used >= (plan.spec.minutes or math.inf)
    left = not spent and next(open_slots(plan, study), None) is not None
    concluded = run.data.tags.get(_CONCLUDED) == _extent(study, plan, model)
    if left or not concluded or run.info.status != "FINISHED":
        return None
    result = SweepResult(**logged_result(store, run))
    store.active_run(result.best.run_id or parent, _ANOTHER)
    more = " Raise --trials to extend it." if plan.searches else ""
    console.say(f"The study {study.study_name} is complete already.{more}")
    version = store.share_results(run, output.save_dir, model.register_as)
    return result.model_copy(update={"version": version})
