"""Choosing the layout of labelled data."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from leaflight.data.layouts.arrays import read_arrays
from leaflight.data.layouts.classes import assemble
from leaflight.data.layouts.discovery import Discovery, discover
from leaflight.data.layouts.files import folder_of
from leaflight.data.layouts.folders import read_folders
from leaflight.data.layouts.image_ids import ImageFinder
from leaflight.data.layouts.label_table import no_ids_error, read_label_table
from leaflight.data.layouts.labelled_rows import NoLabelsError
from leaflight.data.layouts.layout import Findings, Layout
from leaflight.data.layouts.names import is_label_name
from leaflight.data.layouts.options import AUTOMATIC, LayoutOptions
from leaflight.data.layouts.pixel_table import read_pixel_tables
from leaflight.data.layouts.spec import LayoutSpec
from leaflight.data.layouts.submission import add_test_images
from leaflight.errors import LeaflightError, some


def read_layout(
    data: str | Path | pd.DataFrame | tuple[np.ndarray, ArrayLike],
    options: LayoutOptions = AUTOMATIC,
    trained: LayoutSpec | None = None,
) -> Layout:
    """Find the images and labels of a data set, without decoding any image.

    Args:
        data: A folder, a zip, a table, a DataFrame, or a pair of images and labels.
        options: Overrides for what is otherwise inferred.
        trained: How a model's training data was read. Its choices hold wherever they apply and `options` are silent.

    Raises:
        LeaflightError: If the data is ambiguous or unusable. The message names the option that settles it.
    """
    options = trained.beneath(options) if trained else options
    if isinstance(data, tuple) and len(data) == 2:
        return assemble(read_arrays(data[0], data[1], options), options, "the array")
    if not isinstance(data, str | Path | pd.DataFrame):
        raise LeaflightError(f"Data is a path, a DataFrame or a pair (images, labels), not a {type(data).__name__}.")
    name = "the DataFrame" if isinstance(data, pd.DataFrame) else data
    found = discover(data, options)
    findings = read_pixel_tables(found.tables, options, beside_images=bool(found.images.images))
    if findings is None:
        if options.layout == "pixels":
            raise LeaflightError(f"Found no table in {name} with numbered pixel columns, such as pixel0, pixel1, ...")
        findings = _read_image_files(found, options, name)
    if found.is_folder:
        findings.notes += found.files.notes + found.tables.faults
    return assemble(findings, options, name)


def _read_image_files(found: Discovery, options: LayoutOptions, name: str | Path) -> Findings:
    tables, everywhere = found.tables, ImageFinder(found.files)
    finder = everywhere if found.images is found.files else ImageFinder(found.images)
    if not set(found.images.images.values()) <= set(found.files.images.values()):
        everywhere = finder
    try:
        findings = read_label_table(tables, finder, everywhere, options)
    except NoLabelsError as error:
        if tables.given or options.needs_table:
            raise
        try:
            findings = _read_without_table(found, options)
        except LeaflightError:
            raise error from None
    if findings is None:
        _refuse_unmatched_labels(found, finder, options, name)
        findings = _read_without_table(found, options)
    add_test_images(findings, tables.sample, everywhere)
    _skip_unused(findings, found, everywhere)
    return findings


def _refuse_unmatched_labels(found: Discovery, finder: ImageFinder, options: LayoutOptions, name: str | Path) -> None:
    """Do not fall back on folder or file names when a table was meant to give the labels."""
    tables = found.tables
    meant = tables.given or [
        table
        for table in tables.others
        if options.needs_table or not found.images.images or tables.split_of(table) == "train"
    ]
    if meant:
        raise no_ids_error(meant[0], finder)
    if options.needs_table or not found.images.images:
        missing = "table" if found.images.images else "images or pixel table"
        raise LeaflightError(" ".join([f"Found no {missing} in {name}.", *tables.faults, *found.files.notes[:3]]))


def _read_without_table(found: Discovery, options: LayoutOptions) -> Findings:
    tables = found.tables
    try:
        findings = read_folders(found.images, options)
    except LeaflightError as error:
        likeliest = sorted(tables.others, key=lambda table: not is_label_name(table.name))[:1]
        causes = [str(no_ids_error(table, ImageFinder(found.images))) for table in likeliest] + tables.faults
        if not causes:
            raise
        raise LeaflightError(f"{causes[0]} {error}") from None
    if tables.others:
        findings.notes.append(
            f"Tables that give no labels for these images: {some(each.name for each in tables.others)}."
        )
    return findings


def _skip_unused(findings: Findings, found: Discovery, finder: ImageFinder) -> None:
    used = findings.used_files() | findings.skipped_files
    images = found.images.images
    homes = {folder_of(name) for name, path in images.items() if path in used}
    unused = [
        name for name, path in images.items() if path not in used and (found.is_folder or folder_of(name) in homes)
    ]
    unasked = {name for name in unused if finder.split_of(name) == "test" and findings.sample_submission is not None}
    findings.skip([name for name in unused if name in unasked], "not in the sample submission")
    findings.skip([name for name in unused if name not in unasked], "no row in the table")
