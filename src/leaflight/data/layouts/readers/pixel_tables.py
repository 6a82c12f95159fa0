"""A table with an image in each row: a column for each pixel, or all the pixels in one cell."""

from dataclasses import replace

from leaflight.data.layouts.columns.labelled_rows import Rows
from leaflight.data.layouts.columns.pixel_table import holds_pixels, read_pixel_rows
from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.embedded import EmbeddedReader
from leaflight.data.layouts.table import Table


class PixelTables(EmbeddedReader):
    """Recognises pixels in the tables that other readers have opened."""

    name, kind, order = "pixels", "pixel table", 70

    def opens(self, data: Discovery) -> bool:
        return bool(data.unread or data.tables.given) and not data.options.labels_in_paths

    def usable(self, data: Discovery) -> list[Table]:
        tables = (table for table in data.tables.every if table.header)
        return [table for table in tables if holds_pixels(table, data.options, beside_images=bool(data.images.images))]

    def rows(self, data: Discovery, table: Table) -> Rows:
        before = data.trained.pixel_shape if data.trained else ()
        is_oblong = before and before[0] != before[1] and not data.options.pixel_shape
        return read_pixel_rows(table, replace(data.options, pixel_shape=before) if is_oblong else data.options)
