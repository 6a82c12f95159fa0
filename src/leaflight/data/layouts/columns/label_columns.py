"""Telling a table's label columns from the rest."""

import json
import re

import numpy as np
import pandas as pd

from leaflight.data.layouts.columns.indicators import are_votes, flags, is_indicator
from leaflight.data.layouts.group_hints import is_group_name
from leaflight.data.layouts.label_cells import label_parser
from leaflight.data.layouts.names import is_id_name, is_label_name, words
from leaflight.errors import LeaflightError, clipped, quoted, some

_SUBJECT_WORDS = re.compile(
    r"species|breed|diagnosis|dx|disease|diseases|variety|emotion|digit|finding|findings|choice|choices"
)
_BOOKKEEPING_WORDS = re.compile(
    r"date|time|timestamp|datetime|year|month|created|updated|site|location|source|camera|photographer|author"
    r"|annotator|labeller|labeler|notes?|comments?|remarks?|description|url|licen[sc]e|width|height|size|fold|kfold"
    r"|index|unnamed|verified|checked|reviewed|confidence|patient|group|batch|latitude|longitude|lat|lon"
    r"|caption|split|partition"
)
# What a table says of the person or the view. It is the label only where nothing else could be.
_ATTRIBUTE_WORDS = re.compile(
    r"age|sex|gender|view|position|projection|laterality|frontal|lateral|ap|pa|scanner|device|hospital|localization"
)
_DATE_OR_FRACTION = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T].*)?|[+-]?\d*[.,]\d*[1-9]\d*")
_MOST_ADVISED_COLUMNS = 100
_FEW_ROWS = 10


def names_a_group(column: str) -> bool:
    """Whether a column tells who or what is pictured. `patient_name` does, but `plant_name` may be the class."""
    return is_group_name(" ".join(word for word in words(column) if word != "name"))


def _is_bookkeeping(column: str) -> bool:
    found = words(column)
    # The last word decides: `capture_date` is bookkeeping, and `date_palm` is a class.
    return bool(found) and (bool(_BOOKKEEPING_WORDS.fullmatch(found[-1])) or is_id_name(column))


def _is_attribute(column: str) -> bool:
    found = [word for word in words(column) if word not in ("patient", "subject")]
    return all(map(_ATTRIBUTE_WORDS.fullmatch, found or [""]))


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
    every = [column for column in columns if is_indicator(cells[column])]
    if len(every) > 2 and (np.sum([flags(cells[column]) == 1 for column in every], axis=0) == 1).all():
        return every
    if len(family := [column for column in every if is_label_name(column)]) > 1:
        return family
    places = [place for place, column in enumerate(every) if not _is_bookkeeping(column)]
    return every[places[0] : places[-1] + 1] if places else []


def _readings(cells: pd.DataFrame) -> tuple[list[list[str]], int]:
    """Each set of columns that could be the labels, and the strength of the evidence, from 0 to 2."""
    columns = [column for column in cells.columns if (cells[column] != "").any()]
    telling = [column for column in columns if not _is_bookkeeping(column) and not names_a_group(column)]
    indicators = _indicator_columns(cells, [column for column in columns if not names_a_group(column)])
    # Among 0/1 columns, label_cat and price_tag are classes, but `target` is the label.
    classes = {column for column in indicators if len(indicators) > 1 and not column.isalpha()}
    if named := [column for column in telling if is_label_name(column) and column not in classes]:
        return [[column] for column in named], 2
    others = [column for column in telling if column not in indicators and _could_be_classes(cells[column])]
    subjects = [column for column in others if any(_SUBJECT_WORDS.fullmatch(word) for word in words(column))]
    # `dx` is the diagnosis, and `dx_type` how it was made.
    subjects = [column for column in subjects if _SUBJECT_WORDS.fullmatch(words(column)[-1])] or subjects
    if subjects and len(indicators) < 2:
        return [[column] for column in subjects], 2
    if len(indicators) > 1:
        others = [column for column in others if not _is_attribute(column)]
    readings = [[column] for column in subjects or others] + ([indicators] if indicators else [])
    if readings:
        is_background = all(_is_attribute(column) for reading in readings for column in reading)
        if is_background and (len(readings) > 1 or any(map(names_a_group, columns))):
            return readings, 0
        return readings, 2 if len(indicators) > 1 else 1
    # A name that recurs may be that of the animal or person in the picture.
    recurring = (column for column in columns if _could_be_classes(cells[column]))
    last = telling or [name for name in recurring if is_id_name(name) or (names_a_group(name) and name.isalpha())]
    # Checksums and the like differ in every row. In a very short table, so may classes.
    is_key = any(names_a_group(name) or (len(cells) > _FEW_ROWS and cells[name].is_unique) for name in last)
    return ([last], int(not is_key)) if len(last) == 1 else ([], 0)


def label_evidence(cells: pd.DataFrame) -> int:
    """2 if columns are named or shaped as labels, 1 if some could be labels, and otherwise 0."""
    return _readings(cells)[1]


def _vote_columns(cells: pd.DataFrame) -> list[str]:
    columns = [name for name in cells.columns if not _is_bookkeeping(name) and not names_a_group(name)]
    return columns if len(columns) > 1 and are_votes(cells[columns]) else []


def _advice(columns: list[str]) -> str:
    names = (name if re.fullmatch(r"[^\W\d][\w /.-]*", name) else json.dumps(name) for name in map(clipped, columns))
    return f"--data.label_columns '[{','.join(names)}]'"


def find_label_columns(cells: pd.DataFrame, name: str) -> list[str]:
    """One label column or several 0/1 columns among `cells`, or none."""
    readings, _ = _readings(cells)
    is_ambiguous = len(readings) > 1 and len({_grouping(cells, columns) for columns in readings}) > 1
    votes = _vote_columns(cells) if is_ambiguous or not readings else []
    if 0 < len(votes) <= _MOST_ADVISED_COLUMNS:
        raise LeaflightError(
            f"The columns {some(map(quoted, votes))} of {name} hold numbers. If they are votes or shares, "
            f"{_advice(votes)} takes the largest in each row as its class. If one of them is the label, name it alone."
        )
    if is_ambiguous:
        readings.sort(key=lambda columns: cells.columns.get_loc(columns[0]))
        example = next((columns for columns in readings if len(columns) <= _MOST_ADVISED_COLUMNS), readings[0])
        raise LeaflightError(
            f"{name} has several columns that could be the labels: "
            f"{' or '.join(some(map(quoted, columns)) for columns in readings[:12])}. "
            f"Choose with --data.label_columns, for example {_advice(example)}."
        )
    # Of several forms of the same labels, names say more than numbers.
    return max(
        readings,
        key=lambda columns: len(columns) > 1 or cells[columns[0]].str.contains(r"[^\d\s.,]").any(),
        default=[],
    )
