"""Choosing where the training labels are: in which table, or in the paths."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from leaflight.data.layouts.classes import given_classes, renames
from leaflight.data.layouts.columns.label_choice import own_columns
from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.files import file_name, folder_of
from leaflight.data.layouts.label_cells import label_parser
from leaflight.data.layouts.layout import Findings, Labels
from leaflight.data.layouts.listings.listing import Listing
from leaflight.data.layouts.names import is_label_name, splits_of
from leaflight.data.layouts.table import NUMBER
from leaflight.data.layouts.tables import is_plainly_named, several_tables_error
from leaflight.data.layouts.unreadable import no_ids_error

_PROBED_COLUMNS = 20


def main_listing(found: Discovery) -> Listing | None:
    """The table of training labels. None if there is none, or if the paths say the same or more."""
    options, pool = found.options, found.listings.found
    given = [listing for listing in pool if listing.table in found.tables.given]
    if found.tables.given and not given:
        raise no_ids_error(found.tables.given[0], found.finder)
    if options.labels_in_paths:
        return None
    if options.layout not in ("auto", "table"):
        pool = [listing for listing in pool if listing.table.reader == options.layout]
    if any(listing.evidence or _has_wanted_columns(listing, found) for listing in given):
        pool = given
    elif given and not options.needs_table and path_labels(found):
        return None  # It only lists images.
    labelled = [listing for listing in pool if listing.evidence or _has_wanted_columns(listing, found)]
    # A table that cannot give labels is reported only if nothing else can.
    is_meant = given or any((each.is_spreadsheet or each.cells.shape[1]) and not each.is_held_out for each in pool)
    if not labelled and not options.needs_table and (path_labels(found) or not is_meant):
        return None
    if not (best := _best(labelled or pool, found)):
        return None
    if not options.needs_table and any(_paths_say_more(listing, found) for listing in best):
        return None
    if len(best) > 1 and not all(_say_the_same(best[0], other) for other in best[1:]):
        raise several_tables_error(listing.table for listing in best)
    return best[0]


def labels_by_file(findings: Findings) -> dict[str, Labels]:
    """The labels of every labelled image."""
    parts = (part for part in findings.parts.values() if part.labels is not None)
    return {file: labels for part in parts for file, labels in zip(part.files, part.labels or (), strict=True)}


def path_labels(found: Discovery) -> Findings | None:
    """The labels in the paths, if they tell classes apart."""
    if isinstance(paths := found.from_paths, Findings):
        classes = set(paths.parts["train"].labels or ())
        if len(classes) > 1 or _known(found).intersection(*classes):
            return paths
    return None


def matching_column(listing: Listing, labels: Mapping[str, Labels]) -> tuple[str, dict[Labels, Labels]] | None:
    """The column that divides the images just as their known labels do, and the label that each value stands for."""
    for column in listing.cells.columns[:_PROBED_COLUMNS]:
        values = _values_by_label(listing, column, labels)
        if values and len(set(values.values())) == len(values) > 1:
            return column, {value: label for label, value in values.items()}
    return None


def _values_by_label(listing: Listing, column: str, labels: Mapping[str, Labels]) -> dict[Labels, Labels] | None:
    """The value that goes with each label, if there is just one. A photo with boxes may show other things too."""
    cells = listing.cells[column].tolist()
    rows = zip(listing.files, cells, strict=True)
    pairs = Counter((labels[file], cell) for file, cell in rows if file and file in labels)
    usual = {label: cell for (label, cell), _ in reversed(pairs.most_common())}
    if sum(map(pairs.__getitem__, usual.items())) < (0.9 if listing.table.holds_boxes else 1) * pairs.total():
        return None
    parse, _ = label_parser(usual.values(), multilabel=False)
    return {label: parse(cell) for label, cell in usual.items()}


def _known(found: Discovery) -> set[str]:
    return {*given_classes(found.options), *renames(found.options)}


def _has_wanted_columns(listing: Listing, found: Discovery) -> bool:
    wanted = found.options.label_columns or (found.trained.label_columns if found.trained else ())
    return bool(own_columns(listing.table, listing.cells, list(wanted)))


def _best(listings: list[Listing], found: Discovery) -> list[Listing]:
    most = max((len(listing.images) for listing in listings if not listing.is_held_out), default=0)
    has_val = any(listing.role.split == "val" for listing in found.listings.found)

    def rank(listing: Listing) -> tuple[int, ...]:
        name = listing.table.name
        is_train, says_labels = is_plainly_named(name, "train"), is_label_name(file_name(name))
        is_train |= listing.role.split == "train" and "/" in name and file_name(name).startswith(("metadata.", "_"))
        return (
            not listing.is_held_out,
            _has_wanted_columns(listing, found),
            bool(found.trained) and name == getattr(found.trained, "table", None),
            is_train or 2 * len(listing.images) >= most or (listing.role.split == "train" and listing.evidence == 2),
            not listing.table.holds_boxes,
            listing.is_spreadsheet and (is_train or says_labels or listing.evidence == 2),
            is_train,
            says_labels,
            listing.evidence,
            listing.role.split == "train",
            listing.role.split == "train" and listing.role.includes_val != has_val,
        )

    by_rank = defaultdict(list)
    for listing in listings:
        by_rank[rank(listing)].append(listing)
    return by_rank[max(by_rank)] if listings else []


def _say_the_same(first: Listing, second: Listing) -> bool:
    """As a table does that was saved in two formats."""
    shared = first.cells.columns.intersection(second.cells.columns)
    ours, theirs = (
        set(zip(each.files, each.parts or each.files, map(tuple, each.cells[shared].to_numpy()), strict=True))
        for each in (first, second)
    )
    return len(shared) in (first.cells.shape[1], second.cells.shape[1]) and ours == theirs


def _paths_say_more(listing: Listing, found: Discovery) -> bool:
    is_given = listing.table in found.tables.given
    is_decisive = listing.is_spreadsheet and not listing.table.holds_boxes and (is_given or not listing.is_held_out)
    if (is_decisive and not found.trained) or not (paths := path_labels(found)):
        return False
    train, trained, known = paths.parts["train"], found.trained, _known(found)
    if trained and trained.reader:
        if _has_wanted_columns(listing, found) and not listing.is_held_out:
            return False
        fits = known.issuperset(name for names in train.labels or () for name in names)
        if not is_given and (fits or (not known and trained.reader == paths.spec.reader)):
            return True
    if is_decisive:
        return False
    if listing.is_held_out and not is_given:
        return not listing.images.issuperset(train.files)
    labels = labels_by_file(paths)
    if not (is_given or listing.parts) and 10 * len(listing.images) < len(labels):
        return True
    if matching := matching_column(listing, labels):
        return listing.table.holds_boxes or all(_says_no_more(*pair) for pair in matching[1].items())
    if not is_given and _is_beside_the_point(listing, paths):
        return True
    # Boxes around `cat` and `dog` leave the breed to the file's name.
    is_coarser = (_values_by_label(listing, column, labels) for column in listing.table.label_columns)
    return listing.table.holds_boxes and paths.spec.reader == "filenames" and any(is_coarser)


def _is_beside_the_point(listing: Listing, paths: Findings) -> bool:
    """Whether a file gives every image the same label, or only has some column, such as a licence, beside classes."""
    columns = listing.table.label_columns or list(filter(is_label_name, listing.cells.columns))
    if len(columns) == 1 and len(set(listing.cells[columns[0]]) - {"", "[]"}) < 2:
        return True
    has_classes = paths.spec.reader == "folders" and are_class_folders(listing)
    return has_classes and listing.evidence < 2 and not listing.is_meant_as_labels


def are_class_folders(listing: Listing) -> bool:
    """Whether the folders of a table's images could be classes. part_1 and part_2 only divide the files."""
    folders = {file_name(folder_of(name)) for name in listing.names if name}
    return len({re.sub(r"(?<=[^\d])\d+$", "", folder) for folder in folders.difference(splits_of(folders))}) > 1


def _says_no_more(value: Labels, label: Labels) -> bool:
    return value == label or all(NUMBER.fullmatch(each) or re.fullmatch(r"n\d{8}", each) for each in value)
