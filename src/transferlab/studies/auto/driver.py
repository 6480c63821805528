"""`auto` from start to end: search, choose, score the test split once, and say what was found."""

from transferlab.config import ModelOptions, ProbeOptions, TrainingRunOptions, as_params
from transferlab.data.dataset import Dataset
from transferlab.data.options import DataOptions
from transferlab.evaluation import statistics
from transferlab.evaluation.comparisons import Comparison
from transferlab.reports import pages
from transferlab.reports.model_report import ModelReport
from transferlab.results import Verdict
from transferlab.runs import data_defaults, publishing, run_files
from transferlab.runs.opening import Opening
from transferlab.studies import probing
from transferlab.studies.auto.interface import AutoOptions, AutoResult, Candidate
from transferlab.studies.auto.search import Candidates, backbone_names
from transferlab.studies.sweep import storage
from transferlab.text.wording import SPLIT_NAMES
from transferlab.tracking.session import RunTarget
from transferlab.training.checkpoints import is_location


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
    options = options.model_copy(update=data_defaults.defaults(dataset, options))
    opening = Opening(target, dataset, data, output, model, cross_validates=True)
    search = Candidates(opening, options)
    if not target.resume:
        search.announce()
    metric, params, name = (
        search.first_probe.metric,
        as_params(options, data),
        f"auto-{options.minutes:g}-minutes",
    )
    with (
        opening.run("auto", name, as_params(options), search.first_probe) as runner,
        storage.lock_study(url, f"auto-{runner.session.run_id[:8]}", metric) as study,
    ):
        session = runner.session
        study.set_user_attr(storage.RUN_ID, session.run_id)
        session.run.log(tags={"optuna.study": study.study_name, "optuna.storage": url})
        opening.log_start(session, params)
        basis = "best_val" if "val" in dataset.splits else "cv"
        session.link_children("Candidates, ranked", "candidate", metric, basis)
        search.run(runner, study)

        job = search.best()[0][0]
        lead, lead_split = _lead(search, search.listed(), dataset)
        runner.log_weights(job.key)
        report = publishing.publish(opening, runner, job)
        session.settle()
        runner.mark({job.key: ["winner"]})
        candidates, reasons = search.listed(), _reasons(search, lead, lead_split)
        winner, notes = candidates[job.key], _tried(search, "val" in dataset.splits) + reasons
        fields = publishing.result_fields(report, dataset)
        fields["conclusion"] = _verdict(report, winner, lead, lead_split, notes)
        result = AutoResult(
            **fields,
            method=winner.method,
            candidates=list(candidates.values()),
            skipped=search.skipped,
            comparison=lead,
            compared_on=lead_split or None,
            command=run_files.command_line(job, data, model),
            study=study.study_name,
            winner_run_id=winner.run_id,
        )
        with session.run.artifacts() as folder:
            pages.write(
                folder / "report.html",
                "auto",
                result=result,
                data=dataset.name,
                metric=metric,
                reasons=reasons,
                config=params,
            )
        storage.show_verdict(study, result.headline(), runner.url(session.run_id))
        return session.finish(result)


def _lead(
    search: Candidates, names: dict[str, Candidate], dataset: Dataset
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


def _tried(search: Candidates, validated: bool) -> list[str]:
    metric = search.first_probe.metric
    return [f"Tried, with {'validation' if validated else 'cross-validated'} {metric.label}:"] + [
        f"  {each.name}: {'failed' if each.value is None else metric.format(each.value)}, "
        f"in {each.seconds:.0f} s"
        for each in search.listed().values()
    ]


def _reasons(search: Candidates, lead: Comparison | None, split: str) -> list[str]:
    lines = []
    if lead:
        lines.append(
            f"On the {SPLIT_NAMES[split]} images, the winner differs from the next by {lead.gap()}."
        )
    if split == "val":
        lines.append("Those images also chose the winner, so they cannot confirm its lead.")
    return lines + [f"Skipped {name}. {why}" for name, why in search.skipped.items()] + search.notes


def _verdict(
    report: ModelReport,
    winner: Candidate,
    lead: Comparison | None,
    split_of_lead: str,
    notes: list[str],
) -> Verdict:
    metric, sure = report.metric, report.verdict.sure
    found = f"The best model is {winner.name}, whose {report.standing}."
    if lead:
        chance = "is real" if lead.verdict == "better" else "may be chance"
        standing = f"its lead over {lead.b} {chance}"
        if not lead.difference and split_of_lead == "val":
            standing = f"it ties with {lead.b}, and is the cheaper of the two"
        elif metric.signed(lead.difference) <= 0:
            standing = f"it was not shown to be better than {lead.b}"
        sure = f"{sure.removesuffix('.')}; {standing}."
    return Verdict(found=found, sure=sure, next=report.verdict.next, notes=notes)
