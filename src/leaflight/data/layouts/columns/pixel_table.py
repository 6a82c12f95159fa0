"""Tables with one image in each row."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd

from leaflight.data.layouts.columns.labelled_rows import Rows
from leaflight.data.layouts.names import is_id_name
from leaflight.data.layouts.options import LayoutOptions
from leaflight.data.layouts.pixels import as_images, square_shape
from leaflight.data.layouts.table import NUMBER, Table, rows_named
from leaflight.data.layouts.table_files import reading
from leaflight.data.manifest import Manifest
from leaflight.errors import LeaflightError

_FEWEST_PIXELS = 16
_MOST_PACKED_COLUMNS = 100
_PUNCTUATION = str.maketrans("[],'", "    ")


def _numbered_columns(table: Table) -> list[str]:
    """The largest family of columns that differ only in their numbers, such as pixel0 to pixel783."""
    families = defaultdict(list)
    for column in table.columns:
        families[re.sub(r"\d+", "#", column).casefold()].append(column)
    return max(families.values(), key=len, default=[])


def _lacks_header(table: Table) -> bool:
    cells = [cell.strip() for cell in table.header]
    # pandas numbers unnamed columns, whereas pixels repeat.
    return sum(not NUMBER.fullmatch(cell) for cell in cells) <= 1 and len(set(cells)) < len(cells) - 1


def _packed_column(table: Table) -> str | None:
    """The column with a whole image in each cell, as numbers between spaces or commas."""
    for column, cells in table.text(3).items() if len(table.header) < _MOST_PACKED_COLUMNS else ():
        rows = [cell.translate(_PUNCTUATION).split() for cell in cells]
        # Shorter lists are more likely labels, or boxes.
        fewest = _FEWEST_PIXELS if re.search("(?i)pix|px|image|img", column) else 4 * _FEWEST_PIXELS
        if len({len(row) for row in rows}) == 1 and len(rows[0]) >= fewest and all(map(NUMBER.fullmatch, rows[0])):
            return str(column)
    return None


def _unpacked(table: Table, column: str) -> tuple[np.ndarray, pd.DataFrame]:
    cells, rows = table.text(), []
    for number, cell in cells[column].items():
        try:
            rows.append(np.array(cell.translate(_PUNCTUATION).split(), dtype=np.float32))
        except ValueError as error:
            raise _broken_pixels(table, [number]) from error
        if len(rows[-1]) != len(rows[0]):
            raise _broken_pixels(table, [number])
    return np.stack(rows), cells.drop(columns=column)


def _broken_pixels(table: Table, rows: Iterable[object]) -> LeaflightError:
    return LeaflightError(f"Pixels are missing or are not numbers in {rows_named(rows)} of {table.name}.")


def holds_pixels(table: Table, options: LayoutOptions, *, beside_images: bool) -> bool:
    """Whether the rows are images. Beside image files, class_1 to class_100 are more likely labels."""
    if options.layout not in ("auto", "pixels"):
        return False
    if packed := _packed_column(table):
        return options.layout == "pixels" or not beside_images or bool(re.match("(?i)pix|px", packed))
    if len(table.header) < 4:
        return False
    if options.layout == "pixels" or options.pixel_shape:
        return len(_numbered_columns(table)) > 1 or _lacks_header(table)
    if len(table.header) >= _FEWEST_PIXELS and _lacks_header(table):
        return not beside_images
    if len(columns := _numbered_columns(table)) < _FEWEST_PIXELS:
        return False
    if re.match("(?i)pix|px", columns[0]):
        return True
    first = table.text(5)
    return not beside_images and not first.map(lambda cell: "/" in cell or "\\" in cell).to_numpy().any()


def _spread(table: Table, options: LayoutOptions) -> tuple[np.ndarray, pd.DataFrame]:
    if _lacks_header(table):
        table.treat_header_as_data()
    if table.text(1).empty:
        raise LeaflightError(f"{table.name} has no rows below its header.")
    taken = {table.find_column(name) for name in (*(options.label_columns or ()), options.id_column) if name}
    columns = [column for column in _numbered_columns(table) if column not in taken]
    size = int(np.prod(options.pixel_shape)) if options.pixel_shape else None
    # Without a header, the label comes first by custom.
    if not any(table.header) and (len(columns) - 1 == size if size else square_shape(len(columns) - 1)):
        columns = columns[1:]
    if all(len(re.findall(r"\d+", column)) == 1 for column in columns):
        # Some tools sort columns as text, which puts pixel10 before pixel2.
        columns.sort(key=lambda column: int(re.sub(r"\D", "", column)))
    with reading(table.name):
        values, cells = table.numbers(columns)
    if values.dtype.kind == "f":
        gaps = np.isnan(values)
        filled = ~gaps.all(axis=1) | (cells != "").any(axis=1).to_numpy()
        if len(broken := cells.index[filled & gaps.any(axis=1)]):
            raise _broken_pixels(table, broken)
        values, cells = values[filled], cells[filled]
    return values, cells


def read_pixel_rows(table: Table, options: LayoutOptions) -> Rows:
    """The images of a pixel table. Ids are those of its id column, or else count from 1."""
    packed = _packed_column(table)
    values, cells = _unpacked(table, packed) if packed else _spread(table, options)
    id_column = (
        table.find_column(options.id_column)
        if options.id_column
        else next(filter(is_id_name, list(cells.columns)), None)
    )
    if id_column and id_column in cells and (options.id_column or cells[id_column].is_unique):
        ids, cells = cells[id_column].tolist(), cells.drop(columns=id_column)
    else:
        ids = [str(number) for number in range(1, len(cells) + 1)]
    return Rows(table, cells, Manifest(ids, as_images(values, options.pixel_shape, table.name)))
