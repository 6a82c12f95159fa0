"""Layouts whose tables hold the images themselves: as pixels, arrays or encoded files."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from leaflight.data.layouts.columns.label_choice import settle_label_columns
from leaflight.data.layouts.columns.labelled_rows import Rows, add_labelled_rows, positions_by_split
from leaflight.data.layouts.columns.pixel_table import holds_pixels
from leaflight.data.layouts.columns.split_columns import split_column
from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.layout import Findings
from leaflight.data.layouts.names import Split
from leaflight.data.layouts.options import LayoutOptions
from leaflight.data.layouts.reader import Reader
from leaflight.data.layouts.submission import order_test_rows
from leaflight.data.layouts.table import RowTable, Table
from leaflight.data.manifest import Manifest
from leaflight.errors import LeaflightError, quoted, some


class ImageTable(RowTable):
    """Stands for files with images inside, which are loaded only if they are chosen."""

    def __init__(self, name: str, files: list[str], load: Callable[[], Rows]) -> None:
        super().__init__(name, Path(), [], [])
        self.files, self.load = files, load


def holds_images(table: Table, options: LayoutOptions, *, beside_images: bool) -> bool:
    """Whether a table needs no image files."""
    return isinstance(table, ImageTable) or holds_pixels(table, options, beside_images=beside_images)


class EmbeddedReader(Reader):
    """A reader whose `gather` returns an `ImageTable` for each part of the data.

    Attributes:
        name: That of its entry point.
        kind: What a description calls its files.
    """

    name: str
    kind: str

    def usable(self, data: Discovery) -> list[Table]:
        """The tables that are this reader's."""
        return [table for table in data.tables.every if isinstance(table, ImageTable) and table.reader == self.name]

    def rows(self, data: Discovery, table: Table) -> Rows:
        """One of those, loaded."""
        assert isinstance(table, ImageTable)
        return table.load()

    def read(self, data: Discovery) -> Findings | None:
        if not (usable := self.usable(data)) or self.gives_way(data) or not (chosen := data.tables.by_part(usable)):
            return None
        options, findings = data.options, data.begin()
        rows: dict[Split, Rows] = {split: self.rows(data, table) for split, table in chosen.items()}
        main, size = rows["train"], _common_size(rows, findings)
        if options.id_column:
            main.table.column(options.id_column, "id_column")
        taken = [main.table.column(name, "label_columns") for name in options.label_columns or ()]
        if divided := split_column(main.cells, main.table.name, taken + main.table.label_columns):
            findings.notes.append(f"The column {some(map(quoted, divided[0]))} of {main.table.name} gives the split.")
            rows["train"] = everything = replace(main, cells=main.cells.drop(columns=divided[0]))
            if "train" in divided[1]:
                rows |= {split: everything.take(each) for split, each in positions_by_split(divided[1]).items()}
        columns = settle_label_columns(rows["train"], options, data.tables.sample, findings)
        phrase = add_labelled_rows(findings, rows, columns, options)
        if data.tables.sample and "test" in rows:
            order_test_rows(findings, data.tables.sample)
        findings.tables = list(chosen.values())
        if unused := [table.name for table in data.tables.others if table not in findings.tables and data.is_folder]:
            findings.notes.append(f"Tables that are not used: {some(unused)}.")
        findings.description = f"{self.kind} {chosen['train'].name} ({size}{phrase})"
        return findings

    def gives_way(self, data: Discovery) -> bool:
        """Image files that a table labels say more than a small copy of them does."""
        if data.options.layout != "auto" or data.tables.given or data.options.pixel_shape or not data.images.images:
            return False
        return any(listing.evidence and len(listing.images) > 1 for listing in data.listings.found)

    def unlabelled(self, data: Discovery) -> Manifest | None:
        usable = [table for table in self.usable(data) if table in data.tables.given or not data.tables.given]
        usable = [table for table in usable if data.tables.role_of(table).split == "test"] or usable
        if len(usable) > 1:
            raise LeaflightError(f"Several tables hold images: {some(each.name for each in usable)}. Set --data.table.")
        return self.rows(data, usable[0]).images if usable else None


def _common_size(rows: dict[Split, Rows], findings: Findings) -> str:
    main = rows["train"]
    if not isinstance(main.images.sources, np.ndarray):
        return ""
    shape = main.images.sources.shape[1:]
    for each in rows.values():
        if (other := np.asarray(each.images.sources).shape[1:]) != shape:
            raise LeaflightError(
                f"The images of {each.table.name} are {other}, but those of {main.table.name} are {shape}."
            )
    findings.record(pixel_shape=tuple(shape))
    return f"{shape[0]} x {shape[1]} {'colour' if len(shape) == 3 else 'grey'}, "
