"""How the audit, an epoch and memory grow with the number of images. Prints a Markdown table."""

import json
import tempfile
from pathlib import Path

import photos
from measure import PRODUCT, measure, table


def main() -> None:
    rows = []
    for count in (2_000, 6_000, 20_000):
        with tempfile.TemporaryDirectory() as scratch:
            home, data = Path(scratch, "home"), ["--data-root", Path(scratch, "images"), "--json"]
            photos.write(data[1], count, 100, (256, 192))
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
