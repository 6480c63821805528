"""Three small jobs under one parent run, on generated images."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from transferlab import console
from transferlab.commands.base import Command, command
from transferlab.commands.finetune import FinetuneResult, finetune
from transferlab.commands.sweep import sweep
from transferlab.commands.transfer import synthetic
from transferlab.config import DeviceOptions, TrainingRunOptions
from transferlab.data.options import BUILT_IN_LINES
from transferlab.results import DryRun, Estimate, Tracked
from transferlab.studies.sweep.interface import SweepResult
from transferlab.studies.transfer.interface import TransferResult

if TYPE_CHECKING:
    from transferlab.tracking.session import RunTarget

_SWIN = {
    "data_root": BUILT_IN_LINES,
    "img_size": 64,
    "epochs": 5,
    "lr": 2e-4,
    "flip": False,  # A flip would turn one diagonal class into the other.
    "crop_scale": 0.8,
}


class DemoResult(Tracked):
    synthetic: TransferResult
    finetune: FinetuneResult
    sweep: SweepResult

    def text(self) -> str:
        parts = [(name, part) for name, part in self if isinstance(part, Tracked)]
        return "\n".join(f"== {name}\n{part.text()}" for name, part in parts)


def _added_up(target: "RunTarget", parts: list[tuple[Command[Any], Any]]) -> Estimate:
    trainings, seconds = 0, 0.0
    for part, options in parts:
        try:
            part.within(replace(target, began=time.monotonic()), options | {"dry_run": True})
        except DryRun as stop:
            trainings += stop.estimate.trainings
            seconds += stop.estimate.estimated_seconds
    return Estimate(trainings=trainings, estimated_seconds=seconds)


@command("demo")
def demo(*, target: "RunTarget", device: DeviceOptions, output: TrainingRunOptions) -> DemoResult:
    """The synthetic study, a small Swin-T fine-tune and a small sweep, on generated images."""
    from transferlab.tracking.session import Invocation, record

    def part(name: str, **options: Any) -> dict[str, Any]:
        console.say(f"\nDemo: {name}")
        folder = output.save_dir and output.save_dir / name
        return device.given() | output.given() | {"save_dir": folder, **options}

    if output.dry_run:
        parts: dict[Command[Any], Any] = {
            synthetic: {},
            finetune: _SWIN,
            sweep: {"spec": "synthetic"},
        }
        raise DryRun(
            _added_up(target, [(each, device.given() | own) for each, own in parts.items()])
        )
    with record(target, "demo", Invocation("demo", {}, resumable=False), output) as session:
        study = f"demo-{session.run_id[:8]}"

        def child() -> "RunTarget":
            return replace(target, parent=session.run_id, began=time.monotonic())

        result = DemoResult(
            run_id=session.run_id,
            synthetic=synthetic.within(child(), part("synthetic")),
            finetune=finetune.within(child(), part("finetune", **_SWIN)),
            sweep=sweep.within(child(), part("sweep", spec="synthetic", study=study)),
        )
        return session.finish(result)
