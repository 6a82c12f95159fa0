"""A table as the readers see it, whatever kind of file it came from."""

import json
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from leaflight.data.layouts import limits
from leaflight.data.layouts.files import IMAGE_SUFFIX
from leaflight.data.layouts.names import composed, is_id_name, is_label_name
from leaflight.errors import LeaflightError, some
from leaflight.spreadsheet import unescape

Row = tuple[int, list[str]]
HEAD_ROWS = 50
NUMBER = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][+-]?\d+)?")


def clean(cell: str) -> str:
    """A cell without the spaces around it or the apostrophe that kept it from being a formula."""
    return unescape(cell.strip())


def rows_named(numbers: Iterable[object]) -> str:
    """`row 3` or `rows 3, 8`, for a message."""
    listed = list(numbers)
    return f"{'row' if len(listed) == 1 else 'rows'} {some(listed)}"


def find_header(head: Sequence[Row]) -> int:
    """The position of the header among the first non-empty rows, below any title."""
    filled = [[column for column, cell in enumerate(cells) if cell.strip()] for _, cells in head]
    usual = Counter(len(columns) for columns in filled).most_common(1)[0][0]
    wide_enough: list[int] = []
    for position, (_, cells) in enumerate(head):
        if wide_enough and any(IMAGE_SUFFIX.search(cell.strip()) for cell in cells):
            break
        if len(filled[position]) >= min(usual, max(2, usual // 2)):
            if any(is_id_name(cell) or (is_label_name(cell) and len(filled[position]) > 1) for cell in cells):
                return position
            wide_enough.append(position)
    return wide_enough[0]


class Table(ABC):
    """A header and rows that are read on demand.

    Attributes:
        name: What messages call it.
        folder: Where relative paths in its cells start.
        header: The header cells, exactly as typed.
        header_row: The header's row number. Only later rows are data.
        files: The relative paths of the files that it was made from.
        reader: The name of the reader that made it.
        label_columns: Those that hold the labels, if the format says so.
        class_names: For a column of class numbers, their names, if the format has them.
        holds_boxes: Whether its labels are those of objects in the images. Class folders that agree say more.
    """

    def __init__(self, name: str, folder: Path, header: list[str], header_row: int, height: int) -> None:
        if len(header) > limits.TABLE_COLUMNS:
            raise LeaflightError(f"{name} has {len(header):,} columns. The limit is {limits.TABLE_COLUMNS:,}.")
        if height > limits.TABLE_ROWS:
            raise too_many_cells(name)
        self.name, self.folder, self.header, self.header_row = name, folder, header, header_row
        self._height = height
        self.files = [name.partition("#")[0]]
        self.reader = "table"
        self.label_columns: list[str] = []
        self.class_names: dict[str, dict[str, str]] = {}
        self.holds_boxes = False

    @abstractmethod
    def rows(self) -> Iterator[Row]:
        """The rows below the header, as typed, each with its number in the file."""

    def numbers(self, columns: list[str]) -> tuple[np.ndarray, pd.DataFrame]:
        """Some columns as a matrix, with NaN for an empty cell, and the other columns as `text` gives them."""
        cells = self.text()
        return cells[columns].apply(pd.to_numeric, errors="coerce").to_numpy(np.float32), cells.drop(columns=columns)

    def treat_header_as_data(self) -> None:
        """For a table that turns out to have no header."""
        self.header, self.header_row = [""] * len(self.header), self.header_row - 1

    @property
    def columns(self) -> list[str]:
        """A distinct name for each column. One without a header is called `column 3`, by its place."""
        names, seen = [], Counter[str]()
        for place, cell in enumerate(self.header, 1):
            name = composed(clean(cell)) or f"column {place}"
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
        return names

    def column(self, wanted: str, option: str) -> str:
        """The column that an option names, in any letter case."""
        if (found := self.find_column(wanted)) is None:
            raise LeaflightError(
                f"{self.name} has no column {wanted!r} (--data.{option}). Its columns are {some(self.columns, 12)}."
            )
        return found

    def find_column(self, wanted: str) -> str | None:
        """The column of that name in any letter case, if there is one."""
        wanted, columns = composed(str(wanted).strip()), self.columns
        return wanted if wanted in columns else next((n for n in columns if n.casefold() == wanted.casefold()), None)

    def text(self, most: int | None = None, *, exact: bool = False) -> pd.DataFrame:
        """The first `most` rows, or all, as text indexed by row number. Empty rows and repeated headers are dropped."""
        width, header = len(self.header), [clean(cell) for cell in self.header]
        if min(most or self._height, self._height) * width > limits.TABLE_CELLS:
            raise too_many_cells(self.name)
        numbers, kept, overlong = [], [], []
        for number, typed in self.rows():
            cells = [clean(cell) for cell in typed]
            if any(cells[width:]):
                overlong.append(number)
            padding = [""] * (width - len(cells))
            if any(cells) and cells[:width] + padding != header:
                numbers.append(number)
                kept.append((typed if exact else cells)[:width] + padding)
            if len(kept) == most:
                break
        if overlong and most is None:
            raise LeaflightError(
                f"{self.name} has more cells than its header has names in {rows_named(overlong)}. "
                "Put quotes around a cell that holds several labels, or name the extra columns."
            )
        return pd.DataFrame(kept, index=numbers, columns=self.columns, dtype=object)


def too_many_cells(name: str) -> LeaflightError:
    """The error for too many rows or cells."""
    return LeaflightError(
        f"{name} is too large. The limits of a table are {limits.TABLE_ROWS:,} rows and {limits.TABLE_CELLS:,} cells."
    )


def as_text(value: object) -> str:
    """A typed cell as it would be written in a CSV file."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple | set | np.ndarray):
        return repr([as_text(item) for item in value])
    if isinstance(value, Mapping):
        # Hugging Face writes an image as its bytes and its path.
        return as_text(value["path"]) if "path" in value else json.dumps(value, ensure_ascii=False, default=as_text)
    if pd.isna(value):
        return ""
    # Spreadsheets hold every number as a float, and pandas does so in a column with gaps.
    return str(int(value)) if isinstance(value, float | np.floating) and value.is_integer() else str(value)


class RowTable(Table):
    """A table whose rows are in memory. `header_row` is 0, as the rows carry their own numbers."""

    def __init__(self, name: str, folder: Path, header: list[str], rows: list[Row]) -> None:
        super().__init__(name, folder, header, 0, len(rows))
        self._rows = rows

    def rows(self) -> Iterator[Row]:
        return iter(self._rows)


def records_table(name: str, folder: Path, records: Iterable[Mapping[str, object]]) -> Table:
    """A table with a row for each record, and a column for each key. A list is a cell of several labels.

    Args:
        name: The file's path relative to the data. A word such as `train` or `test` in it gives the split.
        folder: Where relative paths in the records start.
        records: One value of each names an image.
    """
    listed = list(records)
    header = list(dict.fromkeys(key for record in listed for key in record))
    if len(listed) * len(header) > limits.TABLE_CELLS:
        raise too_many_cells(name)
    rows = [(number, [as_text(record.get(key, "")) for key in header]) for number, record in enumerate(listed, 1)]
    return RowTable(name, folder, header, rows)


def stacked(table: Table, id_column: str) -> Table:
    """For an id column such as `left,right`, the table with a row for each image in those columns."""
    columns = [table.find_column(name) for name in id_column.split(",")]
    if len(columns) < 2 or None in columns or table.find_column(id_column):
        return table
    cells = table.text()
    others = cells.drop(columns=columns)
    rows = zip(cells.index, cells[columns].to_numpy().tolist(), others.to_numpy().tolist(), strict=True)
    long = [(number, [image, *rest]) for number, images, rest in rows for image in images if image]
    result = RowTable(table.name, table.folder, [id_column, *others.columns], long)
    result.reader, result.label_columns, result.class_names = table.reader, table.label_columns, table.class_names
    return result


class FrameTable(Table):
    """A table whose cells have types: a DataFrame, a Parquet file or a sheet."""

    def __init__(self, name: str, folder: Path, frame: pd.DataFrame, header_row: int = 0) -> None:
        if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
            frame = frame.reset_index(allow_duplicates=True)
        super().__init__(name, folder, [as_text(cell) for cell in frame.columns], header_row, len(frame))
        self._frame = frame.set_axis(range(header_row + 1, header_row + 1 + len(frame)))

    def treat_header_as_data(self) -> None:
        first = pd.DataFrame([self.header], columns=self._frame.columns, index=[self.header_row])
        self._frame = pd.concat([first, self._frame])
        super().treat_header_as_data()

    def rows(self) -> Iterator[Row]:
        for number, *cells in self._frame.itertuples(name=None):
            yield number, [as_text(cell) for cell in cells]

    def numbers(self, columns: list[str]) -> tuple[np.ndarray, pd.DataFrame]:
        frame = self._frame.set_axis(self.columns, axis="columns")
        values = frame[columns]
        if not all(pd.api.types.is_numeric_dtype(dtype) for dtype in values.dtypes):
            values = values.apply(pd.to_numeric, errors="coerce")
        matrix = values.to_numpy() if set(values.dtypes) == {np.dtype(np.uint8)} else values.to_numpy(np.float32)
        return matrix, frame.drop(columns=columns).map(lambda cell: clean(as_text(cell))).astype(object)
