"""A classifier on a frozen backbone's features: one pass over the images."""

import time
from typing import TYPE_CHECKING

from transferlab.commands.base import command
from transferlab.config import ModelOptions, ProbeOptions, TrainingRunOptions, as_params, listed
from transferlab.data.options import DataOptions
from transferlab.evaluation.metrics import LOSS
from transferlab.runtime.errors import InputError
from transferlab.studies.auto.interface import ModelResult
from transferlab.text import console

if TYPE_CHECKING:
    from transferlab.tracking.session import RunTarget


class ProbeResult(ModelResult):
    l2_strength: float
    cv_losses: dict[str, float]  # By backbone.

    def details(self) -> list[str]:
        losses = ", ".join(f"{name} {loss:.3f}" for name, loss in self.cv_losses.items())
        best = min(self.cv_losses, key=self.cv_losses.__getitem__)
        chosen = [f"Chose {best}, by cross-validated loss: {losses}."]
        return chosen * (len(self.cv_losses) > 1) + super().details()


@command("probe --data-root photos")
def probe(
    *,
    target: "RunTarget",
    data: DataOptions,
    options: ProbeOptions,
    output: TrainingRunOptions,
    model: ModelOptions,
) -> ProbeResult:
    """Fit a classifier on a frozen backbone's features. This is the quickest way to a model."""
    from transferlab.runs import publishing, rare_classes, review_rules, run_files
    from transferlab.runs.clock import CLOSING_SECONDS, announce
    from transferlab.runs.planner import Planner
    from transferlab.runs.runner import Runner
    from transferlab.studies import probing
    from transferlab.tracking.session import Invocation, record
    from transferlab.workers import handles

    backbones = probing.backbones(options, listed(options.model_name))
    if not backbones:
        raise InputError("--model-name names no backbone.")
    dataset = probing.load(data, [each.weights for each in backbones.values()], [target.resume])
    changes = rare_classes.defaults(dataset, options)
    backbones = {name: each.changed(**changes) for name, each in backbones.items()}
    (first_name, first), several = next(iter(backbones.items())), len(backbones) > 1
    review_rules.check(dataset, model)
    planner = Planner(dataset, data)
    # Any backbone that cannot be used is refused here, before the work.
    passes = [probing.seconds(planner, settings) for settings in reversed(backbones.values())]
    seconds = sum(fit for fit, _ in passes) + max(test for _, test in passes) + CLOSING_SECONDS
    announce(len(backbones), time.monotonic() - target.began + seconds, output.dry_run)
    again = as_params(options, data, output, model) | changes
    if options.weights != "pretrained":
        again["weights"] = first.weights
    invocation = Invocation("probe", again, dataset.digest, weights_digests=planner.weights_digests)
    name = "probe" if several else probing.run_name(first_name)
    with record(target, name, invocation, output) as session, handles.local(1) as workers:
        run_files.announce_pictures(session, output)
        runner, probes = Runner(session, workers, first, quiet=True), []
        for backbone, settings in backbones.items():
            console.say(probing.describe(settings))
            job = probing.job(planner, backbone, settings, "candidate" if several else None)
            probes.append((job, runner.run_one(job)))
        job = probing.settle_choice(runner, probes)
        run_files.log_start(session, dataset, job.params)
        report = publishing.publish(runner, job, dataset, output, model, probing.tested(dataset))
        if several:
            publishing.show_on_parent(session, report)
            runner.mark({job.key: ["winner"]})
            session.link_children("Backbones, ranked", "candidate", LOSS, "cv")
        found = {
            backbone: probing.cross_validation(result)
            for backbone, (_, result) in zip(backbones, probes, strict=True)
        }
        result = ProbeResult(
            **probing.result_fields(session, job, report, dataset),
            l2_strength=probing.cross_validation(runner.results[job.key]).strength,
            cv_losses={name: each.loss for name, each in found.items()},
        )
        return session.finish(result, "winner/report.html" if several else "report.html")
