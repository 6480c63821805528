"""Moving a registry alias to a new model, if it is shown to deserve it."""

import re
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from pydantic import computed_field

from transferlab.commands.base import Target, command
from transferlab.commands.compare import JudgingOptions
from transferlab.config import model_name_fault, setting
from transferlab.data.options import DataOptions
from transferlab.evaluation.comparisons import ClassScore, Comparison, Promotion, could_be_missed
from transferlab.results import Record, Result, Verdict
from transferlab.runtime.errors import InputError
from transferlab.runtime.tasks.classification.metrics import ACCURACY, COST
from transferlab.text import console, wording
from transferlab.text.console import abbreviate
from transferlab.text.wording import images_of

if TYPE_CHECKING:
    from transferlab.tracking.store import Store

# MLflow keeps `latest` and `v1`, `v2` and so on for itself.
_DESTINATION = re.compile(r"(?:models:/)?([^@]+)@(?!(?i:latest|v\d+)$)([A-Za-z0-9_-]{1,255})")
_GROUNDS = {
    "better": "it is better",
    "no_worse": "it is within the margin",
    "first": "the alias had no holder",
}
_CLASSES_SHOWN = 20


class PromoteOptions(JudgingOptions):
    margin: float | None = setting(
        None,
        "Also promote a model shown to be worse by less than this, such as 0.01 of accuracy.",
        gt=0,
    )
    overrule: str | None = setting(
        None,
        "Promote it whatever the comparison shows. Give the reason, which goes on the record.",
        pattern=r"\w",
        max_length=500,
    )


class Evidence(Record):
    """What the new model and the holder did on the same images. Pairs have the new one first."""

    verdict: Promotion
    comparison: Comparison | None = None
    split: str | None = None
    images: int = 0
    data_root: str | None = None
    data_digest: str | None = None
    values: tuple[float, float] | None = None
    review_shares: tuple[float, float] | None = None
    classes: list[ClassScore] = []
    left_out_images: dict[str, str] = {}  # The reason, by name.
    objections: list[str] = []  # What keeps the alias where it is, whatever the verdict.


class PromoteResult(Evidence, Result):
    """`version` is the newcomer's, which is registered whether or not the alias moves to it."""

    promoted: bool
    version: int
    holder_version: int | None  # Before this command.
    conclusion: Verdict

    @computed_field  # type: ignore[prop-decorator]
    @property
    def explanation(self) -> str:
        return "\n".join([self.headline(), *self.details()])

    def headline(self) -> str:
        return self.conclusion.headline()

    def details(self) -> list[str]:
        return self.conclusion.notes

    def rows(self) -> list[dict[str, Any]]:
        return [each.model_dump() for each in self.classes] or super().rows()


@command("promote RUN sorter@production")
def promote(
    run: str, destination: str, *, target: Target, options: PromoteOptions, data: DataOptions
) -> PromoteResult:
    """Move the registry alias NAME@ALIAS to RUN's model, if that is better than its holder."""
    from transferlab.tracking import promotions, registry

    if not (parts := _DESTINATION.fullmatch(destination)):
        raise InputError(
            f"{destination} is not NAME@ALIAS, such as parts@production. An alias has letters, "
            "digits, - and _, and cannot be `latest` or a v with a number."
        )
    store, (name, alias) = target.store, parts.groups()
    if fault := model_name_fault(name):
        raise InputError(f"Cannot promote to {destination!r}: {fault}.")
    newcomer = registry.logged_model(store, run)
    while True:
        holder = registry.holder(store, name, alias)
        held = f"models:/{name}/{holder}"
        if holder and registry.logged_model(store, held) == newcomer:
            return PromoteResult(
                promoted=False,
                version=holder,
                verdict="same",
                holder_version=holder,
                conclusion=Verdict(
                    found=f"{name}@{alias} is this model already, as version {holder}."
                ),
            )
        evidence, lines = Evidence(verdict="first"), list[str]()
        if holder:
            evidence, lines = _contest(store, newcomer, held, options, data)
        with promotions.locked(store, name):
            if registry.holder(store, name, alias) == holder:
                return _conclude(store, newcomer, name, alias, holder, evidence, lines, options)
        console.say(f"{name}@{alias} has just moved, so the model now meets its new holder.")


