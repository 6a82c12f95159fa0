"""From the rows of label tables and pixel tables to labelled images."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from leaflight.data.layouts.classes import given_classes, renames, renumbering
from leaflight.data.layouts.columns.indicators import are_votes, flag_matrices, flags, is_indicator, most_voted
from leaflight.data.layouts.columns.presence import present_labels
from leaflight.data.layouts.columns.repeats import merge_repeats
from leaflight.data.layouts.label_cells import AmbiguousSeparatorError, label_parser
from leaflight.data.layouts.layout import Findings, Labels, Part
from leaflight.data.layouts.names import Split
from leaflight.data.layouts.options import LayoutOptions
from leaflight.data.layouts.table import Table, rows_named
from leaflight.data.manifest import Manifest
from leaflight.errors import LeaflightError, quoted

# What a spreadsheet shows where a formula found no label.
_FORMULA_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"}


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


def add_labelled_rows(findings: Findings, rows: dict[Split, Rows], columns: list[str], options: LayoutOptions) -> str:
    """Add a part for each set of rows, with its labels from these columns. Returns a phrase that describes them."""
    cells = {split: found for split in rows if (found := _label_cells(rows[split], columns, split)) is not None}
    first = next(iter(cells.values()))
    if len(columns) > 1 and are_votes(first):
        labels = {split: most_voted(each) for split, each in cells.items()}
        phrase = f"labels by the largest of {len(columns)} columns"
    elif len(columns) > 1 or (options.uncertain_labels and is_indicator(first.iloc[:, 0])):
        rows = dict(rows)
        labels = _from_flags(cells, rows, options, findings)
        phrase = f"labels in {len(columns)} columns of 0 and 1" if columns[1:] else f"labels in {quoted(columns[0])}"
    else:
        rows, labels = dict(rows), _from_text(cells, rows, options, findings)
        for split, numbered in labels.items():
            each = rows[split]
            column = each.table.find_column(columns[0]) or columns[0]
            if (standard := findings.spec.class_names) and (listed := each.table.class_names.get(column)):
                codes = renumbering(listed, standard)
                labels[split] = [names and tuple(codes.get(code, code) for code in names) for names in numbered]
            if present := present_labels(each.cells, column, each.images.sources, labels[split]):
                flag, by_row = present
                findings.notes.append(f"{quoted(flag)} in {each.table.name} says which labels are present.")
                rows[split] = replace(each, cells=each.cells.drop(columns=flag)).take(list(by_row))
                labels[split] = list(by_row.values())
        phrase = f"labels in {quoted(columns[0])}"
        if (mark := findings.spec.label_separator) not in (None, "none"):
            phrase += " split by spaces" if mark == " " else f" split by {mark!r}"
    if len(columns) > 1:
        findings.class_order = columns
    several = findings.task == "multilabel" or any(len(names or ()) > 1 for each in labels.values() for names in each)
    for split, each in rows.items():
        others = each.cells.drop(columns=[own for name in columns if (own := each.table.find_column(name))])
        part = Part(replace(each.images, columns=others), None, each.table.name, each.cells.index.tolist())
        if split in labels:
            part = _without_empty(part, labels[split], several, options, findings)
        findings.parts[split] = merge_repeats(part, len(columns) == 1 and not several, options, findings)
    return phrase


def is_placeholder(cells: pd.DataFrame) -> bool:
    """Test tables often fill the label columns with one value, such as nothing or -1."""
    return len(values := set(cells.to_numpy().flat)) == 1 and values <= {"", "-1", "?", "0.5"}


def _label_cells(rows: Rows, columns: list[str], split: Split) -> pd.DataFrame | None:
    """The label columns of a part, or None for a test set without labels."""
    own = [rows.table.find_column(column) for column in columns]
    if None in own:
        if split == "test":
            return None
        missing = columns[own.index(None)]
        raise LeaflightError(f"{rows.table.name} lacks the training table's label column {quoted(missing)}.")
    cells = rows.cells[own].set_axis(columns, axis="columns")
    if split == "test" and is_placeholder(cells):
        return None
    return cells


def _from_flags(
    cells: dict[Split, pd.DataFrame], rows: dict[Split, Rows], options: LayoutOptions, findings: Findings
) -> dict[Split, list[Labels | None]]:
    """The labels of each part. Rows that are to be skipped as uncertain leave `rows`."""
    labels: dict[Split, list[Labels | None]] = {}
    names = {split: rows[split].table.name for split in cells}
    for split, matrix in flag_matrices(cells, names, options, findings).items():
        if (uncertain := (matrix == -1).any(axis=1)).any():
            left_out = Part(rows[split].images.take(np.flatnonzero(uncertain)))
            findings.skip(left_out.images.ids, f"an uncertain label in {names[split]}", left_out.files)
            rows[split], matrix = rows[split].take(np.flatnonzero(~uncertain).tolist()), matrix[~uncertain]
        classes = np.array(cells[split].columns, dtype=object)
        gaps = np.isnan(matrix).any(axis=1) & (options.empty_labels != "none")
        if len(classes) == 1:
            classes, matrix = np.array(["0", "1"], dtype=object), np.hstack([matrix == 0, matrix == 1])
        labels[split] = [None if gap else tuple(classes[row]) for row, gap in zip(matrix == 1, gaps, strict=True)]
    return labels


def _from_text(
    cells: dict[Split, pd.DataFrame], rows: dict[Split, Rows], options: LayoutOptions, findings: Findings
) -> dict[Split, list[Labels | None]]:
    columns = {split: frame.iloc[:, 0] for split, frame in cells.items()}
    distinct = [cell for cell in pd.concat(columns.values()).unique() if cell and cell not in _FORMULA_ERRORS]
    known = {*given_classes(options), *renames(options)}
    if findings.spec.class_names:
        distinct = [cell for cell in distinct if cell != "-1"]  # The number of no class.
    meaning: dict[str, Labels]
    if not known.issuperset(distinct) and all(re.fullmatch(r"(?i)[01]([.,]0+)?|true|false", cell) for cell in distinct):
        values = flags(pd.Series(distinct, dtype=object))
        meaning = {cell: (str(int(flag)),) for cell, flag in zip(distinct, values, strict=True)}
    else:
        multilabel = None if options.task is None else options.task == "multilabel"
        before = findings.trained.label_separator if findings.trained else None
        applies = before and any(before in cell for cell in distinct if cell not in known)
        given = options.label_separator or (before if applies or before == "none" else None)
        try:
            parse, separator = label_parser(distinct, separator=given, known=known, multilabel=multilabel)
        except AmbiguousSeparatorError as error:
            places = {
                split: column.index[column.str.normalize("NFC") == error.cell] for split, column in columns.items()
            }
            split = next(split for split, numbers in places.items() if len(numbers))
            raise LeaflightError(
                f"In {rows_named(places[split])} of {rows[split].table.name}, {error} Set --data.label_separator "
                f"{error.separator!r} to split every cell, or --data.label_separator none to split none."
            ) from None
        findings.record(label_separator=given or separator)
        meaning = {cell: parse(cell) for cell in distinct}
    return {split: [meaning.get(cell) for cell in column.tolist()] for split, column in columns.items()}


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
    left_out = part.take(empty)
    findings.skip(left_out.images.ids, f"no label in {part.origin}", left_out.files)
    return part.take(sorted(set(range(len(labels))) - set(empty)))
