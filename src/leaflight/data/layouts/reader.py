"""What a reader of one format provides, and loading the installed ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from leaflight import plugins
from leaflight.data.layouts.layout import Findings
from leaflight.data.layouts.table import Table
from leaflight.data.manifest import Manifest
from leaflight.errors import LeaflightError

if TYPE_CHECKING:
    from leaflight.data.layouts.discovery import Discovery


class Reader:
    """One format of labels. A subclass is an entry point in the group `leaflight.layouts`.

    Most formats need only `suffixes` and `open`. Their tables are then matched to the images, and give labels, a
    split or further columns, just as CSV files do.

    Attributes:
        suffixes: How the names of its files end, in lower case.
        order: Readers with lower numbers are asked first. leaflight's own have 10 or more.
    """

    suffixes: tuple[str, ...] = ()
    order = 0

    def opens(self, data: "Discovery") -> bool:
        """Whether the data may be in this format, going by the names of its files. If not, nothing else is called."""
        return bool(data.unread_ending(self.suffixes))

    def gather(self, data: "Discovery") -> list[Table]:
        """Tables that are made of many files. Those that `Table.files` lists are offered to no other reader."""
        return []

    def open(self, data: "Discovery", name: str) -> list[Table]:
        """The tables in one file. None, if it is in another format."""
        return []

    def read(self, data: "Discovery") -> Findings | None:
        """The labelled images, for a layout that is not a table beside image files."""
        return None

    def unlabelled(self, data: "Discovery") -> Manifest | None:
        """The images to predict, for a format that holds them inside its files."""
        return None


@dataclass(frozen=True)
class NamedReader:
    """A reader, its name, and how a message speaks of it if it is from another package."""

    name: str
    reader: Reader
    plugin: str | None = None

    @contextmanager
    def blamed(self, file: str | None = None) -> Iterator[None]:
        """Report a plugin's crash as its own, with the file that it was given."""
        try:
            yield
        except (LeaflightError, MemoryError):
            raise
        except Exception as error:
            if self.plugin is None:
                raise
            where = f" on {file}" if file else ""
            raise LeaflightError(
                f"{self.plugin} failed{where}: {error!r}. Choose another reader with --data.layout, or uninstall it."
            ) from error


def readers_for(data: "Discovery") -> list[NamedReader]:
    """The readers that may open the data, in order. Once one is chosen, no other package's is loaded."""
    chosen, readers = data.options.layout, []
    entries = plugins.by_name(plugins.LAYOUTS)
    if not any(map(plugins.is_built_in, entries.values())):
        raise LeaflightError("leaflight's layout readers are not registered. Install it again: pip install -e .")
    for name, rivals in sorted(entries.items()):
        is_built_in = plugins.is_built_in(rivals)
        if not is_built_in and chosen not in ("auto", name):
            continue
        try:
            named = NamedReader(name, plugins.build(rivals), None if is_built_in else plugins.described(rivals[0]))
            with named.blamed():
                if named.reader.opens(data):
                    readers.append(named)
        except LeaflightError as error:
            if is_built_in or name == chosen:
                raise
            data.notes.append(str(error))
    return sorted(readers, key=lambda named: named.reader.order)
