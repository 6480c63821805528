"""The cache may be damaged, cleared or small, and results stay the same."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import optuna
import pytest
from support import picture, run

import transferlab
from transferlab import InputError
from transferlab.data import audit, cache, cache_leases, cached_rows, cached_splits
from transferlab.data.options import DataOptions
from transferlab.data.reading import frames
from transferlab.host.paths import data_dir
from transferlab.runtime.model_config import ModelConfig
from transferlab.runtime.tasks import Classification
from transferlab.runtime.view import View
from transferlab.text import console

TASK = Classification(("blue", "green", "red"))
CONFIG = ModelConfig("test_resnet", TASK, View(32, 32), (0.5,) * 3, (0.5,) * 3)
SWEEP = {"epochs": 1, "trials": 3, "finalists": 0, "study": "s"}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    for name in ("XDG_CACHE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "cache"))


def entry(key, size=1000):
    return cache.ensure(key, lambda folder: (folder / "x").write_bytes(bytes(size)))


def zeroed(file):
    """As a failing disk would leave it: of the same size, and as old."""
    content, before = file.read_bytes(), file.stat()
    file.write_bytes(content[:5000] + bytes(4000) + content[9000:])
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("pixels.npy", zeroed),
        ("pixels.npy", lambda file: os.truncate(file, 7000)),
        ("pixels.npy", os.unlink),
        ("rows.json", lambda file: file.write_text("")),
        ("rows.json", lambda file: file.write_text("[1]")),
        (".checksums.json", lambda file: file.write_bytes(b"\xff")),
    ],
)
def test_a_damaged_entry_is_made_again_and_spoils_no_other(photos, name, damage):
    items = audit.load(DataOptions(data_root=photos)).splits["val"]
    split = cached_splits.cache_images(items, CONFIG)
    expected = np.array(split.array)
    damage(cache.path(split.key) / name)
    np.testing.assert_array_equal(cached_splits.cache_images(items[:9], CONFIG).array, expected[:9])
    np.testing.assert_array_equal(cached_splits.cache_images(items, CONFIG).array, expected)
    assert cache.is_sound(split.key)


def test_the_least_recent_entries_go_but_not_those_in_use(monkeypatch):
    monkeypatch.setenv(cache.LIMIT_VARIABLE, "0.0000025")
    for age, key in enumerate(("aa", "bb", "aa", "cc")):
        os.utime(entry(key), (age, age))
    assert sorted(cache.keys()) == ["aa", "cc"]
    with cache_leases.holding():
        for key in ("aa", "dd", "ee"):
            entry(key)
        assert sorted(cache.keys()) == ["aa", "dd", "ee"]
    transferlab.cache(clear=True)
    assert os.listdir(cache.path("")) == []


@contextmanager
def another_command_filling(key):
    """It goes on when it is sent a line."""
    script = f"""
from transferlab.data import cache
from transferlab.data import cache_leases
def fill(folder):
    (folder / "first").touch()
    print(flush=True)
    input()
    (folder / "second").touch()
with cache_leases.holding():
    cache.ensure({key!r}, fill)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as other:
        other.stdout.readline()
        yield other


def test_a_clear_spares_an_entry_that_is_being_made_until_its_command_dies():
    with another_command_filling("made") as other:
        cache.clear()
        other.communicate(b"\n")
    assert {"first", "second"} < set(os.listdir(cache.path("made")))
    with another_command_filling("killed") as other:
        other.kill()
    cache.clear()
    assert os.listdir(cache.path("")) == []


@contextmanager
def after_each_trial(action):
    say = console.say
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(console, "say", lambda text: action() if ": complete" in text else say(text))
        yield


def test_another_commands_clear_and_limit_leave_a_sweep_its_entries(client, photos, monkeypatch):
    script = (
        "from transferlab.data import cache; cache.clear(); "
        "cache.ensure('other', lambda folder: (folder / 'x').write_text('x'))"
    )

    def interfere():
        before = set(cache.keys("images"))
        run(sys.executable, "-c", script, env=os.environ | {cache.LIMIT_VARIABLE: "0"})
        kept.append(before == set(cache.keys("images")) and not cache.path("unused").exists())

    kept = []
    entry("unused")
    with after_each_trial(interfere):
        result = transferlab.sweep("synthetic", data_root=photos, **SWEEP)
    assert [trial.state for trial in result.trials] == ["COMPLETE"] * 3
    assert kept == [True] * 3


