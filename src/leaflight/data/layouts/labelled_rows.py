"""From the rows of label tables and pixel tables to labelled images."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from leaflight.data.layouts.classes import given_classes, renames
from leaflight.data.layouts.label_cells import AmbiguousSeparatorError, label_parser
from leaflight.data.layouts.label_columns import find_label_columns, flags, indicator_matrix, split_column
from leaflight.data.layouts.layout import Findings, Labels, Part
from leaflight.data.layouts.names import Split
from leaflight.data.layouts.options import LayoutOptions
from leaflight.data.layouts.table import Table, rows_named
from leaflight.data.manifest import Manifest
from leaflight.errors import LeaflightError, some

# Fewer images than this with differing rows look like mistakes, and more like a table with one row per label.
_FEWEST_MULTILABEL_IMAGES = 3
_FEWEST_MULTILABEL_SHARE = 0.05
# What a spreadsheet shows where a formula found no label.
_FORMULA_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"}


class NoLabelsError(LeaflightError):
    """A table has no column that could hold labels."""


@dataclass
class Rows:
    """Rows of one table and the image of each. `cells` lacks the columns that hold ids, pixels or the split."""

    table: Table
    cells: pd.DataFrame
    images: Manifest

    def take(self, positions: Sequence[int]) -> "Rows":
        """The rows at the given positions."""
        return Rows(self.table, self.cells.iloc[list(positions)], self.images.take(positions))


def positions_by_split(splits: Sequence[Split]) -> dict[Split, list[int]]:
    """The positions that belong to each part of the data."""
    positions = defaultdict(list)
    for position, split in enumerate(splits):
        positions[split].append(position)
    return positions


def divide(
    cells: pd.DataFrame, table: Table, options: LayoutOptions, findings: Findings
) -> tuple[pd.DataFrame, dict[Split, list[int]]] | None:
    """The cells without their split column, and the positions of each part, if the table has such a column."""
    taken = [table.column(name, "label_columns") for name in options.label_columns or ()]
    if (found := split_column(cells, table.name, taken)) is None:
        return None
    findings.notes.append(f"The column {found[0]!r} of {table.name} gives the split.")
    return cells.drop(columns=found[0]), positions_by_split(found[1])


def add_labelled_rows(
    findings: Findings, rows: dict[Split, Rows], options: LayoutOptions, sample: Table | None
) -> tuple[list[str], str]:
    """Add a part for each set of rows. Returns the label columns, and a phrase that describes them."""
    columns = _label_columns(rows["train"], options, sample, findings)
    cells = {split: found for split in rows if (found := _label_cells(rows[split], columns, split)) is not None}
    if len(columns) > 1:
        findings.class_order = columns
        labels = {split: _from_indicators(each, rows[split].table.name) for split, each in cells.items()}
        phrase = f"labels in {len(columns)} columns of 0 and 1"
    else:
        labels, form = _from_text(cells, rows, options)
        phrase = f"labels in {columns[0]!r} {form}".strip()
    several = any(len(names or ()) > 1 for each in labels.values() for names in each)
    for split, each in rows.items():
        others = each.cells.drop(columns=[own for name in columns if (own := each.table.find_column(name))])
        part = Part(replace(each.images, columns=others), None, each.table.name, each.cells.index.tolist())
        if split in labels:
            part = _without_empty(part, labels[split], several, options, findings)
        findings.parts[split] = _merge_repeats(part, len(columns) == 1 and not several, options, findings)
    return columns, phrase


def _label_columns(train: Rows, options: LayoutOptions, sample: Table | None, findings: Findings) -> list[str]:
    table, cells = train.table, train.cells
    if options.label_columns:
        columns = [table.column(name, "label_columns") for name in options.label_columns]
        if taken := [column for column in columns if column not in cells]:
            raise LeaflightError(f"The column {taken[0]!r} of {table.name} gives the images (--data.label_columns).")
        return columns
    if options.group_column and (group_column := table.find_column(options.group_column)):
        cells = cells.drop(columns=group_column, errors="ignore")
    # A sample submission asks for the label columns by name.
    asked = {table.find_column(name) for name in sample.columns[1:]} if sample else set()
    if asked and asked <= set(cells.columns):
        columns = [column for column in cells.columns if column in asked]
    elif not (columns := find_label_columns(cells, table.name)):
        raise NoLabelsError(
            f"No column of {table.name} looks like labels. Its columns are {some(table.columns, 12)}. "
            "Choose with --data.label_columns."
        )
    if unused := [repr(column) for column in cells.columns if column not in columns and (cells[column] != "").any()]:
        findings.notes.append(f"Columns of {table.name} that are not read as labels: {some(unused)}.")
    return columns


def _label_cells(rows: Rows, columns: list[str], split: Split) -> pd.DataFrame | None:
    """The label columns of a part, or None for a test set without labels."""
    own = [rows.table.find_column(column) for column in columns]
    if None in own:
        if split == "test":
            return None
        raise LeaflightError(f"{rows.table.name} lacks the training table's label column {columns[own.index(None)]!r}.")
    cells = rows.cells[own].set_axis(columns, axis="columns")
    # Test tables often fill the label columns with one placeholder, such as nothing or -1.
    if split == "test" and len(values := set(cells.to_numpy().flat)) == 1 and values <= {"", "-1", "?", "0.5"}:
        return None
    return cells


def _from_indicators(cells: pd.DataFrame, name: str) -> list[Labels | None]:
    matrix, classes = indicator_matrix(cells, name), np.array(cells.columns, dtype=object)
    gaps = np.isnan(matrix).any(axis=1)
    return [None if gap else tuple(classes[row]) for row, gap in zip(matrix == 1, gaps, strict=True)]


def _from_text(
    cells: dict[Split, pd.DataFrame], rows: dict[Split, Rows], options: LayoutOptions
) -> tuple[dict[Split, list[Labels | None]], str]:
    columns = {split: frame.iloc[:, 0] for split, frame in cells.items()}
    distinct = [cell for cell in pd.concat(columns.values()).unique() if cell and cell not in _FORMULA_ERRORS]
    known = {*given_classes(options), *renames(options)}
    meaning: dict[str, Labels]
    if not known.issuperset(distinct) and all(re.fullmatch(r"(?i)[01]([.,]0+)?|true|false", cell) for cell in distinct):
        values = flags(pd.Series(distinct, dtype=object))
        meaning, form = {cell: (str(int(flag)),) for cell, flag in zip(distinct, values, strict=True)}, ""
    else:
        multilabel = None if options.task is None else options.task == "multilabel"
        try:
            parse, form = label_parser(distinct, separator=options.label_separator, known=known, multilabel=multilabel)
        except AmbiguousSeparatorError as error:
            places = {
                split: column.index[column.str.normalize("NFC") == error.cell] for split, column in columns.items()
            }
            split = next(split for split, numbers in places.items() if len(numbers))
            raise LeaflightError(
                f"In {rows_named(places[split])} of {rows[split].table.name}, {error} Set --data.label_separator "
                f"{error.separator!r} to split every cell, or --data.label_separator none to split none."
            ) from None
        meaning = {cell: parse(cell) for cell in distinct}
    return {split: [meaning.get(cell) for cell in column.tolist()] for split, column in columns.items()}, form


def _without_empty(
    part: Part, labels: list[Labels | None], several: bool, options: LayoutOptions, findings: Findings
) -> Part:
    """Deal with rows that have no label. None is an empty cell; an empty tuple is `[]` or a row of zeros."""
    part = replace(part, labels=[names or () for names in labels])
    none_is_plausible = several or options.task == "multilabel"
    empty = [position for position, names in enumerate(labels) if names is None or not (names or none_is_plausible)]
    if not empty or options.empty_labels == "none":
        return part
    if options.empty_labels == "error":
        raise LeaflightError(
            f"The label is missing in {part.locate(empty)}. Fill it in, leave such rows out with --data.empty_labels "
            "skip, or read them as images that have none of the labels with --data.empty_labels none."
        )
    left_out = part.images.take(empty)
    files = () if isinstance(left_out.sources, np.ndarray) else left_out.sources
    findings.skip(left_out.ids, f"no label in {part.origin}", files)
    return part.take(sorted(set(range(len(labels))) - set(empty)))


def _merge_repeats(part: Part, one_label_a_row: bool, options: LayoutOptions, findings: Findings) -> Part:
    """Give each image one entry, however many rows name it."""
    if isinstance(part.images.sources, np.ndarray):
        return part
    by_image = defaultdict(list)
    for position, source in enumerate(part.images.sources):
        by_image[str(source)].append(position)
    if len(by_image) == len(part.images):
        return part
    merged = part.take([positions[0] for positions in by_image.values()])
    if (labels := part.labels) is None:
        return merged
    new_names = renames(options)
    differing = [
        positions
        for positions in by_image.values()
        if len({frozenset(new_names.get(name, name) for name in labels[position]) for position in positions}) > 1
    ]
    if not differing:
        findings.notes.append(f"Repeated rows of {part.origin} count once: {len(labels) - len(by_image):,} dropped.")
        return merged
    common = len(differing) >= max(_FEWEST_MULTILABEL_IMAGES, _FEWEST_MULTILABEL_SHARE * len(by_image))
    if not one_label_a_row or not (
        options.task == "multilabel" or (options.task is None and common and len(set(labels)) > 2)
    ):
        first = differing[0]
        raise LeaflightError(
            f"Rows contradict each other for {len(differing):,} of the images. {part.images.ids[first[0]]!r} is "
            f"{' and '.join(dict.fromkeys(repr(' '.join(labels[position])) for position in first))} in "
            f"{part.locate(first)}. Keep one row for each image"
            + (", or use --data.task multilabel if the table has one row per label." if one_label_a_row else ".")
        )
    findings.notes.append(f"{part.origin} has one row per label: {len(differing):,} images have several.")
    united = [tuple({name: 0 for each in positions for name in labels[each]}) for positions in by_image.values()]
    return replace(merged, labels=united)
