"""The layout with a table of labels beside the images."""

import re
from collections import Counter

from leaflight.data.layouts.files import common_folder, folder_of
from leaflight.data.layouts.image_ids import ImageFinder
from leaflight.data.layouts.labelled_rows import Rows, add_labelled_rows, divide, positions_by_split
from leaflight.data.layouts.layout import Findings, Part
from leaflight.data.layouts.names import Split, is_label_name, splits_of
from leaflight.data.layouts.options import LayoutOptions
from leaflight.data.layouts.table import Table, rows_named
from leaflight.data.layouts.table_files import Tables
from leaflight.data.manifest import Manifest
from leaflight.errors import LeaflightError, some


def no_ids_error(table: Table, finder: ImageFinder) -> LeaflightError:
    """The error for a table in which no column names an image."""
    first = table.text(1)
    if first.empty:
        return LeaflightError(f"{table.name} has no rows below its header.")
    images = (
        f"the images are named like {some(finder.files.images, 2)}" if finder.files.images else "no image was found"
    )
    return LeaflightError(
        f"No column of {table.name} names image files. Its first row is {some(map(repr, first.iloc[0]))}, and "
        f"{images} in {finder.files.root}. Set --data.image_folder or --data.id_column."
    )


def read_label_table(
    tables: Tables, finder: ImageFinder, test_finder: ImageFinder, options: LayoutOptions
) -> Findings | None:
    """Read the table whose ids name images, with those for validation and test. None if there is no such table."""
    id_columns = {}
    for table in tables.given + tables.others:
        if column := (test_finder if _is_held_out(table, tables) else finder).id_column(table, options):
            id_columns[table] = column
    # Without a table of training labels, test.csv only lists the test images of another layout.
    has_main = any(not _is_held_out(table, tables) for table in id_columns)
    usable = [table for table in id_columns if has_main or len(table.header) > 1]
    if not (chosen := tables.choose(usable)):
        return None
    main, findings = chosen["train"], Findings()
    if options.id_column:
        main.column(options.id_column, "id_column")
    # A lone val.csv or test.csv does not label the images that lie outside its folder.
    if (
        _is_held_out(main, tables)
        and len(set(map(finder.split_of, finder.files.images))) > 1
        and not options.needs_table
    ):
        return None
    rows, names = _read_rows(main, id_columns[main], tables.split_of(main), finder, options, findings)
    for split in ("val", "test"):
        if (held_out := chosen.get(split)) and split not in rows:
            rows[split] = _held_out_rows(held_out, id_columns[held_out], split, test_finder, findings)
    if "val" not in rows and (
        unmatched := [each for each in tables.others if each not in id_columns and tables.split_of(each) == "val"]
    ):
        raise no_ids_error(unmatched[0], test_finder)
    if unused := [table.name for table in tables.others if all(table is not each.table for each in rows.values())]:
        findings.notes.append(f"Tables that are not used: {some(unused)}.")
    columns, phrase = add_labelled_rows(findings, rows, options, tables.sample)
    if not options.needs_table and not any(map(is_label_name, columns)):
        _check_against_folders(findings.parts["train"], names, main, columns)
    _keep_held_out_apart(findings)
    home = "/".join(common_folder({folder_of(name) for name in names}))
    beside = f" beside {home}/" if home and names[0] in finder.files.images else ""
    findings.description = f"table {main.name} (ids in {id_columns[main]!r}, {phrase}){beside}"
    return findings


def _is_held_out(table: Table, tables: Tables) -> bool:
    return table not in tables.given and tables.split_of(table) in ("val", "test")


def _rows_with_ids(table: Table, id_column: str, findings: Findings) -> Rows:
    cells = table.text()
    if len(nameless := cells.index[cells[id_column] == ""]):
        findings.notes.append(f"Ignored {rows_named(nameless)} of {table.name}, where {id_column!r} is empty.")
        findings.skipped += [(f"{table.name} row {number}", "no id") for number in nameless]
        cells = cells.drop(index=nameless)
    if len(cells) > 1 and re.fullmatch(r"(?i)(grand )?totals?:?|sum:?", cells[id_column].tolist()[-1]):
        findings.notes.append(f"Ignored row {cells.index[-1]} of {table.name}, which holds totals.")
        cells = cells.iloc[:-1]
    ids = cells[id_column].tolist()
    return Rows(table, cells.drop(columns=id_column), Manifest(ids, [table.folder] * len(ids)))


def _locate(rows: Rows, split: Split | None, finder: ImageFinder) -> list[str | None]:
    names = finder.find(ids := rows.images.ids, rows.table, split)
    rows.images = Manifest(ids, finder.sources(ids, names))
    return names


def _held_out_rows(table: Table, id_column: str, split: Split, finder: ImageFinder, findings: Findings) -> Rows:
    rows = _rows_with_ids(table, id_column, findings)
    _locate(rows, split, finder)
    return rows


def _read_rows(
    table: Table,
    id_column: str,
    named_for: Split | None,
    finder: ImageFinder,
    options: LayoutOptions,
    findings: Findings,
) -> tuple[dict[Split, Rows], list[str]]:
    """The main table's rows, divided by a split column or else by their images' folders, and the images found."""
    everything = _rows_with_ids(table, id_column, findings)
    if divided := divide(everything.cells, table, options, findings):
        everything.cells, positions = divided
        rows = {split: everything.take(each) for split, each in positions.items()}
        names = [name for split, each in rows.items() for name in _locate(each, split, finder)]
    else:
        names = _locate(everything, named_for, finder)
        positions = positions_by_split([(name and finder.split_of(name)) or "train" for name in names])
        rows = {"train": everything}
        if len(positions) > 1 and any(names[position] for position in positions.get("train", ())):
            rows = {split: everything.take(each) for split, each in positions.items()}
    if not any(names) or "train" not in rows:
        raise no_ids_error(table, finder)
    return rows, [name for name in names if name]


def _check_against_folders(train: Part, names: list[str], table: Table, columns: list[str]) -> None:
    """Beside class folders, a table with no obvious label column may describe something else, such as the site."""
    folders = {folder_of(name).rpartition("/")[2] for name in names}
    # part_1 and part_2 only divide the files.
    classes = {re.sub(r"(?<=[^\d])\d+$", "", folder) for folder in folders.difference(splits_of(folders))}
    pairs = set(zip((source.parent.name for source in train.images.sources), train.labels or (), strict=True))
    if len(classes) > 1 and max(Counter(folder for folder, _ in pairs).values(), default=1) > 1:
        raise LeaflightError(
            f"The labels could be the folders ({some(sorted(folders))}) or {some(map(repr, columns))} in {table.name}. "
            "Choose with --data.layout folders or --data.layout table."
        )


def _keep_held_out_apart(findings: Findings) -> None:
    """An image that is also listed for validation or test is not trained on, or its score would mean nothing."""
    for split in ("val", "test"):
        if (held_out := findings.parts.get(split)) and held_out.labels is not None:
            files, train = set(map(str, held_out.images.sources)), findings.parts["train"]
            kept = [position for position, source in enumerate(train.images.sources) if str(source) not in files]
            if shared := len(train.images) - len(kept):
                findings.parts["train"] = train.take(kept)
                findings.notes.append(
                    f"Images listed for both train and {split} are used only for {split}: {shared:,}."
                )