def test_a_lost_cache_and_a_changed_file_spend_no_trial(client, photos, tmp_path):
    root = shutil.copytree(photos, tmp_path / "photos")
    image, other = sorted((root / "train/red").iterdir())[:2]

    def spoil():
        shutil.rmtree(cache.path(""), ignore_errors=True)
        shutil.copyfile(other, image)

    with after_each_trial(spoil), pytest.raises(InputError, match="changed while"):
        transferlab.sweep("synthetic", data_root=root, **SWEEP)
    shutil.copyfile(photos / image.relative_to(root), image)
    transferlab.sweep("synthetic", data_root=root, **SWEEP)
    trials = optuna.load_study(study_name="s", storage="sqlite:///optuna.db").trials
    assert [trial.state.name for trial in trials].count("COMPLETE") == 3


@pytest.mark.skipif(sys.platform != "linux", reason="needs a sparse file and RLIMIT_DATA")
def test_training_on_200_000_images_at_size_224_starts_under_a_memory_cap():
    folder, count = cache.path("large"), 200_000
    folder.mkdir(parents=True)
    np.lib.format.open_memmap(folder / "pixels.npy", "w+", np.uint8, (count, 3, 299, 299))
    (folder / "rows.json").write_text(json.dumps({"values": [1.0] * count}))
    script = """
import pathlib, resource
resource.setrlimit(resource.RLIMIT_DATA, (3 * 10**9, 3 * 10**9))
import numpy as np
from transferlab.config import ResolvedSettings
from transferlab.data.cached_splits import CachedSplit, ImageTensor
from transferlab.data.dataset import Item
from transferlab.runtime.tasks import Classification
from transferlab.training import job, weights
from transferlab.training.finetune import loop
settings = ResolvedSettings(model_name="test_resnet", weights="none", img_size=224, epochs=1)
rows, task = np.arange(200_000), Classification(("a", "b"))
items = [Item(pathlib.Path(), str(row), task.classes[row % 2], str(row)) for row in rows]
split = CachedSplit("large", rows, items, task)
take, taken = ImageTensor.take, []
def take_a_few(images, rows):
    if len(taken) >= 64:  # The whole epoch would take an hour.
        print(min(taken) < 20_000, max(taken) > 180_000)
        raise SystemExit
    taken.extend(rows.tolist())
    return take(images, rows)
ImageTensor.take = take_a_few
loop.Trainer(job.Job(settings, weights.make_config(settings, task), None, split, split)).advance()
"""
    try:
        assert (folder / "pixels.npy").stat().st_size > 53e9
        done = run(sys.executable, "-c", script)
    finally:
        shutil.rmtree(folder)
    assert (done.stdout, done.stderr) == ("True True\n", "")


def test_images_from_memory_are_shared_shown_limited_and_cleared(monkeypatch):
    images, labels = [picture([9, row], row % 2) for row in range(24)], [True, False] * 12
    whole = transferlab.check(images, labels)
    transferlab.check(images[4:], labels[4:])
    both = [*map(cache.path, cache.keys("memory"))]
    assert len(both) == 2 and cache.size(*both) < 1.05 * max(map(cache.size, both))
    assert "given from memory" in transferlab.cache().summary
    assert not list(data_dir().rglob("*.png"))
    table = frames.save(frames.labelled(images, labels)["data_root"])
    assert frames.label_type(table, Classification(("False", "True"))) == "bool"

    monkeypatch.setenv(cache.LIMIT_VARIABLE, "0")
    transferlab.check(images[8:], labels[8:])
    assert len(cache.keys("memory")) == 1
    assert "given from memory" not in transferlab.cache(clear=True).summary
    with pytest.raises(InputError, match="no longer in the cache"):
        transferlab.check(table)
    transferlab.check(images, labels)
    assert transferlab.check(table).counts == whole.counts


def test_only_the_entries_that_hold_wanted_images_are_read(photos, monkeypatch):
    items, read, index = (
        audit.load(DataOptions(data_root=photos)).splits["train"],
        [],
        cached_rows._index,
    )
    keys = [cached_splits.cache_images(items[n : n + 2], CONFIG).key for n in range(0, 20, 2)]
    monkeypatch.setattr(cached_rows, "_index", lambda key: read.append(key) or index(key))
    assert cached_splits.count_missing(items[18:23], CONFIG.view) == 3
    assert read == keys[-1:]
