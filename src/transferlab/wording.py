"""Numbers, settings and verdicts in plain words, the same in the terminal and in reports."""

from collections.abc import Mapping, Sequence
from typing import Any

from transferlab.results import Comparison, Epoch, EvaluateResult, FinetuneResult, Interval

_SHORT = {
    "batch_size": "bs",
    "weight_decay": "wd",
    "label_smoothing": "ls",
    "crop_scale": "crop",
    "freeze_epochs": "frozen",
}


def score(metric: str, value: float) -> str:
    return f"{value:.4f}" if metric == "loss" else f"{value:.1%}"


def estimate(metric: str, value: float, interval: Interval) -> str:
    return f"{score(metric, value)} ({score(metric, interval[0])} to {score(metric, interval[1])})"


def gap(metric: str, value: float, sign: str = "+") -> str:
    return f"{value:{sign}.3f}" if metric == "loss" else f"{100 * value:{sign}.1f}"


def _unit(metric: str) -> str:
    return "in loss" if metric == "loss" else f"points of {metric.replace('_', ' ')}"


def sentence(comparison: Comparison) -> str:
    a, b, metric = comparison.a, comparison.b, comparison.metric
    low, high = (gap(metric, end) for end in comparison.interval)
    size = f"{gap(metric, comparison.difference)} {_unit(metric)} ({low} to {high})"
    if comparison.verdict == "unclear":
        return f"{a} against {b} is unclear: {size}."
    return f"{a} is {comparison.verdict} than {b}: {size}."


def caveats(comparisons: Sequence[Comparison], images: str) -> list[str]:
    """What the comparisons could not have shown."""
    if not comparisons:
        return []
    metric = comparisons[0].metric
    typical = sorted(each.detectable for each in comparisons)[len(comparisons) // 2]
    lines = [
        f"With {images} and these seeds, a difference smaller than about "
        f"{gap(metric, typical, '')} {_unit(metric)} could well be missed."
    ]
    if not all(each.allows_for_seeds for each in comparisons):
        lines.append(
            "Each side ran with one seed, so this is about these trained models, "
            "and not yet about their settings."
        )
    return lines


def like_guessing(metric: str, constant: float | None) -> list[str]:
    if constant is None:
        return []
    return [
        f"The {metric.replace('_', ' ')} is not clearly above the {score(metric, constant)} "
        "that one constant answer would get."
    ]


def number(value: Any) -> str:
    """A setting's value, short: 1e-4 rather than 0.0001."""
    if not isinstance(value, float):
        return str(value).lower() if isinstance(value, bool) else str(value)
    if value == 0 or abs(value) >= 0.01:
        return f"{value:.3g}"
    digits, exponent = f"{value:.2e}".split("e")
    return f"{digits.rstrip('0').rstrip('.')}e{int(exponent)}"


def setting_name(params: Mapping[str, Any]) -> str:
    """A name that says what differs, such as bs16-lr1e-4."""
    parts = [
        value
        if isinstance(value, str) and value != "none"
        else _SHORT.get(key, key) + number(value)
        for key, value in params.items()
    ]
    return "-".join(parts) or "defaults"


def epoch_line(epoch: Epoch, total: int) -> str:
    return (
        f"epoch {epoch.epoch}/{total}{' (frozen)' if epoch.frozen else ''}: "
        f"train loss {epoch.train_loss:.4f}, accuracy {epoch.train_accuracy:.1%}; "
        f"val loss {epoch.val_loss:.4f}, accuracy {epoch.val_accuracy:.1%}; "
        f"{epoch.epoch_seconds:.1f} s"
    )


def finetune_summary(result: FinetuneResult) -> str:
    accuracy = estimate("accuracy", result.best_val_accuracy, result.val_accuracy_interval)
    lines = [
        f"Best epoch {result.best_epoch}: validation accuracy {accuracy}, "
        f"loss {result.best_val_loss:.4f}."
    ]
    if result.test_accuracy is not None and result.test_accuracy_interval:
        accuracy = estimate("accuracy", result.test_accuracy, result.test_accuracy_interval)
        lines.append(f"Test accuracy {accuracy}, loss {result.test_loss:.4f}.")
    return "\n".join([*lines, *result.advice, f"Model: {result.model_uri}"])


def evaluate_summary(result: EvaluateResult) -> str:
    return (
        f"Accuracy on {result.count:,} images ({result.split}): "
        f"{estimate('accuracy', result.accuracy, result.accuracy_interval)}.\n"
        f"Balanced accuracy {result.balanced_accuracy:.1%}, macro F1 {result.macro_f1:.1%}, "
        f"loss {result.loss:.4f}, calibration error {result.calibration_error:.1%}."
    )
