"""Reading the labels from the table that holds them, and from those for validation and test."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from leaflight.data.layouts.columns.label_choice import NoLabelsError, own_columns, settle_label_columns
from leaflight.data.layouts.columns.labelled_rows import Rows, add_labelled_rows, positions_by_split
from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.files import common_folder, file_name, folder_of
from leaflight.data.layouts.layout import Findings, Part
from leaflight.data.layouts.listings.class_names import name_classes
from leaflight.data.layouts.listings.listing import Listing
from leaflight.data.layouts.listings.main_table import are_class_folders, labels_by_file, path_labels
from leaflight.data.layouts.listings.owners_split import OwnersSplit
from leaflight.data.layouts.names import Split, is_label_name
from leaflight.data.layouts.tables import is_plainly_named
from leaflight.data.layouts.unreadable import no_ids_error
from leaflight.errors import LeaflightError, quoted, some


def read_label_table(main: Listing, found: Discovery) -> Findings:
    """The labelled images of the main table, and of the held-out tables that have its label columns."""
    options, findings = found.options, found.begin()
    if options.id_column:
        main.table.column(options.id_column, "id_column")
    rows = _divided(main)
    with _offering_paths(main, found):
        columns = settle_label_columns(rows["train"], options, found.tables.sample, findings)
    used = [main]
    held_out = [each for each in OwnersSplit(found, main).lists if each is not main and each.splits is None]
    # Without headers, only their number shows that the columns are the same.
    held_out = [each for each in held_out if any(each.table.header) or len(each.table.header) == len(main.table.header)]
    for split in ("val", "test"):
        usable = [each for each in held_out if each.is_held_out and set(each.parts) <= {split, None}]
        if split not in rows and (usable := [each for each in usable if own_columns(each.table, each.cells, columns)]):
            used.append(max(usable, key=lambda each: (each.role.family == main.role.family, len(each.table.header))))
            rows[split] = used[-1].rows(list(range(len(used[-1].ids))))
    unmatched = [table for table in found.listings.unmatched if is_plainly_named(table.name, "val")]
    if "val" not in rows and unmatched and not main.is_held_out:
        raise no_ids_error(unmatched[0], found.everywhere)
    for listing in used:
        findings.tables.append(listing.table)
        findings.notes += listing.remarks.notes
        findings.skipped += listing.remarks.skipped
    with nullcontext() if main.is_meant_as_labels else _offering_paths(main, found):
        phrase = add_labelled_rows(findings, rows, columns, options)
    names = [name for name in main.names if name]
    is_confirmed = found.trained and findings.spec.label_columns == found.trained.label_columns
    if not (options.needs_table or is_confirmed or main.table in found.tables.given):
        is_named = any(map(is_label_name, columns)) or bool(main.table.label_columns)
        are_sidecars = main.table.reader == "sidecars" and len(main.table.files) > 1
        is_aside = main.table.holds_boxes or are_sidecars or not main.is_meant_as_labels
        if not is_named or (is_aside and path_labels(found)):
            _check_against_folders(findings.parts["train"], names, main, columns)
        if not main.is_meant_as_labels:
            _check_against_file_names(findings, found, main, columns)
    # A spreadsheet's numbers stay, as a submission asks for them.
    if not (main.is_spreadsheet or found.tables.sample or findings.spec.class_names):
        name_classes(findings, found)
    home = "/".join(common_folder({folder_of(name) for name in names}))
    beside = f" beside {home}/" if home and names[0] in found.images.images else ""
    findings.description = f"table {main.table.name} (ids in {quoted(main.id_column)}, {phrase}){beside}"
    findings.record(reader=main.table.reader, id_column=main.id_column)
    return findings


def _divided(main: Listing) -> dict[Split, Rows]:
    """The rows, divided by a split column or else by their images' folders."""
    splits = main.splits or [(name and main.finder.split_of(name)) or "train" for name in main.names]
    positions = positions_by_split(splits)
    if not main.images:
        raise no_ids_error(main.table, main.finder)
    if not any(main.names[position] for position in positions.get("train", ())):
        positions = {"train": list(range(len(splits)))}
    return {split: main.rows(each) for split, each in positions.items()}


@contextmanager
def _offering_paths(main: Listing, found: Discovery) -> Iterator[None]:
    """Add to a table's fault that the paths have labels too."""
    try:
        yield
    except LeaflightError as error:
        if isinstance(error, NoLabelsError) or found.options.needs_table or not (paths := path_labels(found)):
            raise
        if len({labels for file, labels in labels_by_file(paths).items() if file in main.images}) < 2:
            raise
        raise LeaflightError(
            f"{error} Or read the {paths.description} with --data.layout {paths.spec.reader}."
        ) from None


def _check_against_file_names(findings: Findings, found: Discovery, main: Listing, columns: list[str]) -> None:
    """Beside `cat.0.jpg`, a file such as `credits.txt` may describe something else."""
    if not (paths := path_labels(found)) or paths.spec.reader != "filenames":
        return
    in_names = labels_by_file(paths)
    pairs = {(in_names.get(file), labels) for file, labels in labels_by_file(findings).items()}
    if any(len(set(side)) < len(pairs) for side in zip(*pairs, strict=True)):
        raise LeaflightError(
            f"The labels could be in the file names or {some(map(quoted, columns))} in {main.table.name}. "
            "Choose with --data.layout filenames or --data.layout table."
        )


def _check_against_folders(train: Part, names: list[str], main: Listing, columns: list[str]) -> None:
    """Beside class folders, a table with no obvious label column may describe something else, such as the site."""
    folders = {file_name(folder_of(name)) for name in names}
    pairs = set(zip((source.parent.name for source in train.images.sources), train.labels or (), strict=True))
    divides = len(pairs) > len({folder for folder, _ in pairs})
    merges = len(pairs) > len({labels for _, labels in pairs})
    if are_class_folders(main) and (divides or (merges and not main.is_meant_as_labels)):
        raise LeaflightError(
            f"The labels could be the folders ({some(sorted(folders))}) or {some(map(quoted, columns))} in "
            f"{main.table.name}. Choose with --data.layout folders or --data.layout table."
        )
