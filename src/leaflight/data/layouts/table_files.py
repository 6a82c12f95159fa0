"""Opening the tables of a data set, and telling what each is for."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from python_calamine import CalamineError, CalamineWorkbook

from leaflight.data.layouts import limits
from leaflight.data.layouts.delimited import DelimitedTable
from leaflight.data.layouts.files import Files, existing, folder_of
from leaflight.data.layouts.names import Split, is_label_name, is_sample_submission, splits_of
from leaflight.data.layouts.options import LayoutOptions
from leaflight.data.layouts.table import HEAD_ROWS, FrameTable, Table, as_text, find_header, too_many_cells
from leaflight.errors import LeaflightError, some

# Some data sets have a table for each image. Label tables lie nearer the top.
_MOST_TABLES = 30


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
        raise LeaflightError(f"Cannot read {name}: {str(error)[:200]}.") from error


def open_tables(path: Path, name: str, encoding: str | None) -> list[Table]:
    """The table in a file, or one for each sheet of a workbook."""
    with reading(name):
        _check_bytes(name, path.stat().st_size)
        if path.suffix.lower() == ".parquet":
            return [_open_parquet(path, name)]
        if path.suffix.lower() in (".xlsx", ".xlsm", ".xls"):
            return _open_workbook(path, name)
        return [DelimitedTable(path, name, encoding)]


def _check_bytes(name: str, size: int) -> None:
    if size > limits.TABLE_BYTES:
        raise LeaflightError(f"{name} holds {size:,} bytes. A table's limit is {limits.TABLE_BYTES:,}.")


def _open_parquet(path: Path, name: str) -> Table:
    metadata = pyarrow.parquet.read_metadata(path)
    _check_bytes(name, sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups)))
    # Two bytes a cell is the least that the same table would take as a CSV file.
    if metadata.num_rows > limits.TABLE_ROWS or 2 * metadata.num_rows * metadata.num_columns > limits.TABLE_BYTES:
        raise too_many_cells(name)
    return FrameTable(name, path.parent, pyarrow.parquet.read_table(path).to_pandas(integer_object_nulls=True))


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


def open_named_table(given: str, files: Files, encoding: str | None) -> list[Table]:
    """The table that the user named, relative to the data. A workbook without a `#Sheet` gives all its sheets."""
    name, sheet = given, ""
    if "#" in given and not (files.root / given).exists():
        name, _, sheet = given.rpartition("#")
    # The name may leave out wrapper folders, or point into a zip.
    listed = [found for found in files.tables if found == name] or [
        found for found in files.tables if found.endswith(f"/{name}")
    ]
    if len(listed) == 1:
        name, path = listed[0], files.tables[listed[0]]
    else:
        path = existing(files.root / Path(name).expanduser())
    tables = open_tables(path, name, encoding)
    if sheet and len(tables) > 1 and not (tables := [table for table in tables if table.name == f"{name}#{sheet}"]):
        raise LeaflightError(f"{name} has no sheet {sheet!r} with cells in it (--data.table).")
    return tables


@dataclass
class Tables:
    """The tables of a data set.

    Attributes:
        given: The one that the user named; several for a workbook.
        others: The rest, but for the sample submission.
        sample: The sample submission.
        faults: Why some could not be opened.
    """

    given: list[Table] = field(default_factory=list)
    others: list[Table] = field(default_factory=list)
    sample: Table | None = None
    faults: list[str] = field(default_factory=list)

    def split_of(self, table: Table) -> Split | None:
        """The part of the data that a table is named for, by its sheet, its file or its folder."""
        splits = splits_of({part for each in self.given + self.others for part in re.split("[/#]", each.name)})
        parts = reversed(re.split("[/#]", table.name)[-3:])
        return next((splits[part] for part in parts if part in splits), None)

    def choose(self, usable: list[Table]) -> dict[Split, Table]:
        """Which of the usable tables is for training, and which for validation and test. Empty if none will do."""
        candidates = [table for table in usable if table in self.given] if self.given else usable
        if not candidates:
            return {}
        unsplit = [table for table in candidates if self.split_of(table) is None]
        best = (
            [table for table in candidates if self.split_of(table) == "train"]
            or [table for table in unsplit if is_label_name(table.name.rpartition("/")[2])]
            or unsplit
            or candidates
        )
        if len(best) > 1:
            raise LeaflightError(
                f"Several tables could hold the labels: {some(table.name for table in best)}. "
                "Choose one with --data.table."
            )
        chosen: dict[Split, Table] = {"train": best[0]}
        if self.split_of(best[0]) in ("train", None):
            for split in ("val", "test"):
                if found := [table for table in usable if self.split_of(table) == split]:
                    # Of test.csv and test_labels.csv, the wider one has the labels.
                    chosen[split] = max(found, key=lambda table: len(table.header))
        return chosen


def collect_tables(files: Files, options: LayoutOptions, *, only_beside: bool = False) -> Tables:
    """Open the tables among the files. With `only_beside`, just those at the top that are named for a purpose."""
    tables = Tables(given=open_named_table(options.table, files, options.encoding) if options.table else [])
    given = {table.folder / Path(table.name.partition("#")[0]).name for table in tables.given}
    splits = splits_of({part for name in files.tables for part in name.split("/")})
    purposeful = {name for name in files.tables if is_sample_submission(name) or name.rpartition("/")[2] in splits}
    for name in sorted(files.tables, key=lambda name: (name not in purposeful, name.count("/"), name))[:_MOST_TABLES]:
        is_sample = is_sample_submission(name.rpartition("/")[2])
        unwanted = (only_beside and (name not in purposeful or folder_of(name))) or (is_sample and tables.sample)
        if unwanted or files.tables[name] in given:
            continue
        try:
            opened = open_tables(files.tables[name], name, options.encoding)
        except LeaflightError as error:
            if name in purposeful or is_label_name(name):
                raise
            tables.faults.append(str(error))
            continue
        if is_sample:
            tables.sample = opened[0]
        else:
            tables.others += opened
    return tables
