import tarfile

import numpy as np
import pytest
from support import caltech_archive

import transferlab
from transferlab.data import caltech, lines


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("source-train", (0.167229, 0.191724, 0.098509)),
        ("source-val", (0.164547, 0.189114, 0.472417)),
        ("target-train", (0.303513, 0.221160, 0.528070)),
        ("target-val", (0.304003, 0.221080, 0.068115)),
        ("target-test", (0.302719, 0.221350, 0.649263)),
    ],
)
def test_the_published_checksums(name, expected):
    pixels, _ = lines.generate(name)
    assert (pixels.mean(), pixels.std(), pixels[-1, 0, 12, 12]) == pytest.approx(expected, abs=1e-5)


def test_only_training_sets_change_with_the_replicate():
    for name in lines.SETS:
        same = np.array_equal(lines.generate(name, 0)[0], lines.generate(name, 1)[0])
        assert same != name.endswith("train")


def test_dataset_lines(tmp_path):
    transferlab.dataset("lines", tmp_path)
    assert transferlab.check(tmp_path).counts == {"train": 256, "val": 160, "test": 320}
    with pytest.raises(transferlab.InputError, match="not empty"):
        transferlab.dataset("lines", tmp_path)


def test_caltech16_from_an_archive_and_from_a_folder(tmp_path):
    source = caltech_archive(tmp_path / "256.tar", [*caltech.FOLDERS, "257.clutter"])
    with tarfile.open(source) as tar:
        tar.extractall(tmp_path / "unpacked", filter="data")
    transferlab.dataset("caltech16", tmp_path / "a", source=source)
    transferlab.dataset("caltech16", tmp_path / "b", source=tmp_path / "unpacked")
    a, b = transferlab.check(tmp_path / "a"), transferlab.check(tmp_path / "b")
    assert a.classes == sorted(caltech.CLASSES)
    assert a.counts == {"train": 127, "val": 17}
    assert a.digest == b.digest


def test_caltech16_names_a_missing_class(tmp_path):
    source = caltech_archive(tmp_path / "256.tar", caltech.FOLDERS[1:])
    with pytest.raises(transferlab.InputError, match=r"001\.ak47"):
        transferlab.dataset("caltech16", tmp_path / "out", source=source)
