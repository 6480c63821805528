"""`auto` from start to end: search, choose, score the test split once, and say what was found."""

from transferlab.config import ModelOptions, TrainingRunOptions, as_params
from transferlab.data.options import DataOptions
from transferlab.evaluation import statistics
from transferlab.evaluation.outcomes import images_of
from transferlab.evaluation.verdicts import Comparison
from transferlab.reports import pages
from transferlab.reports.model import ModelReport
from transferlab.results import with_notes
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
    dataset = probing.load(data, ["pretrained"], [target.resume])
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
        basis = "best_val" if "val" in dataset.splits else "cv"
        session.link_children("Candidates, ranked", "candidate", metric, basis)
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
        session.links["The saved model's report"] = session.page(artifact="winner/report.html")
        runner.mark({job.key: ["winner"]})
        fields = probing.result_fields(session, job, report, dataset)
        reasons = _reasons(search, comparison)
        notes = _tried(search, "val" in dataset.splits) + reasons
        fields["verdict"] = with_notes(_headline(report, winner, comparison), notes)
        result = AutoResult(
            **fields,
            method=winner.method,
            candidates=list(candidates.values()),
            skipped=search.skipped,
            comparison=comparison,
            command=records.command_line(winner.method, data, job.settings),
            study=study.study_name,
            winner_run_id=winner.run_id,
        )
        with session.run.artifacts() as folder:
            pages.write(
                folder / "report.html",
                "auto",
                result=result,
                metric=metric,
                reasons=reasons,
                config=params,
            )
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


def _tried(search: Search, validated: bool) -> list[str]:
    metric = search.device.metric
    return [f"Tried, with {'validation' if validated else 'cross-validated'} {metric.label}:"] + [
        f"  {each.name}: {'failed' if each.value is None else metric.format(each.value)}, "
        f"in {each.seconds:.0f} s"
        for each in search.candidates().values()
    ]


def _reasons(search: Search, lead: Comparison | None) -> list[str]:
    lines = [f"On validation, the winner leads the next by {lead.gap()}."] if lead else []
    return lines + [f"Skipped {name}. {why}" for name, why in search.skipped.items()] + search.notes


def _headline(report: ModelReport, winner: Candidate, lead: Comparison | None) -> str:
    (split, score), metric = list(report.summary.items())[-1], report.metric
    _, sure, then = report.verdict().split("\n", 2)
    found = (
        f"The best model is {winner.name}, whose {metric.label} is {metric.format(score.value)} "
        f"on the {images_of(split, score.images)}."
    )
    if lead:
        chance = "is real" if lead.verdict == "better" else "may be chance"
        standing = f"its lead over {lead.b} {chance}"
        if not lead.difference:
            standing = f"it ties with {lead.b}, and is the cheaper of the two"
        sure = f"{sure.removesuffix('.')}; {standing}."
    return "\n".join([found, sure, then])
