"""Tables in text files, separated by commas, semicolons or tabs."""

import csv
import gzip
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from bs4.dammit import UnicodeDammit

from leaflight.data.layouts import limits
from leaflight.data.layouts.table import HEAD_ROWS, Row, Table, clean, find_header, too_many_cells
from leaflight.errors import LeaflightError

_DELIMITERS = ",;\t|"
_CHUNK_BYTES = 2**23


def _read_utf8(path: Path, name: str, encoding: str | None) -> bytes:
    raw = bytearray()
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            raw += chunk
            if len(raw) > limits.TABLE_BYTES:
                raise LeaflightError(f"{name} unpacks to more than {limits.TABLE_BYTES:,} bytes, a table's limit.")
    if encoding:
        return raw.decode(encoding).removeprefix("\ufeff").encode()
    return (UnicodeDammit(bytes(raw), user_encodings=["utf-8", "windows-1252"]).unicode_markup or "").encode()


class DelimitedTable(Table):
    """A CSV or TSV file, possibly gzipped."""

    def __init__(self, path: Path, name: str, encoding: str | None) -> None:
        self.name = name
        self._content = _read_utf8(path, name, encoding)
        if b"\0" in self._content:
            raise LeaflightError(f"{name} is not text in UTF-8 or Windows-1252. If it is text, set --data.encoding.")
        self._delimiter = max(_DELIMITERS, key=self._fit)
        if not (head := self._head(self._delimiter)):
            raise LeaflightError(f"{name} is empty.")
        header_row, header = head[find_header(head)]
        super().__init__(name, path.parent, header, header_row)

    def _parse(self, delimiter: str) -> Iterator[Row]:
        lines = io.TextIOWrapper(io.BytesIO(self._content), encoding="utf-8", newline="")
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        number = 1
        try:
            for cells in reader:
                # A quote that is never closed takes in the rows below it.
                if reader.line_num > number + 1 and any(
                    sum(line.count(delimiter) >= max(1, len(cells) - 1) for line in cell.splitlines()[1:]) > 1
                    for cell in cells
                ):
                    raise csv.Error("a quote is not closed")
                if number > limits.TABLE_ROWS + HEAD_ROWS:
                    raise too_many_cells(self.name)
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
            return (1, 0) if delimiter.encode() in self._content[:_CHUNK_BYTES] else (0, 0)
        widths = Counter(len(cells) for _, cells in head if len(cells) > 1)
        return (widths.total(), max(widths.values())) if 2 * widths.total() >= len(head) > 0 else (0, 0)

    def rows(self) -> Iterator[Row]:
        return (row for row in self._parse(self._delimiter) if row[0] > self.header_row)

    def numbers(self, columns: list[str]) -> tuple[np.ndarray, pd.DataFrame]:
        names, numeric = self.columns, set(columns)
        decimal_comma = self._delimiter != "," and any("," in cell for cell in self.text(5)[columns].to_numpy().flat)
        batches = pyarrow.csv.open_csv(
            pa.BufferReader(self._content),
            pyarrow.csv.ReadOptions(
                column_names=names, skip_rows=self.header_row, block_size=_CHUNK_BYTES, use_threads=False
            ),
            pyarrow.csv.ParseOptions(delimiter=self._delimiter, ignore_empty_lines=False),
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
        first = self.header_row + 1
        return matrix, pd.DataFrame(others, index=range(first, first + len(matrix)), dtype=object)
