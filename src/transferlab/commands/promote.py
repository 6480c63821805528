"""Moving a registry alias to a new model, if it is shown to deserve it."""

import re
from typing import TYPE_CHECKING, Literal

from transferlab import wording
from transferlab.commands.base import command
from transferlab.commands.compare import JudgingOptions
from transferlab.config import setting
from transferlab.data.options import DataOptions
from transferlab.evaluation.metrics import METRICS
from transferlab.evaluation.verdicts import Comparison, could_be_missed
from transferlab.results import Result
from transferlab.runtime.errors import InputError, TransferlabError

if TYPE_CHECKING:
    from transferlab.tracking.session import RunTarget

# MLflow keeps `latest` and `v1`, `v2` and so on for itself.
_DESTINATION = re.compile(r"(?:models:/)?([^/:%@]+)@(?!(?i:latest|v\d+)$)([A-Za-z0-9_-]{1,255})")
Verdict = Literal["better", "no_worse", "unclear", "worse", "first", "same"]
_GROUNDS = {
    "better": "it is better",
    "no_worse": "it is within the margin",
    "first": "the alias had no holder",
}


class PromoteOptions(JudgingOptions):
    margin: float | None = setting(
        None,
        "Also promote a model shown to be worse by less than this, such as 0.01 of accuracy.",
        gt=0,
    )


class PromoteResult(Result):
    """`version` is the newcomer's, which is registered whether or not the alias moves to it."""

    promoted: bool
    version: int
    verdict: Verdict
    holder_version: int | None  # Before this command.
    comparison: Comparison | None
    explanation: str

    def headline(self) -> str:
        return "\n".join(self.explanation.split("\n")[:2])

    def details(self) -> list[str]:
        return self.explanation.split("\n")[2:]


def verdict_on(comparison: Comparison, margin: float | None) -> Verdict:
    """A margin is met only if the whole interval lies within it."""
    least_gain = min(map(METRICS[comparison.metric].signed, comparison.interval))
    if comparison.verdict != "better" and margin and least_gain > -margin:
        return "no_worse"
    return comparison.verdict


@command("promote RUN sorter@production")
def promote(
    run: str, destination: str, *, target: "RunTarget", options: PromoteOptions, data: DataOptions
) -> PromoteResult:
    """Move the registry alias NAME@ALIAS to RUN's model, if that is better than its holder."""
    from transferlab.tracking import registry

    if not (parts := _DESTINATION.fullmatch(destination)):
        raise InputError(
            f"{destination} is not NAME@ALIAS, such as parts@production. An alias has letters, "
            "digits, - and _, and cannot be `latest` or a v with a number."
        )
    store, (name, alias) = target.store, parts.groups()
    newcomer, holder = registry.logged_model(store, run), registry.holder(store, name, alias)
    comparison, lines = None, list[str]()
    verdict: Verdict = "first"
    if holder is not None:
        held = f"models:/{name}/{holder}"
        if registry.logged_model(store, held) == newcomer:
            return PromoteResult(
                promoted=False,
                version=holder,
                verdict="same",
                holder_version=holder,
                comparison=None,
                explanation=f"{name}@{alias} is this model already, as version {holder}.",
            )
        comparison, lines = _contest(target, run, newcomer, held, options, data)
        verdict = verdict_on(comparison, options.margin)
    if registry.holder(store, name, alias) != holder:
        raise TransferlabError(f"{name}@{alias} moved during the comparison. Run this again.")
    version = registry.version_of(store, newcomer, name)
    promoted = verdict in _GROUNDS
    outcome = f"Not promoted: {name}@{alias} stays version {holder}, and this is version {version}."
    if promoted:
        outcome = f"Promoted, as {_GROUNDS[verdict]}: {name}@{alias} is now version {version}."
    explanation = "\n".join([outcome, *lines])
    # The record first, so that an alias never points to a version without one.
    record = {"verdict": verdict, "alias": alias, "explanation": explanation}
    registry.tag(store, name, version, {f"transferlab.{k}": v for k, v in record.items()})
    if promoted:
        registry.move(store, name, alias, version)
    return PromoteResult(
        promoted=promoted,
        version=version,
        verdict=verdict,
        holder_version=holder,
        comparison=comparison,
        explanation=explanation,
    )


def _contest(
    target: "RunTarget", run: str, new: str, held: str, options: PromoteOptions, data: DataOptions
) -> tuple[Comparison, list[str]]:
    from transferlab.evaluation import judging, statistics
    from transferlab.runs import contest, scoring

    if data.data_root is None:
        data = scoring.logged_options(target.store, run, data)
    found = contest.score([new, held], data, options, split="fairest")
    metric, sides = judging.on_equal_terms(
        found.scores, found.settings, options.monitor, options.costs
    )
    if options.margin and options.margin >= metric.bounds[1]:
        raise InputError(f"--margin is in units of {metric.label}: one point is 0.01.")
    names = ("the new model", held.removeprefix("models:/"))
    a, b = (statistics.SeedRuns(n, {0: s}, metric) for n, s in zip(names, sides, strict=True))
    (comparison,) = statistics.compare([(a, b)])
    lines = [wording.capital(comparison.sentence()), found.selection.text()]
    if comparison.verdict == "unclear":
        lines.append(could_be_missed([comparison], f"{len(a.first):,} images"))
    if found.selection.split == "val":
        lines.append("These validation images also tuned the models. Test images would be fairer.")
    return comparison, lines
