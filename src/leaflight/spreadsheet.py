"""CSV files that are safe to open in a spreadsheet, and that leaflight reads back unchanged."""

import re
from pathlib import Path

import pandas as pd

from leaflight.errors import LeaflightError
from leaflight.storage import atomic_write

# Leading apostrophes count as well, so that a name which really starts with one survives the round trip.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")
_NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?")


def _needs_apostrophe(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NUMBER.fullmatch(text)


def escape(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _needs_apostrophe(text) else text


def unescape(text: str) -> str:
    """Undo `escape`."""
    return text[1:] if text.startswith("'") and _needs_apostrophe(text[1:]) else text


def _escape_cell(cell: object) -> object:
    return escape(cell) if isinstance(cell, str) else cell


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write a table atomically, without its index, so that no text cell or header runs as a formula."""
    safe = frame.set_axis(range(frame.shape[1]), axis="columns")
    has_return = False
    for column, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe[column] = safe[column].map(_escape_cell)
            has_return |= any(isinstance(cell, str) and "\r" in cell for cell in safe[column].tolist())
    # A carriage return is quoted only if lines end with one. Unquoted, it would start a row of its own.
    line_end = "\r\n" if has_return else "\n"
    header = [escape(str(name)) for name in frame.columns]
    with atomic_write(path) as partial:
        safe.to_csv(partial, index=False, header=header, lineterminator=line_end, compression=None)


def read_csv(path: str | Path) -> pd.DataFrame:
    """Read a file that `write_csv` wrote. Every cell is text, and an empty cell is an empty string."""
    try:
        frame = pd.read_csv(path, dtype=str, na_filter=False, compression=None)
    except (OSError, ValueError) as error:
        raise LeaflightError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    return frame.map(unescape).rename(columns=unescape)


def header_of(path: Path) -> list[str]:
    """The column names of a file that `write_csv` wrote."""
    return list(pd.read_csv(path, nrows=0, compression=None).columns)
