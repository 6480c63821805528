"""Choosing images to label from a pool of any size, which is read a piece at a time."""

from dataclasses import dataclass, field, replace

import numpy as np

from transferlab import console
from transferlab.data import fingerprints, scan
from transferlab.data.dataset import Item
from transferlab.data.files import as_text
from transferlab.data.options import DataOptions
from transferlab.paths import digest, user_path
from transferlab.reports import pages
from transferlab.runtime.errors import InputError
from transferlab.studies.labelling import acquisition, common
from transferlab.studies.labelling.interface import Selected, SelectOptions, SelectResult

_PIECE = 512
# The final choice compares every pair, so it is made from a sample of this many images.
_SHORTLIST = 2048


@dataclass(frozen=True)
class _Candidate:
    item: Item  # With the suggested class as its label.
    confidence: float
    uncertainty: float
    features: np.ndarray
    lot: float  # The highest are kept, which draws in proportion to uncertainty.


@dataclass
class _Shortlist:
    """A weighted sample of the pool's images that are readable and not labelled already."""

    opinion: common.Opinion
    size: int
    seed: int
    candidates: list[_Candidate] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    already_labelled: int = 0

    def add(self, files: list[str]) -> None:
        if not (items := self._new(files)):
            return
        scores = self.opinion.features.score(items)
        rows = self.opinion.features.split(items).pixels
        doubts = acquisition.uncertainty(scores.probabilities, len(self.opinion.items))
        for place, doubt in enumerate(doubts):
            item = replace(items[place], label=scores.classes[scores.predicted[place]])
            # From the file's content, so that the order of the pool does not matter.
            lot = np.log((int(digest(self.seed, item.hash), 16) + 1) / 16**32) / doubt
            features = np.array(rows[place])
            self.candidates.append(_Candidate(item, scores.confidence[place], doubt, features, lot))
        distinct = {each.item.hash: each for each in reversed(self.candidates)}
        self.candidates = sorted(distinct.values(), key=lambda each: -each.lot)[: self.size]

    def _new(self, files: list[str]) -> list[Item]:
        dataset, paths = self.opinion.dataset, [user_path(file) for file in files]
        scanned = scan.scan(paths)
        for place, why in sorted(scanned.errors.items()):
            console.say(f"Cannot read {files[place]}: {why}.")
            self.unreadable.append(as_text(files[place]))
        if not scanned.places:
            return []
        known = [item.fingerprint for items in dataset.splits.values() for item in items]
        met = fingerprints.nearest(fingerprints.of(scanned.thumbnails, scanned.rows), known) >= 0
        self.already_labelled += int(met.sum())
        return [
            Item(paths[place], as_text(files[place]), dataset.classes[0], content, "train")
            for place, content, labelled in zip(scanned.places, scanned.hashes, met, strict=True)
            if not labelled
        ]

    def distinct(self) -> list[_Candidate]:
        """One of each set of duplicates."""
        items = [each.item for each in self.candidates]
        paths = [item.path for item in items]
        scanned = scan.scan(paths)
        if scanned.errors:
            raise InputError("The pool changed while it was in use. Run the command again.")
        found = scan.duplicates_among(scanned, paths, [item.label for item in items])
        return [self.candidates[p] for p in np.sort(np.unique(found.sets, return_index=True)[1])]


def select(files: list[str], data: DataOptions, options: SelectOptions) -> SelectResult:
    page, manifest = common.new_files(options.save_dir, "to-label", data)
    opinion = common.fit(data, options)
    shortlist = _Shortlist(opinion, max(_SHORTLIST, 2 * options.count), options.seed)
    starts = range(0, len(files), _PIECE)
    for start in console.track(starts, "Pieces of the pool", len(starts)):
        shortlist.add(files[start : start + _PIECE])
    if not shortlist.candidates:
        raise InputError(
            f"The pool has nothing to choose from: {shortlist.already_labelled:,} of its images "
            f"are labelled already, and {len(shortlist.unreadable):,} cannot be read."
        )
    candidates = shortlist.distinct()
    labelled = opinion.features.split(opinion.items)
    places = acquisition.choose(
        np.stack([each.features for each in candidates]),
        np.array([each.uncertainty for each in candidates]),
        labelled.pixels[labelled.rows[:: len(labelled) // _SHORTLIST + 1]],
        options.count,
    )
    chosen = [candidates[place] for place in places]
    result = SelectResult(
        selected=[
            Selected(path=each.item.name, suggested=each.item.label, confidence=each.confidence)
            for each in chosen
        ],
        pool=len(files),
        already_labelled=shortlist.already_labelled,
        unreadable=shortlist.unreadable,
        page=str(page),
        manifest=str(manifest),
    )
    # The label is left empty, so that no guess becomes a label without a person's look.
    rows = ((replace(each.item, label=""), [each.item.label]) for each in chosen)
    common.write_manifest(manifest, opinion.dataset, rows, ["suggested"])
    pages.write(page, "select", result=result, chosen=chosen, classes=opinion.dataset.classes)
    return result
