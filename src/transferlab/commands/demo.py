"""Three small jobs under one parent run, on generated images."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from transferlab import console
from transferlab.commands.base import command
from transferlab.commands.finetune import FinetuneResult, finetune
from transferlab.commands.sweep import sweep
from transferlab.commands.transfer import synthetic
from transferlab.config import DeviceOptions, RunOptions
from transferlab.data.options import BUILT_IN_LINES
from transferlab.results import Tracked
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


@command("demo")
def demo(*, target: "RunTarget", device: DeviceOptions, output: RunOptions) -> DemoResult:
    """The synthetic study, a small Swin-T fine-tune and a small sweep, on generated images."""
    from transferlab.tracking.session import Invocation, record

    def part(name: str, **options: Any) -> dict[str, Any]:
        console.say(f"\nDemo: {name}")
        folder = output.save_dir and output.save_dir / name
        return device.given() | output.given() | {"save_dir": folder, **options}

    with record(target, "demo", Invocation("demo", {}, resumable=False), output) as session:
        child, study = replace(target, parent=session.run_id), f"demo-{session.run_id[:8]}"
        result = DemoResult(
            run_id=session.run_id,
            synthetic=synthetic.within(child, part("synthetic")),
            finetune=finetune.within(child, part("finetune", **_SWIN)),
            sweep=sweep.within(child, part("sweep", spec="synthetic", study=study)),
        )
        return session.finish(result)
