"""Three small jobs under one parent run, on generated images."""

from dataclasses import replace
from typing import Any

from transferlab import console
from transferlab.commands import RunOptions, parse_all
from transferlab.data.options import BUILT_IN_LINES
from transferlab.experiments.finetune import finetune
from transferlab.experiments.synthetic import synthetic
from transferlab.results import DemoResult
from transferlab.sweeps.driver import sweep
from transferlab.tracking.session import Invocation, RunTarget, record

_SWIN = {
    "data_root": BUILT_IN_LINES,
    "img_size": 64,
    "epochs": 5,
    "lr": 2e-4,
    "flip": False,  # A flip would turn one diagonal class into the other.
    "crop_scale": 0.8,
}


def demo(top: RunTarget, options: dict[str, Any], where: RunOptions) -> DemoResult:
    def part(name: str, **own: Any) -> dict[str, Any]:
        console.say(f"\nDemo: {name}")
        return options | {"save_dir": where.save_dir and where.save_dir / name, **own}

    with record(top, "demo", Invocation("demo", {}, resumable=False), where) as recording:
        place, study = replace(top, parent=recording.run_id), f"demo-{recording.run_id[:8]}"
        result = DemoResult(
            run_id=recording.run_id,
            synthetic=synthetic(place, *parse_all("synthetic", part("synthetic"))),
            finetune=finetune(place, *parse_all("finetune", part("finetune", **_SWIN))),
            sweep=sweep(place, part("sweep", spec="synthetic", study=study)),
        )
        return recording.finish(result, "See the child runs.")
