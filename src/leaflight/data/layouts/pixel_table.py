"""The layout with one image in each row of a table."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from leaflight.data.layouts.labelled_rows import Rows, add_labelled_rows, divide
from leaflight.data.layouts.layout import Findings
from leaflight.data.layouts.names import Split, is_id_name
from leaflight.data.layouts.options import LayoutOptions
from leaflight.data.layouts.pixels import as_images, square_shape
from leaflight.data.layouts.submission import adopt_sample
from leaflight.data.layouts.table import NUMBER, Table, clean, rows_named
from leaflight.data.layouts.table_files import Tables, reading
from leaflight.data.manifest import Manifest
from leaflight.errors import LeaflightError

_FEWEST_PIXELS = 16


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


def holds_pixels(table: Table, options: LayoutOptions, *, beside_images: bool) -> bool:
    """Whether the rows are images. Beside image files, class_1 to class_100 are more likely labels."""
    if options.layout not in ("auto", "pixels") or len(table.header) < 4:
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


def read_pixel_rows(table: Table, options: LayoutOptions) -> Rows:
    """The images of a pixel table. Ids are those of its id column, or else count from 1."""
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
            raise LeaflightError(f"Pixels are missing or are not numbers in {rows_named(broken)} of {table.name}.")
        values, cells = values[filled], cells[filled]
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


def read_pixel_tables(tables: Tables, options: LayoutOptions, *, beside_images: bool) -> Findings | None:
    """Read the pixel table for training, with those for validation and test. None if there is no such table."""
    usable = [each for each in tables.given + tables.others if holds_pixels(each, options, beside_images=beside_images)]
    if not (chosen := tables.choose(usable)):
        return None
    main, findings = chosen["train"], Findings()
    if options.id_column:
        main.column(options.id_column, "id_column")
    rows: dict[Split, Rows] = {split: read_pixel_rows(table, options) for split, table in chosen.items()}
    shape = np.asarray(rows["train"].images.sources).shape[1:]
    for each in rows.values():
        if (other := np.asarray(each.images.sources).shape[1:]) != shape:
            raise LeaflightError(f"The images of {each.table.name} are {other}, but those of {main.name} are {shape}.")
    if divided := divide(rows["train"].cells, main, options, findings):
        everything = replace(rows["train"], cells=divided[0])
        rows |= {split: everything.take(positions) for split, positions in divided[1].items()}
    _, phrase = add_labelled_rows(findings, rows, options, tables.sample)
    if tables.sample and "test" in rows:
        _follow_sample(findings, tables.sample)
    colour = "colour" if len(shape) == 3 else "grey"
    findings.description = f"pixel table {main.name} ({shape[0]} x {shape[1]} {colour}, {phrase})"
    return findings


def _follow_sample(findings: Findings, sample: Table) -> None:
    test, ids = findings.parts["test"], adopt_sample(findings, sample)
    position_of = {image_id: position for position, image_id in enumerate(test.images.ids)}
    if all(clean(image_id) in position_of for image_id in ids):
        test = test.take([position_of[clean(image_id)] for image_id in ids])
    # A table without ids of its own is in the sample's order.
    elif list(position_of) != [str(number) for number in range(1, len(ids) + 1)]:
        raise LeaflightError(
            f"The {len(ids):,} ids in {sample.name} do not match the {len(test.images):,} rows of {test.origin}. "
            "Set --data.id_column, or remove the sample submission."
        )
    findings.parts["test"] = replace(test, images=replace(test.images, ids=ids))
