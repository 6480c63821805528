"""A classifier on a frozen backbone's features: one pass over the images."""

from transferlab.commands.base import Target, command
from transferlab.config import ModelOptions, ProbeOptions, TrainingRunOptions, as_params, listed
from transferlab.data.options import DataOptions
from transferlab.evaluation.model_scores import ModelResult
from transferlab.runtime.errors import InputError
from transferlab.runtime.tasks import LOSS
from transferlab.text import wording

_IN_NAME = {"img_size", "crop", "class_weight", "costs", "seed"}


class ProbeResult(ModelResult):
    l2_strength: float
    cv_losses: dict[str, float]  # By backbone.

    def details(self) -> list[str]:
        if len(self.cv_losses) < 2:
            return super().details()
        losses = ", ".join(f"{name} {loss:.3f}" for name, loss in self.cv_losses.items())
        best = min(self.cv_losses, key=self.cv_losses.__getitem__)
        return [f"Chose {best}, by cross-validated loss: {losses}.", *super().details()]


@command("probe --data-root photos")
def probe(
    *,
    target: Target,
    data: DataOptions,
    options: ProbeOptions,
    output: TrainingRunOptions,
    model: ModelOptions,
) -> ProbeResult:
    """Fit a classifier on a frozen backbone's features. This is the quickest way to a model."""
    from transferlab.runs import data_defaults, publishing
    from transferlab.runs.opening import Opening
    from transferlab.studies import probing

    backbones = probing.backbones(options, listed(options.model_name))
    if not backbones:
        raise InputError("--model-name names no backbone.")
    dataset = probing.load(data, [each.weights for each in backbones.values()], [target.resume])
    changes = data_defaults.defaults(dataset, options)
    opening = Opening(target, dataset, data, output, model, cross_validates=True)
    backbones = {
        name: opening.shaped(each.changed(**changes), options.img_size)
        for name, each in backbones.items()
    }
    clock, method, testing = opening.clock, opening.probe, []
    # Any backbone that cannot be used is refused here. The first is left loaded.
    for settings in reversed(backbones.values()):
        clock.planned += method.seconds(settings)
        testing.append(method.testing_seconds(settings))
    clock.announce(len(backbones), clock.total() + max(testing))

    (first_name, first), several = next(iter(backbones.items())), len(backbones) > 1
    again = as_params(options) | changes
    if options.weights != "pretrained":
        again["weights"] = first.weights
    name = "probe" if several else probing.run_name(first_name)
    if told := options.model_dump(include=_IN_NAME, exclude_defaults=True):
        name += f"-{wording.setting_name(told)}"
    with opening.run("probe", name, again, first) as runner:
        probes, losses = [], {}
        for backbone, settings in backbones.items():
            job = probing.job(method, backbone, settings, "candidate" if several else None)
            probes.append((job, result := runner.run_one(job)))
            losses[backbone] = probing.cross_validation(result).loss
        job = probing.settle_choice(runner, probes)
        opening.log_start(runner.session, job.params)
        report = publishing.publish(opening, runner, job)
        if several:
            runner.mark({job.key: ["winner"]})
            runner.session.link_children("Backbones, ranked", "candidate", LOSS, "cv")
        strength = probing.cross_validation(runner.results[job.key]).strength
        fields = publishing.result_fields(report, dataset)
        done = ProbeResult(**fields, l2_strength=strength, cv_losses=losses)
        return runner.session.finish(done, "winner/report.html" if several else "report.html")
