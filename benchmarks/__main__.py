"""Runs the named benchmarks, and prints their Markdown tables."""

import argparse
import sys
import tempfile
import traceback
from pathlib import Path

from benchmarks import (
    accuracy,
    decisions,
    gpu_check,
    interfaces,
    kernels,
    kinds,
    pictures,
    stock,
    sweeps,
    timing,
)
from benchmarks.bench import Bench, machine, markdown

# A part takes the Bench and yields rows. The first line of its docstring is its help.
PARTS = {
    "accuracy": accuracy.against_time,
    "finetune": stock.finetune,
    "predict": stock.predict,
    "predict-large": stock.predict_large,
    "synthetic": stock.synthetic,
    "kernels": kernels.by_kind,
    "interfaces": interfaces.every_command,
    "estimates": timing.estimates,
    "scaling": timing.scaling,
    "overhead": timing.overhead,
    "screening": sweeps.screening,
    "strategies": sweeps.strategies,
    "costs": decisions.costs,
    "max-error": decisions.max_error,
    "unfamiliar": decisions.unfamiliar,
    "review": decisions.review,
    "review-kinds": decisions.review_kinds,
    "select": decisions.select,
    "kinds": kinds.scores,
    "whole-picture": pictures.whole_picture,
    "strips": pictures.strips,
    "padding": pictures.padding,
    "heat-maps": pictures.heat_maps,
    "stamp": pictures.stamp,
    "gpu-check": gpu_check.check,
}


def absolute(text: str) -> Path:
    return Path(text).absolute()


def size(text: str) -> int | str:
    return text if "x" in text else int(text)


def parse() -> argparse.Namespace:
    lines = (f"  {name:15}{str(part.__doc__).splitlines()[0]}" for name, part in PARTS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description="\n".join([__doc__, "\nparts:", *lines]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("parts", nargs="+", choices=PARTS, metavar="PART", help="The parts to run, in order.")
    add("--data", type=absolute, nargs="+", default=[], help="Sets of photos, in any layout.")
    add("--tiny", action="store_true", help="Try the parts on generated images and a tiny model.")
    add("--in-process", action="store_true", help="Save starting a process for each command.")
    add("--only", nargs="+", help="Some of a part's contenders, inputs, sets or steps.")
    add("--out", type=absolute, default=".", help="Where accuracy and gpu-check write files.")
    add("--minutes", type=float, help="For each contender of accuracy [8], or gpu-check [9.5].")
    add("--images", type=int, help="For stock scripts, estimates, padding and gpu-check.")
    add("--repeats", type=int, help="Of each run beside stock scripts. [3]")
    add("--model-name", help="For screening, and the fine-tune of heat-maps.")
    add("--img-size", type=size, help="Likewise, for gpu-check, and for knees in kinds.")
    add("--freeze-epochs", type=int, help="For gpu-check, and beside stock scripts.")
    add("--epochs", type=int, help="Likewise.")
    add("--precision", default="auto", help="For kernels, and the parts from costs to select.")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="For gpu-check.")
    add("--against", metavar="COMMIT", help="What screening and whole-picture are set against.")
    add("--fastai", type=absolute, metavar="PYTHON", help="For accuracy, if this one lacks fastai.")
    add("--autogluon", type=absolute, metavar="PYTHON", help="Likewise, for autogluon.multimodal.")
    add("--extrapolate", action="store_true", help="Let accuracy time finetune by one epoch.")
    args = parser.parse_args()
    if args.tiny and args.data:
        parser.error("--tiny generates its images, so leave out --data.")
    if args.in_process and not args.tiny:
        parser.error("--in-process makes the times meaningless, so it needs --tiny.")
    return args


def main() -> int:
    args, failed = parse(), []
    print(f"{machine()}\n")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        bench = Bench(args, Path(folder))
        for name in dict.fromkeys(args.parts):
            print(f"## {name}\n", flush=True)
            try:
                for line in markdown(PARTS[name](bench)):
                    print(line, flush=True)
            except Exception:  # A part can take hours, so one failure does not cost the others.
                traceback.print_exc()
                failed.append(name)
    if failed:
        print(f"Failed: {', '.join(failed)}.", file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
