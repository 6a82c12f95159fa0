"""Opening CSV, Parquet and Excel files."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from python_calamine import CalamineError, CalamineWorkbook

from leaflight.data.layouts import limits
from leaflight.data.layouts.delimited import DelimitedTable
from leaflight.data.layouts.table import HEAD_ROWS, FrameTable, Table, as_text, find_header, too_many_cells
from leaflight.data.layouts.text import read_text
from leaflight.errors import LeaflightError, clipped


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Report what a parser finds wrong with a file as the user's to put right."""
    try:
        yield
    except LeaflightError:
        raise
    except (UnicodeError, LookupError) as error:
        raise LeaflightError(f"Cannot read {name}: {error}. Check --data.encoding.") from error
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowException, CalamineError) as error:
        raise LeaflightError(f"Cannot read {name}: {clipped(error, 200)}.") from error


def open_tables(path: Path, name: str, encoding: str | None) -> list[Table]:
    """The table in a file, or one for each sheet of a workbook."""
    with reading(name):
        _check_bytes(name, path.stat().st_size)
        if path.suffix.lower() == ".parquet":
            return [_open_parquet(path, name)]
        if path.suffix.lower() in (".xlsx", ".xlsm", ".xls"):
            return _open_workbook(path, name)
        return [DelimitedTable(name, path.parent, read_text(path, name, encoding))]


def _check_bytes(name: str, size: int) -> None:
    if size > limits.TABLE_BYTES:
        raise LeaflightError(f"{name} holds {size:,} bytes. A table's limit is {limits.TABLE_BYTES:,}.")


def _open_parquet(path: Path, name: str) -> Table:
    metadata = pyarrow.parquet.read_metadata(path)
    _check_bytes(name, sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups)))
    # Two bytes a cell is the least that the same table would take as a CSV file.
    if metadata.num_rows > limits.TABLE_ROWS or 2 * metadata.num_rows * metadata.num_columns > limits.TABLE_BYTES:
        raise too_many_cells(name)
    content = pyarrow.parquet.read_table(path)
    table = FrameTable(name, path.parent, content.to_pandas(integer_object_nulls=True))
    adopt_class_labels(table, content.schema)
    return table


def adopt_class_labels(table: Table, schema: pa.Schema) -> None:
    """Hugging Face stores class numbers in the cells, and their names with the schema."""
    with suppress(ValueError, KeyError, TypeError, AttributeError):  # The metadata is optional, and anyone's to write.
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        for column, feature in features.items():
            inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if isinstance(inner, dict) and inner.get("_type") == "ClassLabel":
                table.class_names[column] = {str(code): str(name) for code, name in enumerate(inner["names"])}
    table.label_columns = list(table.class_names) if len(table.class_names) == 1 else []


def _check_workbook(path: Path, name: str) -> None:
    """A sheet is read as a full rectangle, so one cell in a far corner would take all memory."""
    with zipfile.ZipFile(path) as book:
        _check_bytes(name, sum(member.file_size for member in book.infolist()))
        for member in book.namelist():
            if member.startswith("xl/worksheets/"):
                height = width = 0
                for cell in re.finditer(rb'<c [^>]*?r="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>', book.read(member)):
                    height = max(height, int(cell[2]))
                    width = max(width, sum((letter - 64) * 26**place for place, letter in enumerate(cell[1][::-1])))
                if height * width > limits.TABLE_CELLS:
                    raise too_many_cells(name)


def _open_workbook(path: Path, name: str) -> list[Table]:
    if zipfile.is_zipfile(path):
        _check_workbook(path, name)
    tables: list[Table] = []
    with CalamineWorkbook.from_path(path) as book:
        for sheet in book.sheet_names:
            cells = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False)
            texts = ((number, [as_text(cell) for cell in row]) for number, row in enumerate(cells, 1))
            if head := list(islice((row for row in texts if any(map(str.strip, row[1]))), HEAD_ROWS)):
                header_row, header = head[find_header(head)]
                frame = pd.DataFrame(cells[header_row:], columns=header, dtype=object)
                tables.append(FrameTable(f"{name}#{sheet}", path.parent, frame, header_row))
    if not tables:
        raise LeaflightError(f"{name} is empty.")
    if len(tables) == 1:
        tables[0].name = name
    return tables
