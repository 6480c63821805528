"""From the paths written in a list or manifest to files on disk."""

import os
import unicodedata
from pathlib import Path

from transferlab.console import abbreviate
from transferlab.data.files import SPLIT_NAMES, SUFFIXES, visible
from transferlab.runtime.errors import InputError

_PROBES = 200


def _find(base: Path, written: str) -> Path | None:
    # macOS and spreadsheets spell accents differently, and id columns omit the extension.
    spellings = dict.fromkeys(
        (written, *(unicodedata.normalize(f, written) for f in ("NFC", "NFD")))
    )
    endings = ("",) if written.lower().endswith(SUFFIXES) else ("", *SUFFIXES)
    candidates = (os.path.join(base, name + ending) for ending in endings for name in spellings)
    return next((Path(os.path.abspath(c)) for c in candidates if os.path.isfile(c)), None)


def locate(source: Path, written: list[str], split: str | None) -> list[Path]:
    """Paths are relative to the list's folder, or to the one beside it where most are found."""
    written = [path.replace("\\", "/") for path in written]
    probes = written[:: len(written) // _PROBES + 1]
    folder = source.parent
    bases = [folder, *(child for child in visible(folder) if child.is_dir()), folder.parent]
    hits = {base: sum(_find(base, path) is not None for path in probes) for base in bases}
    best = [base for base in bases if hits[base] == max(hits.values())]
    if best[0] != folder and len(best) > 1:
        own = [base for base in best if split and SPLIT_NAMES.get(base.name.lower()) == split]
        if len(own) != 1:
            raise InputError(
                f"The paths in {source} fit several folders "
                f"({abbreviate([b.name for b in best])}). Start each path with its folder."
            )
        best = own
    return [_find(best[0], path) or best[0] / path for path in written]
