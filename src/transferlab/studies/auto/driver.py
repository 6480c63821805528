"""`auto` from start to end: search, choose, score the test split once, and say what was found."""

from transferlab.config import ModelOptions, ProbeOptions, TrainingRunOptions, as_params
from transferlab.data.dataset import Dataset
from transferlab.data.options import DataOptions
from transferlab.evaluation import statistics
from transferlab.evaluation.comparisons import Comparison
from transferlab.evaluation.model_scores import SPLIT_NAMES, images_of
from transferlab.reports import pages
from transferlab.reports.model_report import ModelReport
from transferlab.results import with_notes
from transferlab.runs import publishing, rare_classes, review_rules, run_files
from transferlab.runs.planner import Planner
from transferlab.runs.runner import Runner
from transferlab.studies import probing
from transferlab.studies.auto.interface import AutoOptions, AutoResult, Candidate
from transferlab.studies.auto.search import Search, backbone_names
from transferlab.studies.sweep import storage
from transferlab.tracking.session import Invocation, RunTarget, record
from transferlab.training.checkpoints import is_location
from transferlab.workers import handles


def auto(
    target: RunTarget,
    data: DataOptions,
    options: AutoOptions,
    output: TrainingRunOptions,
    model: ModelOptions,
) -> AutoResult:
    url = storage.storage_url(None, target.store)
    # A model folder may hold weights that have trained on some of these images.
    folders = probing.backbones(ProbeOptions(), filter(is_location, backbone_names(options)))
    dataset = probing.load(data, [each.weights for each in folders.values()], [target.resume])
    options = options.model_copy(update=rare_classes.defaults(dataset, options))
    review_rules.check(dataset, model)
    planner = Planner(dataset, data)
    search = Search(planner, options, target.began, output.dry_run)
    if not target.resume:
        search.announce(output.dry_run)
    again = as_params(data, options, output, model)
    invocation = Invocation("auto", again, dataset.digest, weights_digests=planner.weights_digests)
    metric, params = search.device.metric, as_params(options, data)
    with (
        record(target, f"auto-{options.minutes:g}-minutes", invocation, output) as session,
        storage.lock_study(url, f"auto-{session.run_id[:8]}", metric) as study,
        handles.local(1) as workers,
    ):
        study.set_user_attr(storage.RUN_ID, session.run_id)
        session.run.log(tags={"optuna.study": study.study_name, "optuna.storage": url})
        run_files.announce_pictures(session, output)
        run_files.log_start(session, dataset, params)
        runner = Runner(session, workers, search.device, search.clock)
        basis = "best_val" if "val" in dataset.splits else "cv"
        session.link_children("Candidates, ranked", "candidate", metric, basis)
        search.run(runner, study)

        job, candidates = search.best()[0][0], search.candidates()
        lead, lead_split = _lead(search, candidates, dataset)
        runner.log_weights(job.key)
        report = publishing.publish(runner, job, dataset, output, model, probing.tested(dataset))
        publishing.show_on_parent(session, report)
        session.settle()
        candidates = search.candidates()
        winner = candidates[job.key]
        session.links["The saved model's report"] = session.page(artifact="winner/report.html")
        runner.mark({job.key: ["winner"]})
        fields = probing.result_fields(session, job, report, dataset)
        reasons = _reasons(search, lead, lead_split)
        notes = _tried(search, "val" in dataset.splits) + reasons
        fields["verdict"] = with_notes(_headline(report, winner, lead, lead_split), notes)
        result = AutoResult(
            **fields,
            method=winner.method,
            candidates=list(candidates.values()),
            skipped=search.skipped,
            comparison=lead,
            compared_on=lead_split or None,
            command=run_files.command_line(winner.method, data, job.settings, model),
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
    search: Search, names: dict[str, Candidate], dataset: Dataset
) -> tuple[Comparison | None, str]:
    """The winner against the runner-up, and the split that they were compared on.

    Validation chose the winner and its epoch, so a lead there is only a reason to look at test.
    """
    ranked, test = search.best(), dataset.splits.get("test")
    if len(ranked) < 2:
        return None, ""

    def on(split: str, family: int) -> Comparison:
        first, second = (
            statistics.SeedRuns(names[job.key].name, {0: result.scores[split]}, job.settings.metric)
            for job, result in ranked[:2]
        )
        return statistics.compare([(first, second)], family)[0]

    pairs = len(ranked) * (len(ranked) - 1) // 2
    if "val" not in dataset.splits:  # No fold had a say in the backbone that scored it.
        return on("cv", pairs), "cv"
    promising = on("val", pairs).verdict == "better"
    if promising and test and search.has_time_to_test(job for job, _ in ranked[:2]):
        for job, _ in ranked[:2]:
            search.runner.score_on_test(job.key, test)
        return on("test", 1), "test"
    epochs = max(len(result.history) for _, result in ranked[:2])
    return on("val", pairs * epochs).model_copy(update={"verdict": "unclear"}), "val"


def _tried(search: Search, validated: bool) -> list[str]:
    metric = search.device.metric
    return [f"Tried, with {'validation' if validated else 'cross-validated'} {metric.label}:"] + [
        f"  {each.name}: {'failed' if each.value is None else metric.format(each.value)}, "
        f"in {each.seconds:.0f} s"
        for each in search.candidates().values()
    ]


def _reasons(search: Search, lead: Comparison | None, split: str) -> list[str]:
    lines = []
    if lead:
        lines.append(
            f"On the {SPLIT_NAMES[split]} images, the winner differs from the next by {lead.gap()}."
        )
    if split == "val":
        lines.append("Those images also chose the winner, so they cannot confirm its lead.")
    return lines + [f"Skipped {name}. {why}" for name, why in search.skipped.items()] + search.notes


def _headline(
    report: ModelReport, winner: Candidate, lead: Comparison | None, split_of_lead: str
) -> str:
    (split, score), metric = list(report.summary.items())[-1], report.metric
    _, sure, then = report.verdict().split("\n", 2)
    found = (
        f"The best model is {winner.name}, whose {metric.label} is {metric.format(score.value)} "
        f"on the {images_of(split, score.images)}."
    )
    if lead:
        chance = "is real" if lead.verdict == "better" else "may be chance"
        standing = f"its lead over {lead.b} {chance}"
        if not lead.difference and split_of_lead == "val":
            standing = f"it ties with {lead.b}, and is the cheaper of the two"
        elif metric.signed(lead.difference) <= 0:
            standing = f"it was not shown to be better than {lead.b}"
        sure = f"{sure.removesuffix('.')}; {standing}."
    return "\n".join([found, sure, then])
