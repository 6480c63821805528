"""How the audit, an epoch and memory grow with the number of images. Prints a Markdown table."""

import json
import tempfile
from pathlib import Path

import numpy as np
from measure import PRODUCT, measure, table
from PIL import Image


def write(folder: Path, count: int) -> None:
    """Smooth 256x192 JPEGs, all different, in 100 classes."""
    rng = np.random.default_rng(0)
    for index in range(count):
        (folder / str(index % 100)).mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(rng.integers(0, 256, (6, 8, 3), dtype=np.uint8))
        image.resize((256, 192), Image.Resampling.BILINEAR).save(
            folder / f"{index % 100}/{index}.jpg"
        )


def main() -> None:
    rows = []
    for count in (2_000, 6_000, 20_000):
        with tempfile.TemporaryDirectory() as scratch:
            home, data = Path(scratch, "home"), ["--data-root", Path(scratch, "images"), "--json"]
            write(data[1], count)
            checks = [measure([*PRODUCT, "check", *data], home) for _ in range(2)]
            small = [
                "--model-name",
                "test_resnet",
                "--weights",
                "none",
                "--img-size",
                64,
                "--epochs",
                1,
            ]
            training = measure([*PRODUCT, "finetune", *data, *small, "--save-dir", "out"], home)
            epoch = json.loads((home / "out/outcome.json").read_text())["seconds"]
            times = (*(each.seconds for each in checks), epoch)
            peaks = (checks[0].peak_gb, training.peak_gb)
            rows.append([f"{count:,}", *(f"{t:.1f}" for t in times), *(f"{p:.2f}" for p in peaks)])
    header = [
        "images",
        "`check` cold, s",
        "`check` warm, s",
        "an epoch, s",
        "`check`, GB",
        "`finetune`, GB",
    ]
    table(header, rows)


if __name__ == "__main__":
    main()
