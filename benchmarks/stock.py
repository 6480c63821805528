"""transferlab beside the stock scripts of scripts/baselines.py, as whole processes.

The first repeat of each contender has cold caches and no store. Later ones reuse both.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from statistics import mean, median
from typing import Any

from PIL import Image

from benchmarks import images
from benchmarks.bench import CUDA, Bench, Row
from benchmarks.home import Home, Measured

OURS = "transferlab"
FIRST_SEED = 42


@dataclass
class Contender:
    run: Callable[..., Measured]  # Takes a home and a seed.
    accuracy: Callable[[dict[str, Any]], float] = lambda printed: printed["accuracy"]
    runs: list[Measured] = field(default_factory=list)


def race(bench: Bench, part: str, contenders: dict[str, Contender]) -> Iterator[Row]:
    # One part is enough to try the warm runs with, and predict is the cheapest.
    for repeat in range(bench.option("repeats", 3, 2 if part == "predict" else 1)):
        for name, each in contenders.items():  # In turn, so that a busy spell hits all alike.
            each.runs.append(each.run(bench.home(f"{part}/{name}"), FIRST_SEED + repeat))
    our_cold, *our_warm = (run.seconds for run in contenders[OURS].runs)
    for name, each in contenders.items():
        cold, *warm = (run.seconds for run in each.runs)
        row = {"": name, "cold, s": f"{cold:.1f}", "cold over ours": f"{cold / our_cold:.2f}"}
        if warm:
            row["warm, s (range)"] = f"{median(warm):.1f} ({min(warm):.1f} to {max(warm):.1f})"
            row["warm over ours"] = f"{median(warm) / median(our_warm):.2f}"
        row["peak GB"] = f"{max(run.peak_gb for run in each.runs):.1f}"
        row["accuracy"] = ", ".join(f"{each.accuracy(run.printed):.1%}" for run in each.runs)
        yield row


def baseline(bench: Bench, job: str, **options: Any) -> Contender:
    options |= bench.size({}, {"workers": 0})
    return Contender(lambda home, seed: home.script("baselines.py", job, seed=seed, **options))


@cache
def sample(bench: Bench) -> Path:
    """Images to train on, in split and class folders."""
    splits, count = images.splits(bench.sets[0]), bench.option("images", None if CUDA else 96, None)
    images.link(splits["train"], count, bench.folder / "sample/train")
    images.link(splits["val"], count and count // 3, bench.folder / "sample/val")
    return bench.folder / "sample"


def finetune(bench: Bench) -> Iterator[Row]:
    """A fine-tune, beside a plain and a tuned stock script."""
    recipe = bench.network | {
        "freeze_epochs": bench.option("freeze_epochs", 5 if CUDA else 1, 1),
        "epochs": bench.option("epochs", 30 if CUDA else 1, 1),
    }
    options = recipe | {"recipe": "reference", "duplicates": "keep", "save_dir": "out"}

    def ours(home: Home, seed: int) -> Measured:
        run = partial(home.product, "finetune", data_root=sample(bench), seed=seed, **options)
        if CUDA and seed == FIRST_SEED + 1:
            # One run is too short to fill the compiler's cache unasked, as a study would.
            run(compile="always", freeze_epochs=0, epochs=1)
        return run()

    contenders = {OURS: Contender(ours)}
    for style in ("plain", "tuned", "compiled") if CUDA else ("plain", "tuned"):
        contenders[style] = baseline(bench, "train", style=style, data=sample(bench), **recipe)
    yield from race(bench, "finetune", contenders)

    # Ours are read from its last run, so take the others' from their last too.
    own = [epoch["epoch_seconds"] for epoch in bench.home(f"finetune/{OURS}").outcome()["history"]]
    for name, each in contenders.items():
        seconds = own if name == OURS else each.runs[-1].printed["epoch_seconds"]
        yield {
            "": name,
            "a frozen epoch, s": f"{seconds[0]:.1f}",
            "a full epoch, s": f"{seconds[-1]:.1f}",
            "a full epoch over ours": f"{seconds[-1] / own[-1]:.2f}",
        }


@cache
def trained(bench: Bench) -> Path:
    """A folder with one model, as transferlab saves it in `out`, and as timm loads it in `timm`."""
    home, short = bench.home("model"), {"epochs": 0, "freeze_epochs": 1, "lr": 1e-3}
    home.product("finetune", data_root=sample(bench), save_dir="out", **short, **bench.network)
    home.product("export", "out", format="timm", save_dir="timm")
    return home.folder


def race_to_predict(bench: Bench, photos: Path) -> Iterator[Row]:
    model = trained(bench)
    ours = Contender(
        lambda home, _: home.product("predict", model / "out", photos, device="cpu"),
        lambda printed: mean(
            Path(p["path"]).parent.name == p["label"] for p in printed["predictions"]
        ),
    )
    plain = baseline(bench, "predict", data=photos, model_name=f"local-dir:{model / 'timm'}")
    return race(bench, photos.name, {OURS: ours, "plain": plain})


def predict(bench: Bench) -> Iterator[Row]:
    """Predicting 1,000 photos, beside a plain stock script."""
    train = images.splits(bench.sets[0])["train"]
    yield from race_to_predict(bench, images.link(train, 1000, bench.folder / "predict"))


def predict_large(bench: Bench) -> Iterator[Row]:
    """The same for 96 photos enlarged to 12 megapixels."""
    folder = images.link(images.splits(bench.sets[0])["val"], 96, bench.folder / "predict-large")
    noise = images.grain(bench.size((4000, 3000), (400, 300)))
    for file in list(folder.glob("*/*")):
        image = Image.open(file).convert("RGB").resize(noise.size)
        file.unlink()  # The link, not the user's photo.
        images.save_grainy(image, noise, file.with_suffix(".jpg"))
    yield from race_to_predict(bench, folder)


def synthetic(bench: Bench) -> Iterator[Row]:
    """The synthetic study on 20 seeds, beside a plain script that tracks nothing."""
    seeds = bench.size(20, 1)
    ours = Contender(
        lambda home, _: home.product("synthetic", seeds=seeds, device="cpu"),
        lambda printed: mean(run["test_accuracy"] for run in printed["runs"]),
    )
    yield from race(
        bench, "synthetic", {OURS: ours, "plain": baseline(bench, "synthetic", seeds=seeds)}
    )
