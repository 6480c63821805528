"""What --dry-run says beside what the command then takes. Prints a Markdown table."""

import argparse
import tempfile
from pathlib import Path

from measure import PRODUCT, measure, table

from run import link
from transferlab.data import audit
from transferlab.data.options import DataOptions

COMMANDS = {
    "finetune": ["finetune", "--epochs", 3],
    "transfer": ["transfer", "--budgets", 4, "--seeds", 1, "--epochs", 2, "--min-steps", 8],
    "sweep": ["sweep", "quick", "--trials", 3, "--epochs", 1],
}
MODELS = ("swin_tiny_patch4_window7_224", "resnet18")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="Photos in any layout.")
    parser.add_argument("--images", type=int, default=180)
    parser.add_argument("--sizes", type=int, nargs="+", default=[56, 112])
    args, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        items = audit.load(DataOptions(data_root=args.data)).splits["train"]
        data = link(items, args.images, Path(folder, "images"))
        for model in MODELS:
            for size in args.sizes:
                rows.append([f"{model.partition('_')[0]} at {size}"])
                for command in COMMANDS.values():
                    words = [*PRODUCT, *command, "--data-root", data, "--json"]
                    words += ["--model-name", model, "--img-size", size]
                    said = measure([*words, "--dry-run", "true"], Path(folder, "home"))
                    said, took = (
                        said.printed["estimated_seconds"],
                        measure(words, Path(folder, "home")).seconds,
                    )
                    rows[-1].append(f"{said:.0f} / {took:.0f} ({said / took - 1:+.0%})")
    table(["said / took, s", *COMMANDS], rows)


if __name__ == "__main__":
    main()
