"""After the search: the best few settings and the baseline again, in full and on fresh seeds."""

from dataclasses import dataclass, replace
from itertools import compress

from transferlab.evaluation import statistics
from transferlab.host.paths import digest
from transferlab.runs.runner import always
from transferlab.studies.sweep import storage
from transferlab.studies.sweep.search import Search, Setting
from transferlab.studies.sweep.spec import Params
from transferlab.text import console, wording


@dataclass(frozen=True)
class Confirmation:
    """The finalists that went all the way, the best first, and those dropped before the end."""

    finalists: list[Setting]
    dropped: list[Setting]
    out_of_time: bool


def confirm(search: Search, settings: list[Params]) -> Confirmation:
    """Train the settings a seed at a time, dropping those that cannot win, while time allows.

    `settings` are in the order of their claim on the time, which may not suffice for all.
    """
    spec, budget, wanted = search.plan.spec, search.budget, len(settings)
    # Past the search's seeds, and different again each time that the study is extended.
    first = (search.plan.base.seed + 1000 * storage.filled(search.study)) % (2**32 - 1000)
    seeds = range(first, first + spec.full_seeds)

    def missing(some: list[Params], new: range) -> list[int]:
        """How many of these seeds each setting lacks, as an interrupted command may have some."""
        return [sum(_key(each, seed) not in search.runner.results for seed in new) for each in some]

    def fits(some: list[Params], count: int) -> bool:
        lacking = missing(some, seeds[:count])
        return not any(lacking) or budget.allows(list(compress(some, lacking)), max(lacking))

    while len(settings) > 2 and not fits(settings, 2):
        settings = settings[:-1]
    while settings and not fits(settings, 1):
        # In full and alone, a setting only repeats its trial.
        settings = settings[:-1] if spec.screen else []
    alive: list[Setting] = []
    dropped: list[Setting] = []
    short, count = len(settings) < wanted, 0
    while settings and count < len(seeds):
        idle = len(search.runner.workers) // len(settings)
        step = len(seeds) if spec.drop == "never" and not spec.minutes else max(1, idle)
        more = seeds[count : count + step]
        if count and any(missing(settings, more)) and not budget.allows(settings, len(more), count):
            return Confirmation(alive, dropped, out_of_time=True)
        budget.plan_round(settings, len(seeds) - count)
        count += len(more)
        alive = _train(search, settings, more, seeds[:count])
        if count < len(seeds) and spec.drop != "never":
            hopeless = _hopeless(search, alive)
            alive, dropped = [each for each in alive if each not in hopeless], dropped + hopeless
            if all(map(search.is_baseline, alive)):
                break
        settings = [each.params for each in alive]
    return Confirmation(alive, dropped, short)


def _key(params: Params, seed: int) -> str:
    return f"confirmation-{digest(params, seed)}"


def _train(search: Search, settings: list[Params], new: range, seeds: range) -> list[Setting]:
    """Train the new seeds. Returns the settings that have all of `seeds`, the best first."""

    def role(params: Params) -> str:
        return "Baseline" if search.plan.is_baseline(params) else "Finalist"

    jobs = (
        replace(
            search.jobs.make(search.plan.settings(params, seed=seed), searching=False),
            key=_key(params, seed),
            name=f"confirm-{wording.setting_name(params | {'seed': seed})}",
            label=f"{role(params)} ({wording.spelt_out(params | {'seed': seed})})",
            kind="confirmation",
            repeats=search.plan.spec.confirm_seeds,
        )
        for params in settings
        for seed in new
    )
    total = len(settings) * len(new)
    ended = search.runner.run(jobs, "Confirming", total, keep=always, log_weights=False)
    failed = {job.key for job, result in ended if isinstance(result, Exception)}
    keys = [(params, {seed: _key(params, seed) for seed in seeds}) for params in settings]
    return sorted(search.setting(*each) for each in keys if failed.isdisjoint(each[1].values()))


def _hopeless(search: Search, ranked: list[Setting]) -> list[Setting]:
    """Those clearly worse than the leader or, if the spec says so, not ahead of the baseline."""
    baseline = next(filter(search.is_baseline, ranked), None)
    verdicts = zip(ranked[1:], statistics.leader_against_rest(ranked), strict=True)
    beaten = [each for each, found in verdicts if found.verdict == "better"]
    if baseline and search.plan.spec.drop == "behind":
        bar = baseline.metric.signed(baseline.mean)
        beaten += [each for each in ranked if each.metric.signed(each.mean) <= bar]
    hopeless = [each for each in ranked if each in beaten and each is not baseline]
    for each in hopeless:
        console.say(f"The finalist ({each.name}) is dropped, as it is not ahead on validation.")
    return hopeless
