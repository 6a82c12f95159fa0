"""Label columns with one column for each class: flags, or counts of votes."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from leaflight.data.layouts.layout import Findings, Labels
from leaflight.data.layouts.names import Split
from leaflight.data.layouts.options import LayoutOptions
from leaflight.data.layouts.table import NUMBER, rows_named
from leaflight.errors import LeaflightError, quoted

_FLAG_WORDS = {"true": 1, "yes": 1, "y": 1, "x": 1, "false": 0, "no": 0, "n": 0, "\N{MINUS SIGN}1": -1}


def numbers(column: pd.Series) -> np.ndarray:
    """A column as numbers, with yes and no as 1 and 0, and NaN for any other cell."""
    codes, distinct = pd.factorize(column)
    values = (
        float(cell.replace(",", ".")) if NUMBER.fullmatch(cell) else _FLAG_WORDS.get(cell.casefold(), np.nan)
        for cell in distinct
    )
    return np.fromiter(values, dtype=np.float64)[codes]


def flags(column: pd.Series) -> np.ndarray:
    """A column as 1, 0 and -1, with NaN for any other cell."""
    values = numbers(column)
    return np.where(np.isin(values, (-1, 0, 1)), values, np.nan).astype(np.float32)


def is_indicator(column: pd.Series) -> bool:
    """Whether a column holds flags. A few stray cells are reported later, where dropping it would lose a class."""
    filled = column[column != ""]
    return len(filled) > 0 and np.isnan(flags(filled)).mean() <= 0.2


def are_votes(cells: pd.DataFrame) -> bool:
    """Whether columns hold counts or shares, rather than flags with a few strays."""
    filled = (cells != "").to_numpy()
    values = np.stack([numbers(cells[column]) for column in cells], axis=1)
    strays = (filled & ~np.isin(values, (0, 1))).any(axis=1)
    return cells.shape[1] > 1 and bool((values[filled] >= 0).all()) and strays.mean() > 0.2


def most_voted(cells: pd.DataFrame) -> list[Labels | None]:
    """The column with the largest number in each row. A tie is no label."""
    votes = np.nan_to_num(np.stack([numbers(cells[column]) for column in cells], axis=1))
    leading = votes == votes.max(axis=1, keepdims=True)
    return [(cells.columns[row.argmax()],) if row.sum() == 1 else None for row in leading]


def flag_matrices(
    cells: Mapping[Split, pd.DataFrame], names: Mapping[Split, str], options: LayoutOptions, findings: Findings
) -> dict[Split, np.ndarray]:
    """Each part's flags as 0 and 1, with NaN for a cell that was left empty and -1 in a row to skip.

    What -1 and an empty cell mean is settled for all the parts at once, and recorded.
    """
    matrices = {part: _matrix(each, names[part]) for part, each in cells.items()}
    has_zero, has_minus = (any((matrix == value).any() for matrix in matrices.values()) for value in (0, -1))
    meaning = options.uncertain_labels
    if has_minus:
        blanks = sum(np.isnan(matrix).sum() for matrix in matrices.values())
        is_doubt = has_zero or 2 * blanks > sum((matrix == -1).sum() for matrix in matrices.values())
        part = next(part for part, matrix in matrices.items() if (matrix == -1).any())
        if is_doubt and not meaning:
            raise LeaflightError(
                f"The label columns of {names[part]} hold -1 beside 0 or empty cells "
                f"({rows_named(cells[part].index[(matrices[part] == -1).any(axis=1)])}), so -1 may mean uncertain. "
                "Say what to make of it with --data.uncertain_labels absent, present or skip."
            )
        # Doubt about each label on its own means that they do not exclude each other.
        findings.task = "multilabel" if is_doubt and matrices[part].shape[1] > 1 else None
        meaning = meaning or "absent"
    # Whoever marks doubt leaves what was not mentioned empty. So does whoever only ticks labels, and never writes 0.
    trained = findings.trained
    is_said = trained.blank_is_absent if trained and trained.uncertain_labels == meaning else options.uncertain_labels
    blank_is_absent = bool(is_said) or not (has_zero or has_minus)
    findings.record(uncertain_labels=meaning, blank_is_absent=blank_is_absent)
    for matrix in matrices.values():
        if meaning != "skip":
            matrix[matrix == -1] = meaning == "present"
        if blank_is_absent:
            np.nan_to_num(matrix, copy=False)
    return matrices


def _matrix(cells: pd.DataFrame, name: str) -> np.ndarray:
    matrix = np.stack([flags(cells[column]) for column in cells.columns], axis=1)
    for place, column in enumerate(cells.columns):
        if len(wrong := cells[column][np.isnan(matrix[:, place]) & (cells[column] != "")]):
            raise LeaflightError(
                f"The label column {quoted(column)} of {name} should hold 0 or 1, but has {quoted(wrong.iloc[0])} "
                f"({rows_named(wrong.index)}). Correct it, or choose the columns with --data.label_columns."
            )
    return matrix
