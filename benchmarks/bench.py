"""What every part is given, and the rows that it gives back."""

import argparse
import json
import platform
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

import timm
import torch
from safetensors.torch import save_file

from benchmarks import images
from benchmarks.home import ROOT, Home, HomeInProcess
from transferlab.runtime.devices import Hardware

T = TypeVar("T")
Row = dict[str, Any]  # Each cell under its heading.
CUDA = torch.cuda.is_available()


class Bench:
    """The options and a scratch folder. Under --tiny, also the images and the model."""

    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args, self.folder = args, folder

    def size(self, full: T, tiny: T) -> T:
        return tiny if self.args.tiny else full

    def option(self, name: str, full: T, tiny: T) -> T:
        """An option's value, where each part has its own defaults."""
        given = getattr(self.args, name)
        return self.size(full, tiny) if given is None else given

    def only(self, names: Collection[str]) -> list[str]:
        if unknown := set(self.args.only or ()) - set(names):
            sys.exit(f"--only takes {', '.join(names)} here, not {', '.join(unknown)}.")
        return self.args.only or list(names)

    def home(self, name: str) -> Home:
        folder = self.folder / "homes" / name
        if not self.args.in_process:
            return Home(folder)
        home = HomeInProcess(folder)
        if not (folder / "mlflow.db").exists():  # Copying a store is quicker than making one.
            shutil.copy(self._empty_store, folder)
        return home

    def versions(self, name: str) -> dict[str, Home]:
        """A home for this code, and one for that of the commit that --against names."""
        homes = {"this version": self.home(name)}
        if against := self.args.against:  # Other code needs a process of its own.
            old = homes[against] = Home(self.folder / "old-homes" / name)
            archive = old.folder / "code.tar"
            subprocess.run(["git", "archive", "-o", archive, against, "src"], cwd=ROOT, check=True)
            shutil.unpack_archive(archive, old.folder)
            old.environment["PYTHONPATH"] = str(old.folder / "src")
        return homes

    @cached_property
    def _empty_store(self) -> Path:
        home = Home(self.folder / "empty")
        with home.entered():
            home.client.get_experiment("0")
        return home.folder / "mlflow.db"

    @cached_property
    def sets(self) -> list[Path]:
        if self.args.tiny:
            root = self.folder / "generated"
            for seed, (split, count) in enumerate({"train": 36, "val": 12, "test": 12}.items()):
                images.generate(root / split, count, 3, (64, 48), seed)
            return [root]
        return self.args.data or sys.exit("This part needs --data, or --tiny.")

    @cached_property
    def network(self) -> dict[str, Any]:
        """The options that put a tiny network in the place of a part's own. Else none."""
        if not self.args.tiny:
            return {}
        # A timm folder stands in for pretrained weights, for the stock scripts too.
        folder = self.folder / "tiny-model"
        torch.manual_seed(0)
        weights = timm.create_model("test_vit", img_size=32).state_dict()
        described = {"input_size": (3, 32, 32), "num_classes": 1000, "classifier": "head"}
        config = {"architecture": "test_vit", "pretrained_cfg": described}
        folder.mkdir()
        save_file(weights, folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps(config))
        return {"model_name": f"local-dir:{folder}", "img_size": 32}


def machine() -> str:
    device = torch.cuda.get_device_name() if CUDA else f"{torch.get_num_threads()} CPU threads"
    versions = f"Python {platform.python_version()}, torch {torch.__version__}"
    return f"{versions}, {device}, {Hardware.choose().precision}"


def markdown(rows: Iterable[Row]) -> Iterator[str]:
    """Lines, as the rows come. A row with other headings starts another table."""
    for headings, table in groupby(rows, list):
        yield f"| {' | '.join(headings)} |\n{'| --- ' * len(headings)}|"
        yield from (f"| {' | '.join(map(str, row.values()))} |" for row in table)
        yield ""
