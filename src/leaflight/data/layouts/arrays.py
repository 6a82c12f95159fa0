"""Images and labels that are already in memory."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from leaflight.data.layouts.classes import given_classes
from leaflight.data.layouts.columns.label_choice import settle_label_columns
from leaflight.data.layouts.columns.labelled_rows import Rows, add_labelled_rows
from leaflight.data.layouts.layout import Findings
from leaflight.data.layouts.options import LayoutOptions
from leaflight.data.layouts.pixels import as_images
from leaflight.data.layouts.spec import LayoutSpec
from leaflight.data.layouts.table import FrameTable, as_text
from leaflight.data.manifest import Manifest
from leaflight.errors import LeaflightError


def array_manifest(images: ArrayLike, options: LayoutOptions, name: str = "the image array") -> Manifest:
    """The images of an array, with ids that count from 1."""
    try:
        array = np.asarray(images)
    except ValueError as error:
        raise LeaflightError("The images of an array must all have the same size.") from error
    pixels = as_images(array, options.pixel_shape, name)
    return Manifest([str(number) for number in range(1, len(pixels) + 1)], pixels)


def _label_frame(labels: ArrayLike, classes: list[str]) -> pd.DataFrame:
    if isinstance(labels, pd.DataFrame):
        return labels.reset_index(drop=True)
    values = np.asarray(labels, dtype=object)
    if values.ndim == 0:
        raise LeaflightError("The labels must be a sequence with one entry for each image.")
    if values.ndim == 2 and values.shape[1] > 1 and not any(isinstance(value, str) for value in values.flat):
        return pd.DataFrame(values, columns=classes if len(classes) == values.shape[1] else None)
    texts = [as_text(value) for value in (values[:, 0] if values.shape[1:] == (1,) else values)]
    # Numbers beside named classes are positions, as in scikit-learn's `target` and `target_names`.
    positions = {str(position): name for position, name in enumerate(classes)}
    if set(texts) <= set(positions) and not any(name.isdigit() for name in classes):
        texts = [positions[text] for text in texts]
    return pd.DataFrame({"label": texts})


def array_rows(manifest: Manifest, labels: ArrayLike, name: str, classes: list[str]) -> Rows:
    """Images with their labels: names, numbers, lists of names, a 0/1 matrix, or a DataFrame."""
    table = FrameTable(name, Path.cwd(), _label_frame(labels, classes))
    numbered = dict(table.rows())
    if len(numbered) != len(manifest):
        raise LeaflightError(f"There are {len(manifest):,} images, but {len(numbered):,} labels ({name}).")
    if not isinstance(labels, pd.DataFrame):
        table.label_columns = table.columns
    cells = pd.DataFrame(list(numbered.values()), index=list(numbered), columns=table.columns, dtype=object)
    return Rows(table, cells, manifest)


def read_arrays(images: ArrayLike, labels: ArrayLike, options: LayoutOptions, trained: LayoutSpec | None) -> Findings:
    """Read a pair of images and labels."""
    rows = array_rows(array_manifest(images, options), labels, "the labels", given_classes(options))
    height, width = np.asarray(rows.images.sources).shape[1:3]
    findings = Findings(f"an array of {height} x {width} images", spec=LayoutSpec("arrays"), trained=trained)
    columns = rows.table.label_columns or settle_label_columns(rows, options, None, findings)
    add_labelled_rows(findings, {"train": rows}, columns, options)
    return findings
