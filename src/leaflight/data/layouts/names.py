"""What the names of folders, files and columns conventionally mean."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

Split = Literal["train", "val", "test"]

_SPLITS: dict[Split, str] = {
    "train": "train training trainset",
    "val": "val valid validation validate dev valset",
    "test": "test testing testset",
}
_SPLIT_OF_WORD = {word: split for split, spellings in _SPLITS.items() for word in spellings.split()}
_FILLERS = re.compile(
    r"images?|imgs?|photos?|pictures|files|set|data|dataset|split|labels?|public|private"
    r"|jpe?g|png|tiff?|csv|tsv|gz|xlsx?|parquet|zip"
)
_FILE_FILLERS = re.compile(rf"{_FILLERS.pattern}|lists?|ids|names|annotations?|meta|metadata|txt|jsonl?|np[yz]")
_JOINED_SPLIT = re.compile(r"(train|val|test)(val|list|images|labels|ids|files|data|split)+")
_HELD_OUT_WORDS = {"holdout", "heldout", "eval", "evaluation"}
_ID_WORDS = re.compile(r"id|ids|image|images|img|file|filename|fname|path|filepath|imageid|photo|picture")
_LABEL_WORDS = re.compile(r"labels?|class|classes|classname|targets?|category|categories|tags?|truth")


def composed(name: str) -> str:
    """One spelling for accents, which macOS stores as separate characters."""
    return unicodedata.normalize("NFC", name)


def words(name: str) -> list[str]:
    """The lower-case words of `train_images`, `ImageId` or `test1`, without digits."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def splits_of(names: Iterable[str]) -> dict[str, Split]:
    """Those of the names that stand for a part of a data set.

    `seg_train` does so beside `seg_test`, but `bullet_train` beside `test_tube` is a class.
    """
    by_rest: dict[tuple[str, ...], dict[str, Split]] = defaultdict(dict)
    for name in names:
        telling = [word for word in words(name) if not _FILLERS.fullmatch(word)]
        splits = {_SPLIT_OF_WORD[word] for word in telling if word in _SPLIT_OF_WORD}
        if len(splits) == 1:
            by_rest[tuple(word for word in telling if word not in _SPLIT_OF_WORD)][name] = splits.pop()
    return {
        name: split
        for rest, family in by_rest.items()
        if not rest or len(set(family.values())) > 1
        for name, split in family.items()
    }


class FileRole(NamedTuple):
    """What the name of a file that lists images says of them.

    Attributes:
        split: The part that they belong to.
        family: The rest of the name, which `train_fold2` shares with `val_fold2`.
        includes_val: Whether it lists training and validation images together.
    """

    split: Split | None
    family: tuple[str, ...]
    includes_val: bool = False


def role_of(name: str) -> FileRole:
    """Unlike a folder, a list of images is not a class, so any word for a part counts."""
    tokens = []
    for token in re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()):
        joined = _JOINED_SPLIT.fullmatch(token)
        tokens += [joined[1], "val" if "val" in token[3:] else "set"] if joined else [token]
    tokens = ["test" if token in _HELD_OUT_WORDS else token for token in tokens]
    named = {_SPLIT_OF_WORD[token] for token in tokens if token in _SPLIT_OF_WORD}
    family = tuple(token for token in tokens if token not in _SPLIT_OF_WORD and not _FILE_FILLERS.fullmatch(token))
    if not named and family in (("solution",), ("solutions",), ("answers",)):
        return FileRole("test", ())
    if not named or named >= {"train", "test"}:
        return FileRole(None, family)
    split: Split = "train" if "train" in named else "test" if "test" in named else "val"
    return FileRole(split, family, named == {"train", "val"})


def is_geometry_name(name: str) -> bool:
    """Whether a table is named as one of boxes or points, whose numbers are not classes."""
    return any(re.fullmatch(r"b?box(es)?|landmarks?|keypoints?|sizes", word) for word in words(name))


def is_id_name(name: str) -> bool:
    """Whether a column is named as one that identifies images."""
    found = words(name)
    return bool(found) and all(_ID_WORDS.fullmatch(word) or word == "name" for word in found)


def is_label_name(name: str) -> bool:
    """Whether a column or a table is named as one that holds labels."""
    return any(_LABEL_WORDS.fullmatch(word) for word in words(name))


def is_sample_submission(name: str) -> bool:
    """Whether a table is named as a competition's example of a submission."""
    return bool(re.search(r"(sample|example).?submission|submission.?(sample|example|format)", name, re.IGNORECASE))
