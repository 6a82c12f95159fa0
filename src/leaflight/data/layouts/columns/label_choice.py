"""Who has the say on a table's label columns: the user, a model's training data, the format, or the cells."""

import pandas as pd

from leaflight.data.layouts.classes import given_classes, renames
from leaflight.data.layouts.columns.indicators import is_indicator
from leaflight.data.layouts.columns.label_columns import find_label_columns, names_a_group
from leaflight.data.layouts.columns.labelled_rows import Rows
from leaflight.data.layouts.columns.presence import presence_column
from leaflight.data.layouts.layout import Findings
from leaflight.data.layouts.names import is_label_name
from leaflight.data.layouts.options import LayoutOptions
from leaflight.data.layouts.spec import LayoutSpec
from leaflight.data.layouts.table import NUMBER, Table
from leaflight.errors import LeaflightError, quoted, some


class NoLabelsError(LeaflightError):
    """A table has no column that could hold labels."""


def own_columns(table: Table, cells: pd.DataFrame, wanted: tuple[str, ...] | list[str]) -> list[str]:
    """Some columns as this table spells them. Empty unless it has them all."""
    found = [column for name in wanted if (column := table.find_column(name)) and column in cells]
    return found if len(found) == len(wanted) else []


def settle_label_columns(train: Rows, options: LayoutOptions, sample: Table | None, findings: Findings) -> list[str]:
    """The label columns of the training table, which are recorded with the others."""
    table, cells = train.table, train.cells
    if options.label_columns:
        columns = [table.column(name, "label_columns") for name in options.label_columns]
        if taken := [column for column in columns if column not in cells]:
            raise LeaflightError(f"The column {taken[0]!r} of {table.name} gives the images (--data.label_columns).")
    elif findings.trained and findings.trained.label_columns:
        columns = own_columns(table, cells, findings.trained.label_columns)
        columns = columns or _stand_in(train, findings.trained, options, findings)
    else:
        columns = _inferred(train, options, sample)
    used = [*columns, presence_column(cells, columns[0], train.images.sources) if len(columns) == 1 else None]
    if unused := [quoted(name) for name in cells.columns if name not in used and (cells[name] != "").any()]:
        findings.notes.append(f"Columns of {table.name} that are not read as labels: {some(unused)}.")
    others = tuple(column for column in cells.columns if column not in columns)
    findings.record(table=table.name, label_columns=tuple(columns), other_columns=others)
    if len(columns) == 1 and (names := table.class_names.get(columns[0])):
        findings.record(class_names=names)
    return columns


def _inferred(train: Rows, options: LayoutOptions, sample: Table | None) -> list[str]:
    table, cells = train.table, train.cells
    if options.group_column and (group_column := table.find_column(options.group_column)):
        cells = cells.drop(columns=group_column, errors="ignore")
    # A sample submission asks for the label columns by name.
    if sample and (asked := own_columns(table, cells, sample.columns[1:])):
        return [column for column in cells.columns if column in asked]
    if columns := own_columns(table, cells, table.label_columns) or find_label_columns(cells, table.name):
        return columns
    offered = [column for column in cells.columns if not names_a_group(column)]
    raise NoLabelsError(
        f"No column of {table.name} looks like labels. "
        + (f"Choose among {some(offered, 12)} with --data.label_columns." if offered else "Add one.")
    )


def _stand_in(train: Rows, trained: LayoutSpec, options: LayoutOptions, findings: Findings) -> list[str]:
    """The same labels under another header. Another column of numbers could be taken for them without any error."""
    cells, name = train.cells, train.table.name
    passed_over = {column.casefold() for column in trained.other_columns}
    known = {*given_classes(options), *renames(options), *trained.label_columns}
    try:
        columns = _inferred(train, options, None)
    except LeaflightError:
        columns = []
    if len(columns) > 1:
        fits = known.issuperset(columns) and len(trained.label_columns) == 1
    elif fits := bool(columns) and columns[0].casefold() not in passed_over:
        labels = cells[columns[0]]
        is_generic = columns[0].startswith("column ") or is_label_name(columns[0])
        fits = is_generic or not (is_indicator(labels) or all(NUMBER.fullmatch(cell) for cell in labels.unique()))
    if not fits:
        missing = [column for column in trained.label_columns if not train.table.find_column(column)]
        raise LeaflightError(
            f"The model learnt its labels from {some(map(quoted, missing or trained.label_columns))}, which {name} "
            f"lacks. Its columns are {some(train.table.columns, 12)}. If the same labels are among them, choose with "
            "--data.label_columns."
        )
    findings.notes.append(f"{some(map(quoted, columns))} of {name} stands in for {some(trained.label_columns)}.")
    return columns
