"""A table beside the images: CSV, Excel or Parquet."""

from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.layout import Findings
from leaflight.data.layouts.listings.label_table import read_label_table
from leaflight.data.layouts.listings.main_table import main_listing
from leaflight.data.layouts.reader import Reader
from leaflight.data.layouts.table import Table
from leaflight.data.layouts.table_files import open_tables


class LabelTables(Reader):
    """Opens spreadsheets, and reads the labels from the best table of any format."""

    suffixes = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".xlsx", ".xlsm", ".xls", ".parquet")
    order = 80

    def opens(self, data: Discovery) -> bool:
        return bool(data.unread or data.tables.given)

    def open(self, data: Discovery, name: str) -> list[Table]:
        return open_tables(data.path(name), name, data.options.encoding)

    def read(self, data: Discovery) -> Findings | None:
        return read_label_table(main, data) if (main := main_listing(data)) else None
