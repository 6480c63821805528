import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# Before any import reads them. The hub's cache stays where it is, so weights download once.
_cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
os.environ.setdefault("HF_HOME", str(_cache / "huggingface"))
_scratch = tempfile.TemporaryDirectory(prefix="transferlab-tests-", ignore_cleanup_errors=True)
os.environ["XDG_CACHE_HOME"] = f"{_scratch.name}/cache"
os.environ["XDG_DATA_HOME"] = f"{_scratch.name}/data"
os.environ["WIN_PD_OVERRIDE_LOCAL_APPDATA"] = _scratch.name  # Windows has no XDG.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "3600"  # For plain timm too; see training/checkpoints.py.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("TRANSFERLAB_TEST_GPU", "")
for name in [name for name in os.environ if name.startswith("MLFLOW_")]:
    del os.environ[name]
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    from transferlab.tracking.store import Store

    folder = tmp_path_factory.mktemp("store")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert Store().client.get_experiment("0")
    return folder / "mlflow.db"


@pytest.fixture
def client(empty_store, tmp_path, monkeypatch):
    """Works in a new folder with a real, empty store, copied as that is quicker than made."""
    from mlflow import MlflowClient

    shutil.copyfile(empty_store, tmp_path / "mlflow.db")
    monkeypatch.chdir(tmp_path)
    return MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Three classes in train, val and test folders."""
    from support import write_classes

    root = tmp_path_factory.mktemp("photos")
    for seed, (split, count) in enumerate({"train": 11, "val": 6, "test": 5}.items()):
        write_classes(root / split, ["blue", "green", "red"], count, seed)
    return root


@pytest.fixture(scope="session")
def trained(photos, tmp_path_factory):
    """One real fine-tune of a pretrained Swin-T, on class names that are awkward to carry."""
    from support import AWKWARD, Trained

    import transferlab

    folder = tmp_path_factory.mktemp("trained")
    shutil.copytree(photos, folder / "photos")
    for split in (folder / "photos").iterdir():
        for old, new in zip(sorted(split.iterdir()), AWKWARD, strict=True):
            old.rename(split / new)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        result = transferlab.finetune(
            "photos", img_size=64, epochs=2, save_dir="out", register="shapes", precision="fp32"
        )
    return Trained(folder, result)


@pytest.fixture(scope="session")
def backbone_file(tmp_path_factory):
    """Random weights for test_resnet, for tests that need a backbone but no download."""
    import timm
    import torch
    from safetensors.torch import save_file

    file = tmp_path_factory.mktemp("backbone") / "start.safetensors"
    torch.manual_seed(0)
    save_file(timm.create_model("test_resnet").state_dict(), file)
    return file


@pytest.fixture(scope="module")
def browser():
    found = [*filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))]
    if not found:
        pytest.skip("no Chromium here")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found[0])


@pytest.fixture
def model(trained, monkeypatch):
    """`trained`, with its folder as the working one."""
    monkeypatch.chdir(trained.folder)
    return trained
