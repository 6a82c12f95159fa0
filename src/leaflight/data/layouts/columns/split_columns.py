"""The column of a table that says which rows are for training, validation and test."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from leaflight.data.layouts.columns.indicators import flags, is_indicator, numbers
from leaflight.data.layouts.files import file_name, without_suffix
from leaflight.data.layouts.names import Split, is_label_name, role_of, splits_of, words
from leaflight.data.layouts.table import rows_named
from leaflight.errors import LeaflightError, quoted

_SURELY_SPLIT = (
    r"splits?|partition|partici[oó]n|parti[cç][aã]o|partizione|aufteilung"
    r"|разбиение|(数据集?)?划分|分割|분할"
)
_SPLIT_COLUMN = re.compile(
    rf"((data|dataset|eval|official) )?((?P<sure>{_SURELY_SPLIT})|set|subset|(sub)?conjunto|выборка|usage)( id| name)?"
)
# Elsewhere, these may well be classes.
_SHORT_WORDS: dict[str, Split] = {"tr": "train", "va": "val", "vl": "val", "tune": "val", "tuning": "val"}
_SHORT_WORDS |= {"te": "test", "ts": "test"}
_FLAG_WORDS = {"is", "in", "for", "flag"}
_PARTS: tuple[Split, ...] = ("train", "val", "test")


def split_column(cells: pd.DataFrame, name: str, taken: Sequence[str]) -> tuple[list[str], list[Split]] | None:
    """The columns that assign rows to training, validation and test, and each row's part."""
    columns = list(cells.columns.difference(list(taken), sort=False))
    for column in columns:
        if not is_label_name(column) and (splits := _from_words(cells[column], name)):
            return [column], splits
    if flagged := _from_flags(cells[columns]):
        return flagged
    for column in filter(names_a_split, columns):
        if splits := _from_numbers(cells[column], name):
            return [column], splits
    return _from_file_name(cells, name) if len(columns) == cells.shape[1] == 1 else None


def _from_file_name(cells: pd.DataFrame, name: str) -> tuple[list[str], list[Split]] | None:
    """What the one column of `partition.csv` is for goes without saying."""
    column, header = cells.columns[0], split_header(name)
    if header in (None, column) or is_label_name(column) or "fold" in words(column):
        return None
    found = split_column(cells.set_axis([header], axis="columns"), name, ())
    return found and ([column], found[1])


def split_header(name: str) -> str | None:
    """The header that the column of a file deserves, if the file is named as one that gives the split."""
    stem = without_suffix(file_name(name))
    found = words(stem)
    if {"train", "test"} <= set(found) or found[:2] == ["is", "train"]:
        return "is_train"
    is_whole = "partition" in found or (not role_of(stem).split and {"split", "splits"} & set(found))
    return "partition" if is_whole else None


def names_a_split(column: str) -> bool:
    """Whether a column is named as one that gives the split."""
    return bool(_SPLIT_COLUMN.fullmatch(" ".join(words(column))))


def _from_words(column: pd.Series, name: str) -> list[Split] | None:
    if len(distinct := column.unique().tolist()) > 10:
        return None
    splits = splits_of(distinct)
    is_named = names_a_split(str(column.name))
    if "train" in splits.values() or is_named:
        roles = {cell: role_of(cell) for cell in distinct if cell not in splits}
        splits |= {cell: role.split for cell, role in roles.items() if role.split and (is_named or not role.family)}
    if is_named or {"tr", "va", "te"} == set(map(str.casefold, distinct)):
        splits |= {cell: part for cell in distinct if (part := _SHORT_WORDS.get(cell.casefold()))}
    tests = {word: cell for cell in splits if splits[cell] == "test" for word in words(cell)}
    if "public" in tests and "private" in tests and "val" not in splits.values():
        splits[tests["public"]] = "val"  # A competition's public test set is the one that entrants tune on.
    if "train" in splits.values() and len(splits) == len(distinct):
        return [splits[cell] for cell in column]
    if not is_named or not (splits or _must_be_parts(str(column.name), distinct)):
        return None
    if len(odd := column[~column.isin(list(splits))]):
        raise LeaflightError(
            f"The column {quoted(column.name)} of {name} should say train, val or test, but has {quoted(odd.iloc[0])} "
            f"({rows_named(odd.index)}). Correct it, or rename the column to have it ignored."
        )
    return [splits[cell] for cell in column]


def _must_be_parts(column: str, distinct: list[str]) -> bool:
    """Numbers are judged later, and numbered words are folds. A `set` with many values is something else."""
    values = pd.Series([cell for cell in distinct if cell], dtype=object)
    if len(values) < 2 or not np.isnan(numbers(values)).any() or values.str.contains(r"\d").all():
        return False
    match = _SPLIT_COLUMN.fullmatch(" ".join(words(column)))
    return bool(match and match["sure"]) or (len(values) <= len(_PARTS) and "usage" not in words(column))


def _from_flags(cells: pd.DataFrame) -> tuple[list[str], list[Split]] | None:
    """Columns such as `is_valid` or `is_training_image`, or `train` and `test` together."""
    found: dict[Split, str] = {}
    for column in cells.columns:
        role = role_of(column)
        if role.split and _FLAG_WORDS.issuperset(role.family) and np.isin(flags(cells[column]), (0, 1)).all():
            found.setdefault(role.split, column)
    # Beside `bus` and `car`, a lone `train` is a class.
    is_bare = list(found) == ["train"] and len(words(found["train"])) == 1
    if not found or (is_bare and sum(map(is_indicator, (cells[column] for column in cells))) > 1):
        return None
    # A lone `valid` that most rows have says that they are sound.
    lone = next(iter(found.values())) if len(found) == 1 and "train" not in found else None
    if lone and "is" not in words(lone) and flags(cells[lone]).mean() > 0.5:
        return None
    rest: Split = "train" if "train" not in found else "val" if "test" in found else "test"
    splits = np.full(len(cells), rest, dtype=object)
    for split in _PARTS:
        if split in found:
            splits[flags(cells[found[split]]) == 1] = split
    return list(found.values()), splits.tolist()


def _from_numbers(column: pd.Series, name: str) -> list[Split] | None:
    """Three numbers are the parts in their usual order. Numbers that are about equally common are folds."""
    values, codes, counts = np.unique(numbers(column), return_inverse=True, return_counts=True)
    shares = counts / len(column)
    if values.tolist() in ([0, 1, 2], [1, 2, 3]) and shares[0] > 0.4:
        return [_PARTS[code] for code in codes]
    if values.tolist() not in ([0, 1], [1, 2], [0, 2]):
        return None
    if shares.max() < 0.55:
        raise LeaflightError(
            f"The column {quoted(column.name)} of {name} divides the rows in half, and does not say which half is for "
            "training. Write train and test in it, or rename it: to is_train or is_test if 1 means that, or to fold "
            "to have it ignored."
        )
    return ["train" if code == shares.argmax() else "test" for code in codes]
