"""What the names of folders, files and columns conventionally mean."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

Split = Literal["train", "val", "test"]

_SPLITS: dict[Split, str] = {
    "train": "train training trainset trn entrenamiento treino treinamento entraînement entrainement apprentissage "
    "addestramento trainingsdaten treningowy eğitim egitim latih обучение обучающая тренировка "
    "训练 訓練 学習 학습 훈련",
    "val": "val valid validation validate dev valset validación validacion validação validacao validazione validierung "
    "validierungsdaten validatie walidacyjny doğrulama dogrulama validasi валидация валидационная 验证 驗證 検証 검증",
    "test": "test testing testset tst prueba pruebas teste testdaten testowy uji тест тестовая 测试 測試 テスト 테스트",
}
# Chinese, Japanese and Korean join the word for a set or for data to that of the part.
_SPLIT_OF_WORD = {
    word + ending: split
    for split, spellings in _SPLITS.items()
    for word in spellings.split()
    for ending in ("", "集", "数据", "用", "データ", "用データ", "데이터")
}
_FILLERS = re.compile(
    r"images?|imgs?|photos?|pictures|files|set|data|dataset|split|labels?|public|private"
    r"|conjunto|datos|dados|données|de|выборка"
    r"|jpe?g|png|tiff?|csv|tsv|gz|xlsx?|parquet|zip"
)
_FILE_FILLERS = re.compile(rf"{_FILLERS.pattern}|lists?|ids|names|annotations?|meta|metadata|txt|jsonl?|np[yz]")
_JOINED_SPLIT = re.compile(r"(train|val|test)(val|list|images|labels|ids|files|data|split)+")
_HELD_OUT_WORDS = {"holdout", "heldout", "eval", "evaluation", "evaluación", "evaluacion", "évaluation", "評価"}
_ID_WORDS = re.compile(r"id|ids|image|images|img|file|filename|fname|path|filepath|imageid|photo|picture")
_LABEL_WORDS = re.compile(r"labels?|class|classes|classname|targets?|category|categories|tags?|truth")
_OUTPUT_WORDS = re.compile(r"preds?|predictions?|predicted|misclassified|misclassifications?|oof|logits|probs")
_RESULT_WORDS = re.compile(r"results?|outputs?|errors|mistakes|wrong|metrics|history|log|submission|inference")
_SPLIT_FILE_WORDS = re.compile(
    r"\d+|v|(fold|subset|part|partition|split|path|file ?name|patient|subject|video|clip|case|sample|solution)s?"
    r"|studies|id|final|official|standard|full|all|new|gt|ground|truth|index|indices"
)


def composed(name: str) -> str:
    """One spelling for accents, which macOS stores as separate characters."""
    return unicodedata.normalize("NFC", name)


def words(name: str) -> list[str]:
    """The lower-case words of `train_images`, `ImageId` or `test1`, without digits."""
    return re.findall(r"[^\W\d_]+", _spaced(name))


def _spaced(name: str) -> str:
    return re.sub(r"(hold|held)[ _-]out", r"\1out", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", composed(name)).casefold())


def splits_of(names: Iterable[str]) -> dict[str, Split]:
    """Those of the names that stand for a part of a data set.

    `seg_train` does so beside `seg_test`, but `bullet_train` beside `test_tube` is a class. So is `eval`, except
    beside a training part. It is then the test set, or for validation if there is only a test set besides.
    """
    held_out = []
    by_rest: dict[tuple[str, ...], dict[str, Split]] = defaultdict(dict)
    for name in names:
        telling = [word for word in words(name) if not _FILLERS.fullmatch(word)]
        splits = {_SPLIT_OF_WORD[word] for word in telling if word in _SPLIT_OF_WORD}
        if len(splits) == 1:
            by_rest[tuple(word for word in telling if word not in _SPLIT_OF_WORD)][name] = splits.pop()
        elif not splits and _HELD_OUT_WORDS.intersection(telling):
            held_out.append((name, telling))
    for name, telling in sorted(held_out):
        family = by_rest[tuple(word for word in telling if word not in _HELD_OUT_WORDS)]
        if "train" in (others := set(family.values())):
            family[name] = "val" if others == {"train", "test"} and "eval" in name.casefold() else "test"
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
    for token in re.findall(r"[^\W\d_]+|\d+", _spaced(name)):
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


def says_only_the_part(role: FileRole) -> bool:
    """As `test_fold2` and `val_patients` do, but not `to_test` or `blurry_val`."""
    return all(map(_SPLIT_FILE_WORDS.fullmatch, role.family))


def is_held_out_name(name: str) -> bool:
    """Whether a folder has a name such as `eval`, which stands for a part only beside one for training."""
    return not _HELD_OUT_WORDS.isdisjoint(words(name))


def names_outputs(name: str) -> bool:
    """Whether a file is named as a model's predictions."""
    return any(map(_OUTPUT_WORDS.fullmatch, words(name)))


def names_results(name: str) -> bool:
    """Whether a file is named as the record of some work, which may be a model's."""
    return any(map(_RESULT_WORDS.fullmatch, words(name)))


def names_a_split_file(name: str) -> bool:
    """Whether a file, or the folder that it lies in, is named for a part or a split."""
    found = {word for part in name.split("/")[-2:] for word in words(part)}
    is_named = bool(found & {"split", "splits", "partition", "partitions"}) or {"train", "test"} <= found
    return is_named or role_of(name.rpartition("/")[2]).split is not None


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
