"""The 16 classes of Caltech-256 (Griffin, Holub and Perona) that the published study used."""

import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from transferlab.data.files import images_under
from transferlab.host.paths import digest
from transferlab.runtime.errors import InputError, TransferlabError, first_line
from transferlab.text.console import abbreviate

FOLDERS = (
    *("001.ak47", "012.binoculars", "016.boom-box", "027.calculator", "029.cannon"),
    *("045.computer-keyboard", "046.computer-monitor", "047.computer-mouse", "058.doorknob"),
    *("061.dumb-bell", "074.flashlight", "101.head-phones", "120.joy-stick", "153.palm-pilot"),
    *("238.video-projector", "239.washing-machine"),
)
CLASSES = tuple(folder.partition(".")[2] for folder in FOLDERS)
TRAIN, VAL = 1567, 205


def _wanted(name: str) -> bool:
    path = PurePosixPath(name)
    return path.parent.name in FOLDERS and path.suffix.lower() == ".jpg" and path.name[0] != "."


def _files(source: Path) -> Iterator[tuple[str, bytes]]:
    if source.is_dir():
        paths = (path for path in images_under(source) if _wanted(path.as_posix()))
        yield from ((path.as_posix(), path.read_bytes()) for path in paths)
    elif source.is_file() and tarfile.is_tarfile(source):
        with tarfile.open(source) as tar:
            for member in tar:
                if member.isfile() and _wanted(member.name) and (file := tar.extractfile(member)):
                    yield member.name, file.read()
    elif zipfile.is_zipfile(source):
        with zipfile.ZipFile(source) as archive:
            yield from ((name, archive.read(name)) for name in archive.namelist() if _wanted(name))
    else:
        raise InputError(f"{source} is not a folder, a tar archive or a zip archive.")


def _download(folder: Path) -> Path:
    from torchvision.datasets import Caltech256

    try:
        Caltech256(folder, download=True)
    except (OSError, RuntimeError) as error:
        raise TransferlabError(
            f"Could not download Caltech-256: {first_line(error)}\n"
            "Fetch 256_ObjectCategories.tar yourself, and give it as --source."
        ) from error
    return folder


def write(folder: Path, source: Path | None) -> None:
    """Write train and val class folders in the published proportion."""
    from sklearn.model_selection import train_test_split

    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        try:
            found = list(_files(source or _download(Path(scratch))))
        except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
            raise InputError(f"{source} is damaged or cut short: {error}.") from error
    # Only the last two parts of a name are used, so an archive cannot write elsewhere.
    images = {PurePosixPath(name.replace("\\", "_")).parts[-2:]: data for name, data in found}
    names = sorted(images, key=digest)
    classes = [name[0] for name in names]
    if missing := [name for name in FOLDERS if classes.count(name) < 2]:
        raise InputError(f"{source} is not Caltech-256: it lacks images of {abbreviate(missing)}.")
    held = max(len(FOLDERS), round(len(names) * VAL / (TRAIN + VAL)))
    parts = train_test_split(names, test_size=held, stratify=classes, random_state=42)
    for split, members in zip(("train", "val"), parts, strict=True):
        for numbered, file in members:
            path = folder / split / numbered.partition(".")[2] / file
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(images[numbered, file])
