"""Telling a table's label columns from the rest."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from leaflight.data.layouts.label_cells import label_parser
from leaflight.data.layouts.names import Split, is_id_name, is_label_name, splits_of, words
from leaflight.data.layouts.table import NUMBER, rows_named
from leaflight.errors import LeaflightError, some

_FLAG_WORDS = {"true": 1, "yes": 1, "y": 1, "x": 1, "false": 0, "no": 0, "n": 0}
_SUBJECT_WORDS = re.compile(r"species|breed|diagnosis|disease|diseases|variety|emotion|digit|finding|findings")
_BOOKKEEPING_WORDS = re.compile(
    r"date|time|timestamp|datetime|year|month|created|updated|site|location|source|camera|photographer|author"
    r"|annotator|labeller|labeler|notes?|comments?|remarks?|description|url|licen[sc]e|width|height|size|fold|kfold"
    r"|index|unnamed|verified|checked|reviewed|confidence|patient|group|batch|latitude|longitude|lat|lon"
)
_DATE_OR_FRACTION = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T].*)?|[+-]?\d*[.,]\d*[1-9]\d*")


def _flag(cell: str) -> float:
    value = float(cell.replace(",", ".")) if NUMBER.fullmatch(cell) else _FLAG_WORDS.get(cell.casefold(), np.nan)
    return value if value in (0, 1) else np.nan


def flags(column: pd.Series) -> np.ndarray:
    """A column as 0 and 1, with NaN for any other cell."""
    codes, distinct = pd.factorize(column)
    return np.array([_flag(cell) for cell in distinct], dtype=np.float32)[codes]


def indicator_matrix(cells: pd.DataFrame, name: str) -> np.ndarray:
    """0/1 columns as a matrix, with NaN for a cell that was left empty."""
    matrix = np.stack([flags(cells[column]) for column in cells.columns], axis=1)
    for place, column in enumerate(cells.columns):
        if len(wrong := cells[column][np.isnan(matrix[:, place]) & (cells[column] != "")]):
            raise LeaflightError(
                f"The label column {column!r} of {name} should hold 0 or 1, but has {wrong.iloc[0]!r} "
                f"({rows_named(wrong.index)}). Correct it, or choose the columns with --data.label_columns."
            )
    # Where nobody ever wrote a 0, labels are ticked and the rest left empty.
    return matrix if (matrix == 0).any() else np.nan_to_num(matrix)


def split_column(cells: pd.DataFrame, name: str, taken: Sequence[str]) -> tuple[str, list[Split]] | None:
    """The column that assigns rows to training, validation and test, and each row's part."""
    for column in cells.columns.difference(list(taken), sort=False):
        if words(column) in (["is", "valid"], ["is", "val"]) and not np.isnan(held_out := flags(cells[column])).any():
            return column, ["val" if flag else "train" for flag in held_out]
        distinct = cells[column].unique().tolist()
        if len(distinct) > 10 or is_label_name(column):
            continue
        splits = splits_of(distinct)
        if "train" in splits.values() and len(splits) == len(distinct):
            return column, [splits[cell] for cell in cells[column]]
        if splits and words(column) in (["split"], ["set"], ["subset"], ["partition"], ["usage"]):
            if len(odd := cells[column][~cells[column].isin(list(splits))]):
                raise LeaflightError(
                    f"The column {column!r} of {name} should say train, val or test, but has {odd.iloc[0]!r} "
                    f"({rows_named(odd.index)}). Correct it, or rename the column to have it ignored."
                )
            return column, ["train"] * len(cells)
    return None


def _is_bookkeeping(column: str) -> bool:
    found = words(column)
    # The last word decides: `capture_date` is bookkeeping, and `date_palm` is a class.
    return bool(found) and (bool(_BOOKKEEPING_WORDS.fullmatch(found[-1])) or is_id_name(column))


def _is_indicator(column: pd.Series) -> bool:
    # A few stray cells do not disqualify a column: they are reported, where dropping it would lose a class.
    filled = column[column != ""]
    return len(filled) > 0 and np.isnan(flags(filled)).mean() <= 0.2


def _could_be_classes(column: pd.Series) -> bool:
    distinct = [cell for cell in column.unique() if cell]
    return 1 < len(distinct) < len(column) and not all(_DATE_OR_FRACTION.fullmatch(cell) for cell in distinct)


def _grouping(cells: pd.DataFrame, columns: list[str]) -> bytes:
    """Which rows a choice of columns puts together. Two forms of the same labels agree on that."""
    if len(columns) > 1:
        keys = [np.nan_to_num(row).tobytes() for row in np.stack([flags(cells[name]) for name in columns], axis=1)]
        return bytes(pd.factorize(pd.Series(keys, dtype=object))[0].tobytes())
    try:
        parse, _ = label_parser(cells[columns[0]])
    except LeaflightError:
        parse, _ = label_parser((), separator="none")
    labels = {cell: frozenset(parse(cell)) for cell in cells[columns[0]].unique()}
    return bytes(pd.factorize(cells[columns[0]].map(labels))[0].tobytes())


def _indicator_columns(cells: pd.DataFrame, columns: list[str]) -> list[str]:
    """The 0/1 columns that are classes. Their names decide only as a last resort: fruit may be dates."""
    every = [column for column in columns if _is_indicator(cells[column])]
    if len(every) > 2 and (np.nansum([flags(cells[column]) for column in every], axis=0) == 1).all():
        return every
    if len(family := [column for column in every if is_label_name(column)]) > 1:
        return family
    places = [place for place, column in enumerate(every) if not _is_bookkeeping(column)]
    return every[places[0] : places[-1] + 1] if places else []


def _readings(cells: pd.DataFrame) -> list[list[str]]:
    """Each set of columns that could be the labels."""
    columns = [column for column in cells.columns if (cells[column] != "").any()]
    telling = [column for column in columns if not _is_bookkeeping(column)]
    indicators = _indicator_columns(cells, columns)
    # Among 0/1 columns, label_cat and price_tag are classes, but `target` is the label.
    classes = {column for column in indicators if len(indicators) > 1 and not column.isalpha()}
    if named := [column for column in telling if is_label_name(column) and column not in classes]:
        return [[column] for column in named]
    others = [column for column in telling if column not in indicators and _could_be_classes(cells[column])]
    subjects = [column for column in others if any(_SUBJECT_WORDS.fullmatch(word) for word in words(column))]
    if subjects and len(indicators) < 2:
        return [[column] for column in subjects]
    readings = [[column] for column in subjects or others] + ([indicators] if indicators else [])
    # An id or a name that recurs may be that of the animal or person in the picture.
    last = telling or [column for column in columns if is_id_name(column) and _could_be_classes(cells[column])]
    return readings or ([last] if len(last) == 1 else [])


def find_label_columns(cells: pd.DataFrame, name: str) -> list[str]:
    """One label column or several 0/1 columns among `cells`, or none."""
    readings = _readings(cells)
    if len(readings) > 1 and len({_grouping(cells, columns) for columns in readings}) > 1:
        raise LeaflightError(
            f"{name} has several columns that could be the labels: "
            f"{' or '.join(some(map(repr, columns)) for columns in readings)}. "
            f"Choose with --data.label_columns, for example --data.label_columns '[{','.join(readings[0][:20])}]'."
        )
    # Of several forms of the same labels, names say more than numbers.
    return max(
        readings,
        key=lambda columns: len(columns) > 1 or cells[columns[0]].str.contains(r"[^\d\s.,]").any(),
        default=[],
    )
