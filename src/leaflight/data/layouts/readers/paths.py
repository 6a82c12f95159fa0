"""Labels in the names of folders or files."""

from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.layout import Findings
from leaflight.data.layouts.names import is_label_name
from leaflight.data.layouts.reader import Reader
from leaflight.data.layouts.tables import is_plainly_named
from leaflight.data.layouts.unreadable import no_ids_error, refuse_channel_files, unread_labels
from leaflight.errors import LeaflightError


class Folders(Reader):
    """One folder for each class. Left to choose, it reads file names where there are no such folders."""

    order = 90

    def opens(self, data: Discovery) -> bool:
        return bool(data.images.images) and not data.options.needs_table

    def read(self, data: Discovery) -> Findings:
        unmatched = data.listings.unmatched
        if not data.options.labels_in_paths:
            _refuse_unused_labels(data)
        if isinstance(findings := data.from_paths, Findings):
            return findings
        likeliest = sorted(unmatched, key=lambda table: not is_label_name(table.name))[:1]
        causes = [str(error) for _, error in data.listings.faults] + data.tables.faults + data.listings.notes
        causes += [str(no_ids_error(table, data.finder)) for table in likeliest] + unread_labels(data)
        raise LeaflightError(f"{causes[0]} {findings}") if causes and not data.options.labels_in_paths else findings


class FileNames(Folders):
    """The label in each file's name, as in cat.0.jpg."""

    order = 91


def _refuse_unused_labels(data: Discovery) -> None:
    """Do not fall back on the paths when a table was meant to give the labels."""
    for table, error in data.listings.faults:
        if table.reader == "table" or is_label_name(table.name):
            raise error
    for table in data.listings.unmatched:
        refuse_channel_files(table, data.finder)
        if data.options.id_column or is_plainly_named(table.name, "train"):
            raise no_ids_error(table, data.finder)
