"""NumPy's `.npz` and `.npy` files, with arrays such as `train_images` and `train_labels`, or `x_test` and `y_test`."""

import re
import zipfile
import zlib
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from leaflight.data.layouts import limits
from leaflight.data.layouts.arrays import array_manifest, array_rows
from leaflight.data.layouts.classes import given_classes
from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.embedded import EmbeddedReader, ImageTable
from leaflight.data.layouts.files import file_name, without_suffix
from leaflight.data.layouts.labelled_rows import Rows
from leaflight.data.layouts.names import Split, is_label_name, role_of, words
from leaflight.data.layouts.table import RowTable, Table, as_text
from leaflight.data.layouts.unreadable import ARRAY_ADVICE
from leaflight.errors import LeaflightError, clipped, some

_IMAGE_WORDS = {"x", "images", "image", "imgs", "img", "data", "pixels", "arr"}
_CLASS_NAMES = re.compile(r"(class|label|target) names|classes")
# A preview or two may lie beside the arrays. More images than this are the data.
_MOST_STRAY_IMAGES = 5


class _Array(NamedTuple):
    file: str
    key: str | None
    shape: tuple[int, ...]

    @property
    def title(self) -> str:
        """Its own name, unless that is just `arr_0` or the like."""
        return self.key if self.key and not self.key.startswith("arr_") else without_suffix(file_name(self.file))


class NumpyArrays(EmbeddedReader):
    """Pairs the arrays of images with those of labels, by their names and lengths. Pickled objects are refused."""

    name, kind, suffixes, order = "npz", "arrays", (".npz", ".npy"), 50

    def opens(self, data: Discovery) -> bool:
        is_asked = data.options.layout == self.name or (data.given or "").lower().endswith(self.suffixes)
        return super().opens(data) and (is_asked or len(data.images.images) <= _MOST_STRAY_IMAGES)

    def gather(self, data: Discovery) -> list[Table]:
        arrays = [array for name in data.unread_ending(self.suffixes)[:100] for array in _list(data.path(name), name)]
        parts: dict[tuple[str, Split | None], list[_Array]] = defaultdict(list)
        for array in arrays:
            # The arrays of one archive belong together, and so do the files of one folder that hold one each.
            is_alone = sum(other.file == array.file for other in arrays) == 1
            parts[array.file.rpartition("/")[0] if is_alone else array.file, role_of(array.title).split].append(array)
        names = next((array for array in arrays if _CLASS_NAMES.fullmatch(" ".join(words(array.title)))), None)
        tables: list[Table] = []
        for (_, split), own in parts.items():
            pictures = [each for each in own if len(each.shape) > 1 and not _holds_labels(each) and each.shape[0]]
            if images := max(
                pictures, key=lambda each: (bool(_IMAGE_WORDS & {*words(each.title)}), len(each.shape)), default=None
            ):
                title = f"{images.file}#{split}" if split and images.title == images.key else images.file
                others = [each for each in own if each is not images and each.shape[:1] == images.shape[:1]]
                load = partial(_rows, data, title, images, others, None if names in others else names)
                tables.append(ImageTable(title, list(dict.fromkeys(each.file for each in (images, *others))), load))
        if not tables and any(array.file == data.given for array in arrays):
            raise LeaflightError(f"{data.given} holds no array of images: {some(each.title for each in arrays)}.")
        return tables


def _holds_labels(array: _Array) -> bool:
    return is_label_name(array.title) or bool({"y", "lbls"} & set(words(array.title))) or array.key == "arr_1"


def _list(path: Path, name: str) -> list[_Array]:
    """The arrays of a file, from their headers alone."""
    try:
        if name.lower().endswith(".npy"):
            return [_Array(name, None, np.load(path, mmap_mode="r", allow_pickle=False).shape)]
        with zipfile.ZipFile(path) as archive:
            most = limits.ZIP_RATIO * path.stat().st_size + limits.ZIP_ALLOWANCE
            if (size := sum(member.file_size for member in archive.infolist())) > most:
                raise LeaflightError(f"{name} unpacks to {size:,} bytes. Its limit is {most:,}.")
            arrays = []
            for member in archive.namelist():
                with archive.open(member) as file:
                    is_old = np.lib.format.read_magic(file) == (1, 0)
                    read = np.lib.format.read_array_header_1_0 if is_old else np.lib.format.read_array_header_2_0
                    arrays.append(_Array(name, member.removesuffix(".npy"), read(file)[0]))
            return arrays
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise _unreadable(name, error) from error


def _load(data: Discovery, array: _Array) -> np.ndarray:
    try:
        if array.key is None:
            return np.asarray(np.load(data.path(array.file), allow_pickle=False))
        with np.load(data.path(array.file), allow_pickle=False) as archive:
            return np.asarray(archive[array.key])
    except (OSError, EOFError, ValueError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise _unreadable(array.file, error) from error


def _unreadable(name: str, error: Exception) -> LeaflightError:
    if isinstance(error, LeaflightError):
        return error
    if re.search("(?i)pickle|object", str(error)):
        return LeaflightError(
            f"{name} holds pickled objects, which can run any code. If you trust it, load it {ARRAY_ADVICE}"
        )
    return LeaflightError(f"Cannot read {name}: {clipped(error, 200)}.")


def _rows(data: Discovery, title: str, images: _Array, others: list[_Array], names: _Array | None) -> Rows:
    manifest = array_manifest(_load(data, images), data.options, title)
    classes = [as_text(name) for name in _load(data, names).astype(str).flat] if names else []
    columns = {
        " ".join(w for w in words(each.title) if not role_of(w).split): each
        for each in others
        if each.shape[1:] in ((), (1,))
    }
    wanted = [each for each in others if _holds_labels(each)]
    if len(wanted) == 1 and not data.options.label_columns:
        rows = array_rows(manifest, _load(data, wanted[0]), title, classes or given_classes(data.options))
    else:
        rows, wanted = (
            Rows(RowTable(title, Path(), [], []), pd.DataFrame(index=range(1, len(manifest) + 1)), manifest),
            [],
        )
    for column, array in columns.items():
        if array not in wanted:
            values = _load(data, array).ravel()
            rows.cells[name := column.replace(" ", "_")] = [
                as_text(each) for each in (values.astype(str) if values.dtype.kind == "S" else values)
            ]
            rows.table.header.append(name)
    return rows
