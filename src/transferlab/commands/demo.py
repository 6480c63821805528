"""Four small jobs under one parent run, on generated images."""

import textwrap
import time
from dataclasses import replace
from typing import Any

from transferlab.commands.base import Command, Target, command
from transferlab.commands.finetune import FinetuneResult, finetune
from transferlab.commands.probe import ProbeResult, probe
from transferlab.commands.sweep import sweep
from transferlab.commands.transfer import synthetic
from transferlab.config import DeviceOptions, Settings, TrainingRunOptions
from transferlab.data.options import BUILT_IN_LINES
from transferlab.results import DryRun, Estimate, Tracked
from transferlab.studies.sweep.interface import SweepResult
from transferlab.studies.transfer.interface import TransferResult
from transferlab.text import console

_IMAGES = {"data_root": BUILT_IN_LINES, "img_size": 64}
_SWIN = _IMAGES | {
    "epochs": 5,
    "lr": 2e-4,
    "flip": False,  # A flip would turn one diagonal class into the other.
    "crop_scale": 0.8,
}
_PARTS: dict[str, tuple[Command[Any], dict[str, Any], str]] = {
    "synthetic": (synthetic, {}, "Does pretraining help a small network when labels are few?"),
    "probe": (
        probe,
        _IMAGES | {"model_name": Settings().model_name},
        "How good is a linear classifier on a frozen, pretrained Swin-T?",
    ),
    "finetune": (finetune, _SWIN, "How good is that Swin-T when all its weights are trained?"),
    "sweep": (
        sweep,
        {"spec": "synthetic"},
        "Which batch size and learning rate suit the small network?",
    ),
}


class DemoResult(Tracked):
    synthetic: TransferResult
    probe: ProbeResult | None = None
    finetune: FinetuneResult
    sweep: SweepResult

    def parts(self) -> dict[str, Tracked]:
        return {name: part for name, part in self if isinstance(part, Tracked)}

    def headline(self) -> str:
        return (
            "The demo learnt which of four directions a line runs in, from small noisy images "
            "that it generated.\n"
            "Each part below says what it found, how sure that is, and what you could do next.\n"
            "For a model of your own images, run `transferlab auto --data-root FOLDER`."
        )

    def details(self) -> list[str]:
        lines = []
        for name, part in self.parts().items():
            lines += [
                "",
                f"{name}: {_PARTS[name][2]}",
                *textwrap.indent(part.headline(), "  ").split("\n"),
            ]
            if isinstance(part, TransferResult | SweepResult):
                lines += [f"  {line}" for line in part.conclusion.notes[:1]]
        return [*lines[1:], ""]

    def rows(self) -> list[dict[str, Any]]:
        parts = self.parts().items()
        return [{"part": n, "verdict": part.headline(), "run_id": part.run_id} for n, part in parts]


def _added_up(target: Target, device: DeviceOptions) -> Estimate:
    trainings, seconds = 0, 0.0
    for part, options, _ in _PARTS.values():
        try:
            dry = device.given() | options | {"dry_run": True}
            part.within(replace(target, began=time.monotonic()), dry)
        except DryRun as stop:
            trainings += stop.estimate.trainings
            seconds += stop.estimate.estimated_seconds
    return Estimate(trainings=trainings, estimated_seconds=seconds)


@command("demo")
def demo(*, target: Target, device: DeviceOptions, output: TrainingRunOptions) -> DemoResult:
    """Run the synthetic study, a probe, a Swin-T fine-tune and a sweep, on generated images."""
    from transferlab.tracking.session import Invocation, record

    if output.dry_run:
        raise DryRun(_added_up(target, device))
    with record(target, "demo", Invocation("demo", {}, resumable=False), output) as session:
        results: dict[str, Any] = {}
        for number, (name, (part, own, question)) in enumerate(_PARTS.items(), 1):
            console.say(f"\nPart {number} of {len(_PARTS)}, {name}: {question}")
            options = device.given() | output.given() | own
            options["save_dir"] = output.save_dir and output.save_dir / name
            if part is sweep:
                options["study"] = f"demo-{session.run_id[:8]}"
            child = replace(
                target, parent=session.run_id, began=time.monotonic(), name=f"demo-{name}"
            )
            results[name] = part.within(child, options)
            session.links[f"Report of {name}"] = session.page(results[name].run_id, "report.html")
        console.say("")
        return session.finish(DemoResult(run_id=session.run_id, **results), report=None)
