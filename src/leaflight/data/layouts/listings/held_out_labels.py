"""Labels for validation and test images from a table that is unlike whatever labelled the training images."""

from dataclasses import replace

import pandas as pd

from leaflight.data.layouts.classes import given_classes, renames
from leaflight.data.layouts.columns.indicators import is_indicator
from leaflight.data.layouts.columns.labelled_rows import Rows, add_labelled_rows, is_placeholder
from leaflight.data.layouts.columns.repeats import merge_repeats
from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.label_cells import label_parser
from leaflight.data.layouts.layout import Findings, Labels, Part
from leaflight.data.layouts.listings.class_names import ClassNames
from leaflight.data.layouts.listings.listing import Listing
from leaflight.data.layouts.listings.main_table import labels_by_file, matching_column
from leaflight.data.layouts.names import Split, is_label_name, role_of
from leaflight.errors import LeaflightError, quoted, some


class HeldOutLabels:
    """Finds the column of a held-out table by its values, which are the training classes or stand for them."""

    def __init__(self, findings: Findings, found: Discovery) -> None:
        self._findings, self._found = findings, found
        self._labels = labels_by_file(findings)
        self._classes = {name for names in self._labels.values() for name in names}
        new_names = renames(found.options)
        self._known = {*self._classes, *given_classes(found.options), *new_names, *new_names.values()}

    def parts(self, listings: list[Listing]) -> list[tuple[Split, Part]]:
        """The held-out images that these tables name, and that have no label so far or get another."""
        added: list[tuple[Split, Part]] = []
        for listing in listings:
            is_news = listing.is_held_out and self._relabels(listing)
            for split in ("val", "test"):
                rows = enumerate(zip(listing.parts, listing.files, strict=False))
                wanted = [row for row, (part, file) in rows if part == split and (is_news or file not in self._labels)]
                if any(listing.files[row] for row in wanted):
                    part = self._part(listing, listing.rows(wanted), split)
                    self._labels |= zip(part.files, part.labels or (), strict=False)
                    added.append((split, part))
        return added

    def _relabels(self, listing: Listing) -> bool:
        """Whether a table gives classes to images whose folder, such as `holdout/`, only looked like one."""
        own = {self._labels.get(file) for file in listing.images}
        if len(own) > 1 or own == {None}:
            return False
        others = self._classes.difference(*filter(None, own))
        return any(cells.nunique() > 1 and others.issuperset(cells) for _, cells in listing.cells.items())

    def _part(self, listing: Listing, rows: Rows, split: Split) -> Part:
        options = self._found.options
        if not any(listing.table.header) and rows.cells.shape[1] > 1:
            # Where every label of a list has equally many words, they look like columns.
            joined = pd.Series(map(" ".join, rows.cells.to_numpy()), rows.cells.index, object)
            if self._known.intersection(joined):
                rows = replace(rows, cells=joined.to_frame(rows.cells.columns[0]))
        columns, aliases = self._label_columns(listing, rows, split)
        if not columns:
            unlabelled = Part(replace(rows.images, columns=rows.cells), None, rows.table.name)
            return merge_repeats(unlabelled, False, options, self._findings)
        own = Findings()
        add_labelled_rows(own, {split: rows}, columns, replace(options, classes=[*self._known, *aliases]))
        self._findings.notes += own.notes
        self._findings.skipped += own.skipped
        self._findings.skipped_files |= own.skipped_files
        listing.table.label_columns = columns
        part = own.parts[split]
        if part.labels is None:
            return part
        return replace(part, labels=[tuple(aliases.get(name, name) for name in names) for names in part.labels])

    def _label_columns(self, listing: Listing, rows: Rows, split: Split) -> tuple[list[str], dict[str, str]]:
        cells = rows.cells
        flagged = [name for name in cells.columns if name in self._known and is_indicator(cells[name])]
        if len(flagged) > 1:
            return ([] if is_placeholder(cells[flagged]) or not (cells[flagged] != "0").any(axis=None) else flagged), {}
        trained = self._findings.spec.label_columns or (
            self._found.trained.label_columns if self._found.trained else ()
        )
        named = [name for name in cells.columns if name in (*trained, *listing.table.label_columns)]
        named = named or [name for name in cells.columns if is_label_name(name)]
        if not named and not any(listing.table.header) and cells.shape[1] == 1 and listing.evidence:
            named = list(cells.columns)
        values = {name: self._values(cells[name].unique().tolist()) for name in named or cells.columns[:20]}
        # A test table often has one value in every row, for want of the labels.
        values = {name: each for name, each in values.items() if len(each) > (split == "test" and len(cells) > 3)}
        for name, each in values.items():
            # Any count or code would fit classes that are numbers.
            if named or not any(map(str.isdecimal, each)) or not any(listing.table.header) or split == "val":
                aliases = {} if each <= self._known else self._aliases(name, each, listing, split)
                if len(each & {*self._known, *aliases}) > (0.5 if named else 0.9) * len(each):
                    return [name], aliases
        odd = [name for name in named if name in values and not is_placeholder(cells[[name]])]
        if odd and (split == "val" or not self._found.options.labels_in_paths):
            raise LeaflightError(
                f"The labels in {quoted(odd[0])} of {rows.table.name} ({some(sorted(values[odd[0]]))}) are not the "
                f"training classes ({some(sorted(self._classes))}). Say which is which with --data.label_map."
            )
        return [], {}

    def _values(self, cells: list[str]) -> set[str]:
        try:
            parse, _ = label_parser(cells, separator=self._found.options.label_separator, known=self._known)
        except LeaflightError:
            return set(cells)
        return {name for cell in cells for name in parse(cell)}

    def _aliases(self, column: str, values: set[str], own: Listing, split: Split) -> dict[str, str]:
        """The class that each code stands for: as in a training table, a list of names, or a folder such as `007`."""
        learnt: dict[Labels, Labels] = {}
        for listing in self._found.listings.found:
            if column in listing.cells and (matching := matching_column(listing, self._labels)):
                learnt |= matching[1] if matching[0] == column else {}
        aliases = {code[0]: name[0] for code, name in learnt.items() if len(code) == len(name) == 1}
        padded = {name.lstrip("0") or "0": name for name in self._classes if name.isdecimal()}
        listed: dict[str, str] = {}
        if nearest := ClassNames(self._found, values).nearest(split, set(own.table.name.split("/")[:-1]), values):
            # What the training rows show holds, unless this part has a list of its own.
            aliases = {} if role_of(nearest[0]).split == split else aliases
            if not aliases and not padded:
                listed = nearest[1]
                self._findings.notes.append(f"{nearest[0]} gives the classes their names.")
        chosen = renames(self._found.options)
        return {code: name for code, name in (listed | padded | aliases).items() if code not in chosen}
