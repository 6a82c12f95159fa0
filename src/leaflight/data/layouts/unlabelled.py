"""Finding the images to predict."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from natsort import natsorted

from leaflight.data.layouts.arrays import array_manifest
from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.files import existing, is_archive, is_image, list_files
from leaflight.data.layouts.names import composed
from leaflight.data.layouts.opening import discover, narrow
from leaflight.data.layouts.options import AUTOMATIC, LayoutOptions
from leaflight.data.layouts.unreadable import no_ids_error, refuse_empty
from leaflight.data.manifest import Manifest
from leaflight.errors import LeaflightError, some


def read_unlabelled(
    data: str | Path | pd.DataFrame | np.ndarray | Sequence[str | Path], options: LayoutOptions = AUTOMATIC
) -> Manifest:
    """List images without their labels.

    Args:
        data: One image; a folder or an archive, searched recursively; a table or DataFrame of ids; a file that holds
            images, such as a pixel table; an array of images; or a list of image files. A folder without images
            stands for the file that holds its test images.
        options: Overrides for what is otherwise inferred.
    """
    if isinstance(data, str | Path):
        path = existing(data)
        if path.is_dir() or is_archive(path):
            if not options.table and options.layout not in ("pixels", "parquet", "npz"):
                files = narrow(list_files(path), options.image_folder)
                if names := natsorted(files.images):
                    return Manifest(names, [Path(files.images[name]) for name in names])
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
    found = discover(data, options, alone=True)
    for named in found.readers:
        with named.blamed():
            if (manifest := named.reader.unlabelled(found)) is not None:
                return manifest
    if not found.tables.given:
        refuse_empty(found)
    return _listed_images(found)


def _listed_images(found: Discovery) -> Manifest:
    given, finder, options = found.tables.given, found.finder, found.options
    if options.id_column and len(given) == 1:
        given[0].column(options.id_column, "id_column")
    if not (id_columns := {table: column for table in given if (column := finder.id_column(table, options))}):
        raise no_ids_error(given[0], finder)
    if len(id_columns) > 1:
        raise LeaflightError(f"Several tables name images: {some(each.name for each in id_columns)}. Set --data.table.")
    ((table, column),) = id_columns.items()
    ids = [image_id for image_id in table.text()[column].unique() if image_id]
    # Where train/ and test/ share names, a table that is named for neither is more likely about the test images.
    names = finder.find(ids, table, found.tables.role_of(table).split or "test")
    return Manifest(ids, finder.sources(ids, names))