def _contest(
    store: "Store", new: str, held: str, options: PromoteOptions, data: DataOptions
) -> tuple[Evidence, list[str]]:
    from transferlab.data.dataset import images_digest
    from transferlab.evaluation import common_metric, promotion, statistics
    from transferlab.runs import fair_images, head_to_head, model_lookup

    if data.data_root is None:
        data = fair_images.logged_options(store, new, data)
    found = head_to_head.score(store, [new, held], data, options, split="auto")
    # The holder was put in its place for a purpose, which a newcomer cannot change by itself.
    own, purpose = found.settings
    if options.monitor == COST.name and not purpose["costs"]:
        purpose = own
    metric, sides = common_metric.on_equal_terms(
        found.scores, [purpose], options.monitor, options.costs
    )
    if options.margin and options.margin >= metric.bounds[1]:
        raise InputError(f"--margin is in units of {metric.label}: one point is 0.01.")
    names = ("the new model", held.removeprefix("models:/"))
    a, b = (statistics.SeedRuns(n, {0: s}, metric) for n, s in zip(names, sides, strict=True))
    (comparison,) = statistics.compare([(a, b)], common_metric.looks(found.split, found.settings))
    verdict = promotion.verdict_on(comparison, options.margin)
    objections = promotion.objections(a.first, b.first, metric)
    ours, theirs = (model_lookup.model_config(each) for each in (new, held))
    if looser := [c for c, limit in theirs.max_missed.items() if ours.max_missed.get(c, 1) > limit]:
        objections.append(f"it promises less than the holder about missing {abbreviate(looser)}")
    if lost := sorted(set(theirs.task.outputs) - set(ours.task.outputs)):
        objections.append(
            f"it never answers {abbreviate(lost)}, which the holder's users may expect"
        )
    shares = promotion.review_share(a.first), promotion.review_share(b.first)
    evidence = Evidence(
        verdict=verdict,
        comparison=comparison,
        split=found.split,
        images=len(found.items),
        data_root=str(data.data_root),
        data_digest=images_digest(found.items),
        values=(a.mean, b.mean),
        review_shares=shares,
        classes=promotion.by_class(a.first, b.first),
        left_out_images=found.left_out,
        objections=objections,
    )

    lines = [
        wording.capital(comparison.sentence()),
        f"On the {images_of(found.split, len(found.items))}, its {metric.label} is "
        f"{metric.format(a.mean)}, and the holder's is {metric.format(b.mean)}.",
        f"It sends {shares[0]:.1%} of them to a person, and the holder sends {shares[1]:.1%}.",
        *_class_lines(evidence.classes),
        *found.notes,
    ]
    if not options.monitor and own.get("monitor", ACCURACY.name) != metric.name:
        lines.append(
            f"They are judged by {metric.label}, though the new model was trained for another "
            f"metric. To judge by that one, give --monitor {own['monitor']}."
        )
    if comparison.verdict == "unclear":
        lines.append(f"With {len(found.items):,} images, {could_be_missed([comparison])}.")
    if found.split == "val":
        lines.append(common_metric.ON_VALIDATION)
    return evidence, lines


def _class_lines(classes: list[ClassScore]) -> list[str]:
    ranked = sorted(classes, key=lambda each: (each.new - each.holder) / max(each.images, 1))
    lines = [
        f"Of {each.images:,} {each.name}, it finds {each.new:,}, and the holder {each.holder:,}."
        for each in ranked[:_CLASSES_SHOWN]
    ]
    if more := ranked[_CLASSES_SHOWN:]:
        lines.append(f"It loses less on the other {len(more):,} classes, which --json lists.")
    return lines


def _conclude(
    store: "Store",
    newcomer: str,
    name: str,
    alias: str,
    holder: int | None,
    evidence: Evidence,
    lines: list[str],
    options: PromoteOptions,
) -> PromoteResult:
    """Register the newcomer, write the history, and move the alias if it is to move."""
    from transferlab.tracking import promotions, registry
    from transferlab.tracking.run_logging import user_name

    version = registry.version_of(store, newcomer, name)
    about, warnings = _own_verdict(store, newcomer)
    deserved = evidence.verdict in _GROUNDS and not evidence.objections
    promoted = deserved or bool(options.overrule)
    objections = wording.joined(evidence.objections)
    moved = f"{name}@{alias} is now version {version}"
    if deserved:
        outcome = f"Promoted, as {_GROUNDS[evidence.verdict]}: {moved}."
    elif options.overrule:
        reason = re.sub(r"\s+", " ", options.overrule)
        outcome = f"Promoted, by overruling ({reason}): {moved}."
    else:
        why = f", as {objections}" if evidence.verdict in _GROUNDS else ""
        stays = f"{name}@{alias} stays version {holder}, and this is version {version}"
        outcome = f"Not promoted{why}: {stays}."
    if objections and objections not in outcome:
        lines = [*lines, f"Against the new model, {objections}."]
    lines = lines + [f"Its own report says: {line}" for line in warnings]
    if not promoted:
        lines.append('To promote it all the same, add --overrule "REASON".')
    result = PromoteResult(
        **dict(evidence),
        promoted=promoted,
        version=version,
        holder_version=holder,
        conclusion=Verdict(found=outcome, sure="".join(lines[:1]), notes=lines[1:]),
    )

    # The record first, so that an alias never points to a version without one.
    stamp = {
        "time": f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC",
        "user": user_name(),
        "alias": alias,
    }
    facts = result.model_dump(mode="json", exclude={"left_out_images", "classes", "conclusion"})
    asked = options.model_dump(include={"margin", "overrule", "costs"})
    promotions.record(store, name, version, stamp | asked | facts, about)
    if promoted:
        registry.move(store, name, alias, version)
        if holder:
            explanation = f"Replaced as {name}@{alias} by version {version}."
            replaced = {"verdict": "replaced", "explanation": explanation}
            promotions.record(store, name, holder, stamp | replaced)
    margin = f" The margin was {options.margin:g}." if options.margin else ""
    promotions.summarise(store, name, stamp, " ".join([outcome, *lines[:2]]) + margin)
    return result


def _own_verdict(store: "Store", model: str) -> tuple[str, list[str]]:
    """What the model's training concluded, and any of that which warns against using it."""
    from transferlab.tracking.session import RESULT, logged_result
    from transferlab.tracking.store import PARENT

    run = store.source_run(model)
    if run and not store.has(run, RESULT) and PARENT in run.data.tags:
        run = store.find_run(run.data.tags[PARENT])
    if not run or not store.has(run, RESULT):
        return "", []
    stored = logged_result(store, run)
    verdict = Verdict(**stored["conclusion"])
    headline, said = verdict.headline(), dict.fromkeys([verdict.next, *stored.get("advice", [])])
    return headline, [
        line
        for line in said
        if line.startswith(("Do not rely", "Every image is", "--max-review", "The model may be"))
    ]
