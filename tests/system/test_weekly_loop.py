"""Runs the commands of docs/decisions.md in their order, as each needs what the last one wrote."""

import csv
import json
import re
import shlex
import sys
from pathlib import Path

from click.testing import CliRunner
from support import ROOT, flags, run, write_classes

from transferlab.cli.main import cli

CLASSES = ["glass", "metal", "paper"]
LOOP, _, REST = (ROOT / "docs/decisions.md").read_text("utf-8").partition("\n## Costs\n")


def lines_in(text):
    return map(shlex.split, "".join(re.findall(r"```sh\n(.*?)```", text, re.S)).splitlines())


def result_of(*words):
    done = CliRunner().invoke(cli, [*words, "--json"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def fill_in(manifest, saved):
    """What the page would save. tests/commands/test_label_page.py uses the page itself."""
    rows = list(csv.DictReader(manifest.read_text().splitlines()))
    with saved.open("w", newline="") as stream:
        writer = csv.DictWriter(stream, rows[0])
        writer.writeheader()
        writer.writerows(row | {"label": Path(row["path"]).parent.name} for row in rows)


def run_the_loop(backbone_file, *data_options):
    """The last result of each command."""
    write_classes(Path("unlabelled"), CLASSES, 40, seed=8)
    write_classes(Path("today"), CLASSES, 1, seed=9)
    Path("today/paper/9-2-0.png").rename("today/paper396.jpg")
    small = flags(model_name="test_resnet", weights=backbone_file, img_size=32)
    *commands, script = lines_in(LOOP)
    results = {}
    for _, name, *words in commands:
        more = [*small, *data_options] if name in ("probe", "review", "select") else []
        results[name] = result_of(name, *words, *more)
        if saved := {"review": "reviewed.csv", "select": "labelled.csv"}.get(name):
            fill_in(Path(results[name]["manifest"]), Path(saved))
    assert (results["promote"]["version"], results["promote"]["holder_version"]) == (2, 1)
    assert "from sorter/" in results["compare"]["verdict"]
    assert results["promote"]["comparison"]["metric"] == "cost"
    assert json.loads(run(sys.executable, *script[1:]).stdout)["label"] == "paper"
    return results


def test_the_weekly_loop(client, backbone_file):
    for seed, (split, count) in enumerate({"train": 6, "val": 25, "test": 5}.items()):
        write_classes(Path("waste", split), CLASSES, count, seed)
    probe = run_the_loop(backbone_file)["probe"]
    assert (probe["version"], probe["scores"]["cv"]["images"]) == (2, 118)


def test_the_weekly_loop_on_300_images_in_groups_and_without_splits(client, backbone_file):
    write_classes(Path("waste"), CLASSES, 100)
    results = run_the_loop(backbone_file, "--group-pattern", r"(\d+)\.png")
    assert results["probe"]["scores"].keys() == {"cv"}
    assert (results["promote"]["split"], results["promote"]["images"]) == ("cv", 300)


def test_the_example_of_a_limit_on_escapes(client, backbone_file):
    write_classes(Path("waste"), CLASSES, 60)
    ((_, *words),) = lines_in(REST)
    small = flags(model_name="test_resnet", weights=backbone_file, img_size=32)
    (gate,) = result_of(*words, *small)["decisions"]["review"]["gates"]
    assert (gate["name"], gate["images"]) == ("glass", 60) and gate["escapes"] <= 3
