"""What the names of files, folders and columns say."""

import re
from functools import lru_cache

UNLABELLED = "unlabelled"
HELD_OUT = {"val", "test"}
_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "eval", "evaluation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "holdout", "heldout"), "test"),
    **dict.fromkeys(
        ("pred", "predict", "prediction", "inference", "unlabeled", "unlabelled"), UNLABELLED
    ),
}
_PLAIN = (
    "set|data|dataset|split|images?|imgs?|photos|pictures|files?|list|labels?|ids|idx"
    "|public|private"
)
_JOINED = re.compile(rf"\b({'|'.join(_SPLIT_WORDS)})({_PLAIN})\b")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")


def words(name: str) -> list[str]:
    """In lower case, without digits: 'ISIC_2019_TrainSet' gives isic, train and set."""
    return _JOINED.sub(r"\1 \2", " ".join(_WORD.findall(name)).lower()).split()


@lru_cache(maxsize=4096)
def split_in(name: str) -> str | None:
    """The one split that a name mentions, as seg_train does. It may be UNLABELLED."""
    found = words(name)
    named = {_SPLIT_WORDS[word] for word in found if word in _SPLIT_WORDS}
    if {"eval", "partition"} <= set(found):  # The partition for evaluating, into all the splits.
        return None
    if len(named) == 2 and UNLABELLED in named:
        return UNLABELLED
    if named == {"train", "val"}:
        return "train"
    return named.pop() if len(named) == 1 else None


@lru_cache(maxsize=4096)
def split_named(name: str) -> str | None:
    """The split of a name that says nothing else, like training_set and unlike bullet_train."""
    plain = all(word in _SPLIT_WORDS or re.fullmatch(_PLAIN, word) for word in words(name))
    return split_in(name) if plain else None


def splits_above(path: str) -> set[str]:
    """The splits that the folders of a path mention."""
    return {split for folder in path.split("/")[:-1] if (split := split_in(folder))}


def first_split(folders: list[str]) -> str | None:
    return next(filter(None, map(split_named, folders)), None)


def says_splits(name: str) -> bool:
    """Whether a file's name promises to say how the images are split."""
    return bool(re.search("split|partition|setid", stem(name), re.IGNORECASE))


def is_plain(name: str) -> bool:
    """Whether a folder's name only says that it holds images, as no class's would."""
    found = words(name)
    kinds = "images?|imgs?|jpe?g|jpegimages|png|data|dataset|files|annotations?|labels|thumbnails"
    return bool(found) and all(re.fullmatch(kinds, word) for word in found)


def key(header: str) -> str:
    """A column's name in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", header.casefold())


def stem(name: str) -> str:
    """The last part of a path, without its extension."""
    last = name.rpartition("/")[2]
    return last.rpartition(".")[0] or last


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def whole_number(text: str) -> int | None:
    """The whole number that a cell spells, as 3, 3.0 or 3e0."""
    try:
        return int(float(text)) if float(text).is_integer() else None
    except ValueError:
        return None
