"""MATLAB files that list images, as Stanford Dogs and Stanford Cars have."""

import re
import zlib
from typing import Any

import numpy as np

from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.files import file_name
from leaflight.data.layouts.reader import Reader
from leaflight.data.layouts.readers.json_records import tables_in
from leaflight.data.layouts.table import Table
from leaflight.errors import LeaflightError, clipped

_LIST_NAME = re.compile(r"(?i)list|anno|label|split|set|train|val|test")
# Larger files hold features or pixels.
_MOST_BYTES = 2**25


def _plain(value: Any) -> Any:
    """MATLAB's structs and cells as the dicts and lists of JSON. A matrix is no column, so it is left out."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items() if not key.startswith("__")}
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim == 1):
        return [_plain(each) for each in value]
    return "" if isinstance(value, np.ndarray) else value


class MatlabLists(Reader):
    """A struct for each image, or an array for each column."""

    suffixes, order = (".mat",), 55

    def open(self, data: Discovery, name: str) -> list[Table]:
        from scipy.io.matlab import MatReadError, loadmat  # Slow to import.

        is_list = _LIST_NAME.search(file_name(name)) and data.path(name).stat().st_size < _MOST_BYTES
        if not data.files.images or not (is_list or name == data.given):
            return []
        try:
            content = loadmat(data.path(name), simplify_cells=True)
        except (MatReadError, NotImplementedError, ValueError, TypeError, IndexError, OSError, zlib.error) as error:
            raise LeaflightError(f"Cannot read {name}: {clipped(error, 200)}.") from error
        return tables_in(data, name, _plain(content))
