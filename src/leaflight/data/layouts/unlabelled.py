"""Finding the images to predict."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from natsort import natsorted

from leaflight.data.layouts.arrays import array_manifest
from leaflight.data.layouts.discovery import Discovery, discover, narrow
from leaflight.data.layouts.files import existing, is_image, is_zip, list_files
from leaflight.data.layouts.image_ids import ImageFinder
from leaflight.data.layouts.label_table import no_ids_error
from leaflight.data.layouts.names import composed
from leaflight.data.layouts.options import AUTOMATIC, LayoutOptions
from leaflight.data.layouts.pixel_table import holds_pixels, read_pixel_rows
from leaflight.data.layouts.table import Table
from leaflight.data.layouts.table_files import collect_tables
from leaflight.data.manifest import Manifest
from leaflight.errors import LeaflightError, some


def read_unlabelled(
    data: str | Path | pd.DataFrame | np.ndarray | Sequence[str | Path], options: LayoutOptions = AUTOMATIC
) -> Manifest:
    """List images without their labels.

    Args:
        data: One image; a folder or a zip, searched recursively; a table or DataFrame of ids or of pixels; an array
            of images; or a list of image files. A folder without images stands for its test pixel table.
        options: Overrides for what is otherwise inferred.
    """
    if isinstance(data, str | Path):
        path = existing(data)
        if path.is_dir() or is_zip(path):
            if not options.table:
                return _read_folder(path, options)
        elif is_image(str(path)):
            return Manifest([composed(path.name)], [path])
    elif not isinstance(data, pd.DataFrame):
        if len(data) == 0:
            raise LeaflightError("There are no images to predict.")
        if not isinstance(data[0], str | Path):
            return array_manifest(
                np.asarray(data) if isinstance(data, np.ndarray) else list(map(np.asarray, data)), options
            )
        return Manifest([Path(file).as_posix() for file in data], [Path(file).expanduser().absolute() for file in data])
    return _read_table(discover(data, options), options)


def _read_folder(path: Path, options: LayoutOptions) -> Manifest:
    files = narrow(list_files(path), options.image_folder)
    if files.images and options.layout != "pixels":
        names = natsorted(files.images)
        return Manifest(names, [Path(files.images[name]) for name in names])
    tables = collect_tables(files, options)
    usable = [table for table in tables.others if holds_pixels(table, options, beside_images=False)]
    usable = [table for table in usable if tables.split_of(table) == "test"] or usable
    if not usable:
        raise LeaflightError(f"Found no images or pixel table in {path}.")
    return read_pixel_rows(_only(usable), options).images


def _only(tables: list[Table]) -> Table:
    if len(tables) > 1:
        raise LeaflightError(f"Several tables hold images: {some(each.name for each in tables)}. Set --data.table.")
    return tables[0]


def _read_table(found: Discovery, options: LayoutOptions) -> Manifest:
    given, finder = found.tables.given, ImageFinder(found.images)
    if pixels := [table for table in given if holds_pixels(table, options, beside_images=bool(found.images.images))]:
        return read_pixel_rows(_only(pixels), options).images
    if options.id_column and len(given) == 1:
        given[0].column(options.id_column, "id_column")
    if not (id_columns := {table: column for table in given if (column := finder.id_column(table, options))}):
        raise no_ids_error(given[0], finder)
    table = _only(list(id_columns))
    ids = [image_id for image_id in table.text()[id_columns[table]].unique() if image_id]
    # Where train/ and test/ share names, a table that is named for neither is more likely about the test images.
    names = finder.find(ids, table, found.tables.split_of(table) or "test")
    return Manifest(ids, finder.sources(ids, names))
