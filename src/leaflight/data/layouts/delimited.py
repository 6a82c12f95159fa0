"""Tables in text files, separated by commas, semicolons or tabs."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from leaflight.data.layouts.table import HEAD_ROWS, Row, Table, clean, find_header
from leaflight.data.layouts.text import CHUNK_BYTES
from leaflight.errors import LeaflightError

_DELIMITERS = ",;\t|"


def _holds_rows(cell: str, delimiter: str, width: int) -> bool:
    """Whether a cell has taken in the rows below it, as happens after a quote that is never closed."""
    rows = sum(line.count(delimiter) >= max(1, width - 1) for line in cell.splitlines()[1:])
    return rows > 1 or (rows == 1 and cell.endswith("\n"))


class DelimitedTable(Table):
    """The text of a CSV or TSV file."""

    def __init__(self, name: str, folder: Path, text: str) -> None:
        self.name = name
        self._content = text.encode()
        self._has_spaced_quotes = b' "' in self._content
        self._delimiter = max(_DELIMITERS, key=self._fit)
        if not (head := self._head(self._delimiter)):
            raise LeaflightError(f"{name} is empty.")
        header_row, header = head[find_header(head)]
        super().__init__(name, folder, header, header_row, max(map(self._content.count, (b"\n", b"\r"))))

    def _lines(self) -> Iterator[str]:
        text = io.TextIOWrapper(io.BytesIO(self._content), encoding="utf-8", newline="")
        while line := text.readline(CHUNK_BYTES):
            if len(line) == CHUNK_BYTES:
                raise csv.Error(f"it is longer than the limit of {CHUNK_BYTES:,} characters")
            yield line

    def _parse(self, delimiter: str) -> Iterator[Row]:
        reader = csv.reader(self._lines(), delimiter=delimiter, skipinitialspace=self._has_spaced_quotes)
        number = 1
        try:
            for cells in reader:
                if reader.line_num > number and any(_holds_rows(cell, delimiter, len(cells)) for cell in cells):
                    raise csv.Error("a quote is not closed")
                yield number, cells
                number = reader.line_num + 1
        except csv.Error as error:
            raise LeaflightError(f"Cannot read row {number} of {self.name}: {error}.") from error

    def _head(self, delimiter: str) -> list[Row]:
        filled = (row for row in self._parse(delimiter) if any(cell.strip() for cell in row[1]))
        return list(islice(filled, HEAD_ROWS))

    def _fit(self, delimiter: str) -> tuple[int, int]:
        """How many of the first rows a delimiter divides, and how many of them into the same number of cells.

        csv.Sniffer is misled by title rows and by the separators inside label cells.
        """
        try:
            head = self._head(delimiter)
        except LeaflightError:
            # A wide row is one overlong cell to the wrong delimiters. The right one reports what is really wrong.
            return (1, 0) if delimiter.encode() in self._content[:CHUNK_BYTES] else (0, 0)
        widths = Counter(len(cells) for _, cells in head if len(cells) > 1)
        return (widths.total(), max(widths.values())) if 2 * widths.total() >= len(head) > 0 else (0, 0)

    def rows(self) -> Iterator[Row]:
        return (row for row in self._parse(self._delimiter) if row[0] > self.header_row)

    def numbers(self, columns: list[str]) -> tuple[np.ndarray, pd.DataFrame]:
        names, numeric = self.columns, set(columns)
        decimal_comma = self._delimiter != "," and any("," in cell for cell in self.text(5)[columns].to_numpy().flat)
        blank_rows = []

        def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
            blank_rows.append(row.number)
            return "error" if row.text.replace(self._delimiter, "").strip() else "skip"

        batches = pyarrow.csv.open_csv(
            pa.BufferReader(self._content),
            pyarrow.csv.ReadOptions(
                column_names=names, skip_rows=self.header_row, block_size=CHUNK_BYTES, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._delimiter, ignore_empty_lines=False, invalid_row_handler=skip_if_blank
            ),
            pyarrow.csv.ConvertOptions(
                column_types={name: pa.float32() if name in numeric else pa.string() for name in names},
                decimal_point="," if decimal_comma else ".",
            ),
        )
        blocks: list[np.ndarray] = []
        others: dict[str, list[str]] = {name: [] for name in names if name not in numeric}
        for batch in batches:
            block = np.asarray(batch.select(columns).to_tensor(null_to_nan=True))
            with np.errstate(invalid="ignore"):
                whole = block.astype(np.uint8)
            blocks.append(whole if np.array_equal(whole, block) else block)
            for name, cells in others.items():
                cells.extend(map(clean, batch[name].to_pylist()))
        matrix = np.concatenate(blocks)
        row_numbers = np.setdiff1d(np.arange(len(matrix) + len(blank_rows)) + self.header_row + 1, blank_rows)
        return matrix, pd.DataFrame(others, index=row_numbers, dtype=object)
