"""What each command prints when it ends."""

import json
import shlex

import click

from transferlab import results, wording
from transferlab.console import printable


def show(result: results.Record, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(result.model_dump(mode="json")))
        return
    lines = [_findings(result)]
    if isinstance(result, results.Tracked):
        lines.append(f"Run {result.run_id}. To see it, {result.ui}")
    click.echo(printable("\n".join(filter(None, lines))))


def _findings(result: results.Record) -> str:
    match result:
        case results.FinetuneResult():
            return wording.finetune_summary(result)
        case results.EvaluateResult():
            return wording.evaluate_summary(result)
        case results.TransferResult() | results.CompareResult():
            return result.verdict
        case results.SweepResult():
            return (
                f"{result.verdict}\nModel: {result.best.model_uri}\n"
                f"To train it again: {result.best.command}\n"
                f"To browse the trials: optuna-dashboard {shlex.quote(result.storage)}"
            )
        case results.DemoResult():
            parts = ("synthetic", "finetune", "sweep")
            return "\n".join(f"== {part}\n{_findings(getattr(result, part))}\n" for part in parts)
        case results.CheckResult():
            return _audit(result)
        case results.Written():
            return result.summary
    return ""


def _audit(result: results.CheckResult) -> str:
    rows = [[*result.counts, "class"]]
    rows += [
        [*(str(c[name]) for c in result.class_counts.values()), name] for name in result.classes
    ]
    rows.append([*map(str, result.counts.values()), "in all"])
    return "\n".join(
        [
            f"{len(result.classes)} classes, read from {result.layout}. Digest {result.digest}.",
            *("".join(f"{cell:>7}" for cell in row[:-1]) + f"  {row[-1]}" for row in rows),
            f"Sets of copies: {len(result.duplicates)}",
            *(f"  {' = '.join(copies[:6])}" for copies in result.duplicates[:50]),
            *result.notes,
        ]
    )
