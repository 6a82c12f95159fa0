"""Tables with a row for each image and label, and a column that says whether the label applies."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from leaflight.data.layouts.columns.indicators import numbers
from leaflight.data.layouts.layout import Labels
from leaflight.data.layouts.names import words

_PRESENCE = re.compile(r"(is |label )?(present|presence|exists|applies)")
# With one row for each image, these say something else of its label.
_PRESENCE_IF_REPEATED = re.compile(r"(is |label )?(confidence|value|positive|answer|score|probability)")


def presence_column(cells: pd.DataFrame, label_column: str, sources: Sequence[object] | np.ndarray) -> str | None:
    """The column whose 0 denies a row's label. Where each image has a row for every label, its name does not matter."""
    if isinstance(sources, np.ndarray):
        return None
    images = len(set(sources))
    is_repeated = images < len(cells)
    is_grid = is_repeated and images * cells[label_column].nunique() == len(cells)
    unnamed = []
    for column in cells.columns.drop(label_column):
        name = " ".join(words(column))
        is_named = _PRESENCE.fullmatch(name) or (is_repeated and _PRESENCE_IF_REPEATED.fullmatch(name))
        if is_named or is_grid:
            values = numbers(cells[column])
            is_flag = set(np.unique(values)) in ({0, 1}, {-1, 1})
            if is_named and (is_flag or (values.min() == 0 and values.max() <= 1)):
                return str(column)
            # What is said of the image itself is the same in all its rows.
            if is_flag and len(set(zip(map(str, sources), values, strict=True))) > images:
                unnamed.append(str(column))
    return unnamed[0] if len(unnamed) == 1 else None


def present_labels(
    cells: pd.DataFrame, label_column: str, sources: Sequence[object] | np.ndarray, labels: list[Labels | None]
) -> tuple[str, dict[int, Labels | None]] | None:
    """The column of presence, if there is one, and the labels that apply, by the position of each image's first row."""
    if not (column := presence_column(cells, label_column, sources)):
        return None
    firsts: dict[object, int] = {}
    united: dict[int, Labels | None] = {}
    for row, (source, names, value) in enumerate(zip(sources, labels, numbers(cells[column]), strict=True)):
        first = firsts.setdefault(source, row)
        united[first] = tuple(dict.fromkeys([*(united.get(first) or ()), *(names or () if value >= 0.5 else ())]))
    return column, united
