"""From files as people keep them to manifests. Only a few images are opened, to tell masks from photos."""

from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.labelled import read_layout
from leaflight.data.layouts.layout import Layout
from leaflight.data.layouts.options import LayoutOptions
from leaflight.data.layouts.reader import Reader
from leaflight.data.layouts.spec import LayoutSpec
from leaflight.data.layouts.table import Table, records_table
from leaflight.data.layouts.unlabelled import read_unlabelled

__all__ = [
    "Discovery",
    "Layout",
    "LayoutOptions",
    "LayoutSpec",
    "Reader",
    "Table",
    "read_layout",
    "read_unlabelled",
    "records_table",
]
