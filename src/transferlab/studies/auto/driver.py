"""`auto` from start to end: search, choose, score the test split once, and say what was found."""

from transferlab.config import ModelOptions, TrainingRunOptions, as_params
from transferlab.data.options import DataOptions
from transferlab.evaluation import statistics
from transferlab.evaluation.verdicts import Comparison
from transferlab.reports import pages
from transferlab.runs import publishing, records, rules
from transferlab.runs.planner import Planner
from transferlab.runs.runner import Runner
from transferlab.studies import probing
from transferlab.studies.auto.interface import AutoOptions, AutoResult, Candidate
from transferlab.studies.auto.search import Search
from transferlab.studies.sweep import storage
from transferlab.tracking.session import Invocation, RunTarget, record
from transferlab.training.job import Job, TrainingResult
from transferlab.workers import handles


def auto(
    target: RunTarget,
    data: DataOptions,
    options: AutoOptions,
    output: TrainingRunOptions,
    model: ModelOptions,
) -> AutoResult:
    url = storage.storage_url(None, target.store)
    dataset = probing.load(data, "pretrained")
    rules.check(dataset, model)
    search = Search(Planner(dataset, data), options, target.began, output.dry_run)
    if not target.resume:
        search.announce(output.dry_run)
    invocation = Invocation("auto", as_params(data, options, output, model), dataset.digest)
    metric, params = search.device.metric, as_params(options, data)
    with (
        record(target, f"auto-{options.minutes:g}-minutes", invocation, output) as session,
        storage.lock_study(url, f"auto-{session.run_id[:8]}", metric) as study,
        handles.local(1) as workers,
    ):
        study.set_user_attr(storage.RUN_ID, session.run_id)
        session.run.log(tags={"optuna.study": study.study_name, "optuna.storage": url})
        records.announce_pictures(session, output)
        records.log_start(session, dataset, params)
        runner = Runner(session, workers, search.device, search.clock)
        search.run(runner, study)

        ranked = search.best()
        job, candidates = ranked[0][0], search.candidates()
        comparison = _lead(ranked, candidates)
        if "val" not in dataset.splits:
            job, out_of_fold = probing.choose(search.ended)
            runner.results[job.key].scores["cv"], comparison = out_of_fold, None
        runner.log_weights(job.key)
        report = publishing.publish(runner, job, dataset, output, model, probing.tested(dataset))
        publishing.show_on_parent(session, report)
        session.settle()
        candidates = search.candidates()
        winner = candidates[job.key]
        result = AutoResult(
            **probing.result_fields(session, report, dataset),
            method=winner.method,
            candidates=list(candidates.values()),
            skipped=search.skipped,
            comparison=comparison,
            command=records.command_line(winner.method, data, job.settings),
            study=study.study_name,
            winner_run_id=winner.run_id,
            verdict=_verdict(search, winner, comparison, "val" in dataset.splits),
        )
        with session.run.artifacts() as folder:
            pages.write(folder / "report.html", "auto", result=result, metric=metric, config=params)
        return session.finish(result)


def _lead(
    ranked: list[tuple[Job, TrainingResult]], names: dict[str, Candidate]
) -> Comparison | None:
    """The winner against the runner-up, allowing for the pairs that they were picked from."""
    sides = [
        statistics.SeedRuns(names[job.key].name, {0: result.scores["val"]}, job.settings.metric)
        for job, result in ranked[:2]
        if "val" in result.scores
    ]
    pairs = len(ranked) * (len(ranked) - 1) // 2
    return statistics.compare([(sides[0], sides[1])], pairs)[0] if sides[1:] else None


def _verdict(search: Search, winner: Candidate, lead: Comparison | None, validated: bool) -> str:
    metric, candidates = search.device.metric, search.candidates().values()
    lines = [f"The best model is {winner.name}."]
    if lead:
        size, low, high = map(metric.format_difference, (lead.difference, *lead.interval))
        detail = f"{size} {metric.difference_unit} on validation ({low} to {high})"
        if lead.verdict == "better":
            lines.append(f"Its lead over {lead.b} is real: {detail}.")
        elif lead.difference:
            lines.append(f"Its lead over {lead.b} may be chance: {detail}.")
        else:
            lines.append(f"It ties with {lead.b} on validation, and is the cheaper of the two.")
    lines += search.notes
    lines.append(f"Tried, with {'validation' if validated else 'cross-validated'} {metric.label}:")
    lines += [
        f"  {each.name}: {'failed' if each.value is None else metric.format(each.value)}, "
        f"in {each.seconds:.0f} s"
        for each in candidates
    ]
    return "\n".join(lines + [f"Skipped {name}. {why}" for name, why in search.skipped.items()])
