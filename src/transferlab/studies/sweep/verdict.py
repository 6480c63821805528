"""A sweep's selection in words: three sentences, and then what lies behind them."""

from transferlab.evaluation import statistics
from transferlab.evaluation.comparisons import could_be_missed, like_guessing
from transferlab.results import Verdict
from transferlab.runs.publishing import how_to_predict
from transferlab.studies.sweep.selection import Selection
from transferlab.text import wording
from transferlab.text.console import count
from transferlab.text.wording import images_of


def conclude(selection: Selection, run_id: str, notes: list[str]) -> Verdict:
    winner, scored = selection.winner, selection.on_test or selection.winner
    metric, split = winner.metric, "test" if selection.on_test else "val"
    images = images_of(split, len(scored.first))
    which = f"the baseline ({winner.name})" if selection.is_baseline else winner.name
    mean = f", as the mean of {len(scored.runs)} trainings" if len(scored.runs) > 1 else ""
    score = f"its {metric.label} is {metric.format(scored.mean)} on the {images}{mean}"
    if selection.confirmed or selection.is_baseline:
        found = f"The best setting found is {which}: {score}."
    elif not selection.test:
        found = f"The search's leader, which is not shown to be a gain, is {which}: {score}."
    else:
        found = (
            f"No setting was shown to beat the baseline, whose {metric.label} is "
            f"{metric.format(scored.mean - selection.test.difference)} on the {images}: "
            f"the search's leader ({winner.name}) has {metric.format(scored.mean)}{mean}."
        )
    sure, remedy = _evidence(selection)
    useless = like_guessing(metric, statistics.guessing(scored))
    then = useless[0] if useless else remedy or how_to_predict(run_id)
    return Verdict(found=found, sure=sure, next=then, notes=notes)


def _evidence(selection: Selection) -> tuple[str, str | None]:
    """How sure the choice is, and what to do if that is not sure enough."""
    test, out_of_time = selection.test, selection.confirmation.out_of_time
    more_time = "Give more --minutes to confirm it."
    if not selection.on_test:
        why, remedy = "every finalist failed on a fresh seed", "Their runs say why they failed."
        if not selection.spec.finalists:
            why, remedy = "confirmation was turned off", "Give --finalists 2 to confirm it."
        elif selection.finalists:
            why, remedy = "there is no test split", "Add a test split to confirm it."
        elif out_of_time:
            why, remedy = "the time ran out", more_time
        return f"Not confirmed, as {why}, so its lead may be luck.", remedy
    if not test:
        if selection.is_baseline:
            low, high = map(selection.winner.metric.format, statistics.interval(selection.on_test))
            return (
                "The search found nothing that did better, and on new images you can expect "
                f"{low} to {high} (the 95% interval)."
            ), None
        why = "the time ran out" if out_of_time else "the baseline failed to train"
        return f"Not confirmed against the baseline, as {why}.", more_time if out_of_time else None
    if test.verdict == "worse":
        return f"The search's best setting lost to the baseline on test, at {test.gap()}.", None
    if selection.confirmed:
        return f"Confirmed: it beats the baseline by more than chance, at {test.gap()}.", None
    if test.verdict == "better":
        why = "there was time for one seed only"
        return f"Not confirmed, as {why}, though it leads the baseline at {test.gap()}.", more_time
    return (
        f"Not confirmed: its difference from the baseline, {test.gap()}, may be chance.",
        "To settle it, add test images or raise --confirm-seeds, as "
        f"{could_be_missed([test])} here.",
    )


def notes(selection: Selection, baseline: dict[str, object], saved: float | None) -> list[str]:
    """`saved` is the test score of the one model that is handed over."""
    winner, score, metric = selection.winner, selection.on_test, selection.winner.metric
    lines = []
    if not selection.is_baseline:
        line = f"The baseline, which is the setting to beat, is {wording.spelt_out(baseline)}."
        if selection.test and score:
            line += f" It scores {metric.format(score.mean - selection.test.difference)} on test."
        lines.append(line)
    if selection.test and selection.test.verdict == "worse":
        lines.append(f"The search's best setting was {selection.test.a}.")
    scored = score or winner
    estimate = metric.with_interval(scored.mean, statistics.interval(scored))
    lines.append(
        f"With its 95% interval, the {metric.label} of the setting handed over is {estimate}."
    )
    if len(scored.runs) > 1 and saved is not None:
        lines.append(
            f"The saved model is the one of its {len(scored.runs)} trainings that did best on "
            f"validation. It scores {metric.format(saved)} on the test images."
        )
    if selection.spec.screen and not selection.finalists:
        lines.append("The model is a screening trial's, which trained less than a full one would.")
    if score:
        lines.append(
            f"These test images have scored {count(selection.test_scorings, 'model')} so far, "
            "counting this study's. Each choice based on them makes their scores more optimistic."
        )
    return lines
