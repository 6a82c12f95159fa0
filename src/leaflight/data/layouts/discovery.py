"""Everything that a path or a DataFrame leads to, before any layout is chosen."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from leaflight.data.layouts.files import Files, existing, is_image, is_zip, list_files
from leaflight.data.layouts.names import is_sample_submission
from leaflight.data.layouts.options import LayoutOptions
from leaflight.data.layouts.pixel_table import holds_pixels
from leaflight.data.layouts.table import FrameTable
from leaflight.data.layouts.table_files import Tables, collect_tables
from leaflight.errors import LeaflightError


@dataclass(frozen=True)
class Discovery:
    """The files and tables of a data set.

    Attributes:
        files: All its files.
        images: Those under `image_folder`, or else all.
        tables: Its tables.
        is_folder: Whether a whole folder or zip was given. A table's neighbours may have nothing to do with it.
    """

    files: Files
    images: Files
    tables: Tables
    is_folder: bool


def discover(data: str | Path | pd.DataFrame, options: LayoutOptions) -> Discovery:
    """List a folder or a zip, the surroundings of a table, or the image folder of a DataFrame."""
    if isinstance(data, pd.DataFrame):
        if data.empty:
            raise LeaflightError("The DataFrame is empty.")
        images = narrow(Files(Path.cwd()), options.image_folder)
        return Discovery(images, images, Tables(given=[FrameTable("the DataFrame", images.root, data)]), False)
    path = existing(data)
    if is_folder := path.is_dir() or is_zip(path):
        files = list_files(path)
        if options.layout in ("folders", "filenames") or (options.label_pattern and not options.needs_table):
            files.tables = {name: table for name, table in files.tables.items() if is_sample_submission(name)}
        tables = collect_tables(files, options)
    elif is_image(str(path)):
        raise LeaflightError(f"{data} is one image. Give a folder of labelled images, a zip or a table.")
    else:
        files = list_files(path.parent, recursive=False, zips="none")
        tables = collect_tables(files, replace(options, table=path.name), only_beside=True)
        if not holds_pixels(tables.given[0], options, beside_images=True):
            files = list_files(path.parent, zips="named")
    return Discovery(files, narrow(files, options.image_folder), tables, is_folder)


def narrow(files: Files, image_folder: str | None) -> Files:
    """The images under a folder that the user named. The name may leave out wrapper folders."""
    if not image_folder or (folder := Path(image_folder).expanduser()) == Path():
        return files
    wanted = f"{folder.as_posix()}/"
    inside = {name: path for name, path in files.images.items() if name.startswith(wanted)} or {
        name: path for name, path in files.images.items() if f"/{wanted}" in name
    }
    return Files(files.root, inside) if inside else list_files(existing(files.root / folder))
