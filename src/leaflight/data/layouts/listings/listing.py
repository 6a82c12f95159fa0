"""Tables that name images, with the file and the part of the data that each row means."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import pandas as pd

from leaflight.data.layouts.columns.label_columns import label_evidence
from leaflight.data.layouts.columns.labelled_rows import Rows, positions_by_split
from leaflight.data.layouts.columns.pixel_table import holds_pixels
from leaflight.data.layouts.columns.split_columns import names_a_split, split_column
from leaflight.data.layouts.files import TABLE_SUFFIX, file_name
from leaflight.data.layouts.image_ids import ImageFinder, counts_rows
from leaflight.data.layouts.layout import Findings
from leaflight.data.layouts.listings.bystanders import holds_outputs, working_lists
from leaflight.data.layouts.listings.subjects import (
    Match,
    Subjects,
    entry_columns,
    has_labels,
    is_key,
    plain,
    rows_for_images,
)
from leaflight.data.layouts.names import FileRole, Split, is_geometry_name, is_id_name, is_label_name
from leaflight.data.layouts.options import LayoutOptions
from leaflight.data.layouts.spec import LayoutSpec
from leaflight.data.layouts.table import FrameTable, Table, as_text, rows_named
from leaflight.data.layouts.tables import Tables, is_plainly_named
from leaflight.data.manifest import Manifest
from leaflight.errors import LeaflightError, quoted, some

_BOXES = re.compile(r"([^\W\d]\S*( [\d.]+){4} ?)+")


class Listing:
    """A table that names images.

    Attributes:
        cells: Its rows that have an id, without the columns of ids and of the split.
        ids: Each row's id, as typed.
        names: Each row's image, or None.
        files: The paths of those.
        splits: Each row's part, if a column gives that.
        remarks: What the user should know, if the table is used.
    """

    def __init__(self, table: Table, id_column: str, role: FileRole, finder: ImageFinder, options: LayoutOptions):
        self._group_column = table.find_column(options.group_column) if options.group_column else None
        labels = options.label_columns or ()
        self.table, self.id_column, self.role, self.finder = table, id_column, role, finder
        self.remarks = Findings()
        cells = self._rows_with_ids()
        self.ids: list[str] = cells[id_column].tolist()
        self.cells = cells.drop(columns=id_column)
        self._reduce_boxes()
        self.splits: list[Split] | None = None
        taken = [own for name in (*labels, *table.label_columns) if (own := table.find_column(name))]
        if len(cells) and (divided := split_column(self.cells, table.name, taken)):
            self.cells, self.splits = self.cells.drop(columns=divided[0]), divided[1]
            self.remarks.notes.append(f"The column {some(map(quoted, divided[0]))} of {table.name} gives the split.")
        self.names = self._locate()
        self.files = [name and finder.files.images.get(name, name) for name in self.names]

    def _rows_with_ids(self) -> pd.DataFrame:
        cells, name, column = self.table.text(), self.table.name, self.id_column
        if len(nameless := cells.index[cells[column] == ""]):
            self.remarks.notes.append(f"Ignored {rows_named(nameless)} of {name}, where {column!r} is empty.")
            self.remarks.skipped += [(f"{name} row {number}", "no id") for number in nameless]
            cells = cells[cells[column] != ""]
        if len(cells) > 1 and re.fullmatch(r"(?i)(grand )?totals?:?|sum:?", cells[column].iloc[-1]):
            self.remarks.notes.append(f"Ignored row {cells.index[-1]} of {name}, which holds totals.")
            cells = cells.iloc[:-1]
        return cells

    def _reduce_boxes(self) -> None:
        """ImageNet writes each label with the four numbers of its box."""
        self.table.holds_boxes |= is_geometry_name(file_name(self.table.name))
        for column, first in self.cells.head(5).items():
            if len(first) and all(len(cell) < 2000 and _BOXES.fullmatch(cell) for cell in first):
                self.cells[column] = [as_text(sorted(set(cell.split()[::5]))) for cell in self.cells[column]]
                self.table.holds_boxes, self.table.label_columns = True, [column]

    def _locate(self) -> list[str | None]:
        if self.splits is None:
            return self.finder.find(self.ids, self.table, self.role.split)
        names: dict[int, str | None] = {}
        for split, rows in positions_by_split(self.splits).items():
            names |= zip(rows, self.finder.find([self.ids[row] for row in rows], self.table, split), strict=True)
        return [names[row] for row in range(len(self.ids))]

    @cached_property
    def parts(self) -> list[Split | None]:
        """Each row's part: by a column, by the table's name, or as all its images lie in held-out folders."""
        if self.splits or self.role.split:
            return [*self.splits] if self.splits else [self.role.split] * len(self.ids)
        homes = [self.finder.split_of(name) if name else None for name in self.names]
        return homes if {home for home, name in zip(homes, self.names, strict=True) if name} <= {"val", "test"} else []

    @cached_property
    def is_held_out(self) -> bool:
        """Whether it lists only validation and test images."""
        return any(self.parts) and "train" not in self.parts

    @cached_property
    def images(self) -> set[str]:
        """The files that it names."""
        return set(filter(None, self.files))

    @property
    def is_spreadsheet(self) -> bool:
        """Whether it is a plain table, which someone chose to write, rather than a list or the export of a tool."""
        return self.table.reader == "table" and bool(TABLE_SUFFIX.search(self.table.files[0]))

    @property
    def is_meant_as_labels(self) -> bool:
        """Whether its kind or its name says so. `metadata.json` may be about anything."""
        table = self.table
        is_export = table.reader == "label_studio" or table.name.endswith(".manifest")
        is_declared = is_export or (table.label_columns and len(table.files) == 1)
        return bool(self.is_spreadsheet or is_declared or self.role.split or self.splits or is_label_name(table.name))

    @cached_property
    def evidence(self) -> int:
        """2 if it plainly holds labels, 1 if it may, and otherwise 0."""
        if self.table.label_columns:
            return 2
        counters = [name for name, cells in self.cells.head(1000).items() if counts_rows(cells.tolist())]
        passed_over = [self._group_column, *([] if self.is_spreadsheet else counters)]
        found = label_evidence(self.cells.drop(columns=passed_over, errors="ignore"))
        return 0 if found < 2 and self.table.holds_boxes else found

    def rows(self, positions: list[int]) -> Rows:
        """Some rows with their images. One that was not found gets the path where it was expected."""
        ids, names = [self.ids[row] for row in positions], [self.names[row] for row in positions]
        return Rows(self.table, self.cells.iloc[positions], Manifest(ids, self.finder.sources(ids, names)))


class Listings:
    """The tables of a data set, by whether they name its images.

    Attributes:
        found: Those that do.
        unmatched: Those that do not.
        idle: The names of lists that name neither images nor their subjects.
        passed_over: The names of a model's outputs, and of working lists.
        faults: Why some that seem to could not be read.
    """

    def __init__(
        self,
        tables: Tables,
        near: ImageFinder,
        far: ImageFinder,
        options: LayoutOptions,
        trained: LayoutSpec | None,
        classes: Callable[[], set[str]],
    ) -> None:
        self.found: list[Listing] = []
        self.unmatched: list[Table] = []
        self.passed_over: list[str] = []
        self.faults: list[tuple[Table, LeaflightError]] = []
        labels = trained.label_columns if trained else None
        self._options = replace(options, label_columns=options.label_columns or labels)
        self._near, self._far, self._classes = near, far, classes
        needed = []
        for table in tables.every:
            role, is_given = tables.role_of(table), table in tables.given
            finder = self._finder(table, tables)
            if not table.header or (not is_given and holds_pixels(table, options, beside_images=True)):
                continue
            column = None
            try:
                if not is_given and holds_outputs(table, tables, classes):
                    self.passed_over.append(table.name)
                    continue
                column = finder.id_column(table, options, trained.id_column if trained else None)
                if column and (is_given or options.id_column or not _counts_epochs(table, column, role)):
                    self.found.append(Listing(table, column, role, finder, self._options))
                else:
                    self.unmatched.append(table)
            except LeaflightError as error:
                is_needed = is_plainly_named(table.name) and not tables.given and not options.labels_in_paths
                holds_out = role.split in ("val", "test") or any(map(names_a_split, table.columns))
                if is_given or is_needed or (column and holds_out):
                    needed.append(table)
                self.faults.append((table, error))
        self._follow_keys(tables)
        self._follow_subjects(tables)
        for table, fault in self.faults:
            if table in needed and (table not in tables.of_subjects or table in tables.given):
                raise fault
        for listing in working_lists(self.found, tables):
            self.found.remove(listing)
            self.passed_over.append(listing.table.name)
        self.idle = [table.name for table in self.unmatched if table in tables.of_subjects]
        self.unmatched = [table for table in self.unmatched if table not in tables.of_subjects]

    @property
    def notes(self) -> list[str]:
        """What was passed over, and how to have it read."""
        note = f"Not read as labels or a split, as they seem to be results or working lists: {some(self.passed_over)}."
        advice = "Name a table of labels with --data.table, and call a part's list val or test."
        return [f"{note} {advice}"] if self.passed_over else []

    def _finder(self, table: Table, tables: Tables) -> ImageFinder:
        return self._far if tables.role_of(table).split in ("val", "test") and table not in tables.given else self._near

    def _follow_subjects(self, tables: Tables) -> None:
        """A split may list subjects. The lists of one split are matched together, as each may be short."""
        # Bare numbers may fit files by chance.
        numbered = [each.table for each in self.found if each.cells.columns.empty and all(map(str.isdecimal, each.ids))]
        families = defaultdict(list)
        for table in [*self.unmatched, *(table for table, _ in self.faults), *numbered]:
            if (role := tables.role_of(table)).split or any(map(names_a_split, table.columns)):
                families[role.family if role.split else table.name].append(table)
        if not families or not self._far.files.images:
            return
        columns: dict[str, dict[str, str]] = defaultdict(dict)
        for listing in self.found:
            for column, cells in listing.cells.items():
                if not is_label_name(column) and column not in listing.table.label_columns:
                    columns[column] |= {name: cell for name, cell in zip(listing.names, cells, strict=True) if name}
        subjects = Subjects(self._far.files.images, columns)
        for family in families.values():
            try:
                for table in family:
                    if subjects.lacks_header(table):
                        table.treat_header_as_data()
                keys = {table: entry_columns(table) for table in family}
                entries = {plain(cell) for table in family for cell in table.text()[keys[table]].to_numpy().flat}
            except LeaflightError:
                continue  # It stays among the tables that are reported.
            if (match := subjects.match(entries - {""})) and self._are_subjects(match, keys):
                for table in family:
                    self._join(table, keys[table], match, tables)

    def _are_subjects(self, match: Match, keys: dict[Table, list[str]]) -> bool:
        if direct := {image for each in self.found if each.table in keys for image in each.images}:
            return 2 * len(direct) <= len(match.entry_of) >= 0.9 * len(self._far.files.images)
        # A split by classes is for another task than telling them apart.
        is_keyed = any(is_key(name) or is_id_name(name) for names in keys.values() for name in names)
        is_labelled = is_keyed or any(each.evidence for each in self.found)
        return is_labelled or not set(map(plain, self._classes())).issuperset(match.entry_of.values())

    def _join(self, table: Table, keys: list[str], match: Match, tables: Tables) -> None:
        finder, role = self._finder(table, tables), tables.role_of(table)
        frame = rows_for_images(table, keys, match)
        frame = frame[frame.iloc[:, 0].isin(finder.files.images)]
        if match.kind == "name" and has_labels(table, keys):
            # The files that start with a labelled id may be the channels of one image, so only a split is taken.
            frame = frame[["image file", *filter(names_a_split, frame.columns)]]
            if frame.shape[1] == 1 and role.split == "train":
                return
        if frame.empty:
            return
        joined = FrameTable(table.name, finder.files.root, frame.reset_index(drop=True))
        joined.reader = table.reader
        self.found = [each for each in self.found if each.table is not table]
        self.found.append(Listing(joined, "image file", role, finder, self._options))
        self.unmatched = [each for each in self.unmatched if each is not table]
        self.faults = [fault for fault in self.faults if fault[0] is not table]
        tables.given = [joined if each is table else each for each in tables.given]

    def _follow_keys(self, tables: Tables) -> None:
        """A table of patients says something of each of their images. Its numbers may also fit files by chance."""
        direct = {listing.table: listing for listing in self.found}
        for table in [*self.unmatched, *direct]:
            for listing in direct.values():
                shared = (key for key in listing.cells.columns if is_key(key) and table.find_column(key))
                key = next(shared, None) if listing.table is not table and table not in tables.given else None
                if key is None or (table in direct and direct[table].id_column != table.find_column(key)):
                    continue
                if joined := self._through(table, listing, key, tables.role_of(table)):
                    self.found = [each for each in self.found if each is not direct.get(table)] + [joined]
                    self.unmatched = [each for each in self.unmatched if each is not table]

    def _through(self, table: Table, listing: Listing, key: str, role: FileRole) -> Listing | None:
        try:
            cells = table.text().set_index(table.find_column(key))
        except LeaflightError:
            return None
        known = listing.cells[key].isin(cells.index).to_numpy() & [name is not None for name in listing.names]
        if not cells.index.is_unique or not known.any():
            return None
        frame = cells.loc[listing.cells[key][known]].reset_index(drop=True)
        frame.insert(0, "image file", pd.Series(listing.names, dtype=object)[known].tolist(), allow_duplicates=True)
        joined = FrameTable(table.name, listing.finder.files.root, frame)
        joined.reader = table.reader
        return Listing(joined, "image file", role, listing.finder, self._options)


def _counts_epochs(table: Table, column: str, role: FileRole) -> bool:
    """Whether a table, such as a training log, fits numbered files only by chance."""
    if is_id_name(column) or is_label_name(table.name) or is_plainly_named(table.name) or not any(table.header):
        return False
    return bool(role.split) and counts_rows(table.text(1000)[column].tolist())
