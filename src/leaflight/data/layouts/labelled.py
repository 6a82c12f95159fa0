"""Reading labelled data: the first reader that finds labels gives them, and the side files are joined to those."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from leaflight.data.layouts.arrays import read_arrays
from leaflight.data.layouts.classes import assemble
from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.embedded import EmbeddedReader
from leaflight.data.layouts.files import folder_of
from leaflight.data.layouts.layout import Findings, Layout
from leaflight.data.layouts.listings.joining import join_side_files
from leaflight.data.layouts.listings.label_table import read_label_table
from leaflight.data.layouts.listings.main_table import main_listing
from leaflight.data.layouts.opening import discover
from leaflight.data.layouts.options import AUTOMATIC, LayoutOptions
from leaflight.data.layouts.reader import NamedReader
from leaflight.data.layouts.spec import LayoutSpec
from leaflight.data.layouts.unreadable import account_for_unread, no_ids_error, refuse_empty
from leaflight.errors import LeaflightError


def read_layout(
    data: str | Path | pd.DataFrame | tuple[np.ndarray, ArrayLike],
    options: LayoutOptions = AUTOMATIC,
    trained: LayoutSpec | None = None,
) -> Layout:
    """Find the images and labels of a data set, without decoding the images.

    Args:
        data: A folder, an archive, a table, a DataFrame, or a pair of images and labels.
        options: Overrides for what is otherwise inferred.
        trained: How a model's training data was read. Its choices hold wherever they apply and `options` are silent.

    Raises:
        LeaflightError: If the data is ambiguous or unusable. The message names the option that settles it.
    """
    options = trained.beneath(options) if trained else options
    if isinstance(data, tuple) and len(data) == 2:
        return assemble(read_arrays(data[0], data[1], options, trained), options, "the array")
    if not isinstance(data, str | Path | pd.DataFrame):
        raise LeaflightError(f"Data is a path, a DataFrame or a pair (images, labels), not a {type(data).__name__}.")
    found = discover(data, options, trained)
    named, findings = _first_to_read(found)
    if not isinstance(named.reader, EmbeddedReader) and findings.used_files():
        join_side_files(findings, found)
        _skip_unused(findings, found)
        findings.notes += account_for_unread(found, from_paths=not findings.tables)
    findings.notes += found.notes
    if found.is_folder:
        findings.skipped += found.left_out.skipped
        findings.notes += found.left_out.notes + found.files.notes + found.tables.faults
    findings.record(reader=findings.spec.reader or named.name, image_folder=options.image_folder)
    return assemble(findings, options, found.name)


def _first_to_read(found: Discovery) -> tuple[NamedReader, Findings]:
    chosen = found.options.layout
    for named in found.readers:
        if chosen in ("auto", named.name):
            with named.blamed():
                findings = named.reader.read(found)
            # A reader that was asked for by name may only have turned its files into tables.
            if findings is None and chosen not in ("auto", "pixels") and (main := main_listing(found)):
                findings = read_label_table(main, found)
            if findings is not None:
                return named, findings
    if chosen == "pixels":
        raise LeaflightError(f"Found no table in {found.name} with numbered pixel columns, such as pixel0, pixel1, ...")
    if unmatched := [table for table in found.listings.unmatched if chosen in ("auto", "table", table.reader)]:
        raise no_ids_error(unmatched[0], found.finder)
    if not found.images.images:
        refuse_empty(found)
    causes = [*found.tables.faults, *(str(error) for _, error in found.listings.faults), *found.files.notes[:3]]
    wanted = "table" if chosen in ("auto", "table") else f"labels that --data.layout {chosen} reads"
    raise LeaflightError(" ".join([f"Found no {wanted} in {found.name}.", *causes]))


def _skip_unused(findings: Findings, found: Discovery) -> None:
    used = findings.used_files() | findings.skipped_files
    images, finder = found.images.images, found.everywhere
    homes = {folder_of(name) for name, path in images.items() if path in used}
    unused = [
        name for name, path in images.items() if path not in used and (found.is_folder or folder_of(name) in homes)
    ]
    unasked = {name for name in unused if finder.split_of(name) == "test" and findings.sample_submission is not None}
    findings.skip([name for name in unused if name in unasked], "not in the sample submission")
    findings.skip([name for name in unused if name not in unasked], "no row in the table")
