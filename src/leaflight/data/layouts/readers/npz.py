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
from leaflight.data.layouts.columns.labelled_rows import Rows
from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.embedded import EmbeddedReader, ImageTable
from leaflight.data.layouts.files import file_name, folder_of, without_suffix
from leaflight.data.layouts.names import Split, is_label_name, role_of, words
from leaflight.data.layouts.table import RowTable, Table, as_text
from leaflight.data.layouts.unreadable import ARRAY_ADVICE
from leaflight.errors import LeaflightError, clipped

_IMAGE_WORDS = {"x", "images", "image", "imgs", "img", "data", "pixels", "arr"}
_CLASS_NAMES = re.compile(r"(class|label|target) names|classes")
# A preview or two may lie beside the arrays. More images than this are the data.
_MOST_STRAY_IMAGES = 5
_MOST_FILES = 100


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

    name, kind, suffixes, order = "npz", "arrays", (".npz", ".npy"), 72

    def opens(self, data: Discovery) -> bool:
        is_asked = data.options.layout == self.name or (data.given or "").lower().endswith(self.suffixes)
        return super().opens(data) and (is_asked or len(data.images.images) <= _MOST_STRAY_IMAGES)

    def gather(self, data: Discovery) -> list[Table]:
        parts: dict[tuple[str, Split | None], list[_Array]] = defaultdict(list)
        names = None
        for name in data.unread_ending(self.suffixes)[:_MOST_FILES]:
            try:
                arrays = _list(data.path(name), name)
            except LeaflightError as error:
                if name == data.given or role_of(file_name(name)).split:
                    raise
                data.tables.faults.append(str(error))
                continue
            # The arrays of one archive belong together, and so do the files of one folder that hold one each.
            for array in arrays:
                if _CLASS_NAMES.fullmatch(" ".join(words(array.title))):
                    names = array
                parts[name if arrays[1:] else folder_of(name), role_of(array.title).split].append(array)
        tables = [table for (_, split), own in parts.items() if (table := _table(data, split, own, names))]
        if data.given in data.unread_ending(self.suffixes) and not any(data.given in each.files for each in tables):
            raise LeaflightError(f"{data.given} holds no array of images.")
        return tables


def _table(data: Discovery, split: Split | None, arrays: list[_Array], names: _Array | None) -> Table | None:
    if not (pictures := [each for each in arrays if len(each.shape) > 1 and each.shape[0] and not _holds_labels(each)]):
        return None
    images = max(pictures, key=lambda each: (bool(_IMAGE_WORDS & {*words(each.title)}), len(each.shape)))
    others = [each for each in arrays if each is not images and each.shape[:1] == images.shape[:1]]
    if not any(map(_holds_labels, others)):  # Labels of another length are an error that is worth showing.
        others += [each for each in arrays if _holds_labels(each) and each is not names]
    title = f"{images.file}#{split}" if split and images.title == images.key else images.file
    load = partial(_rows, data, title, images, others, None if names in others else names)
    return ImageTable(title, list(dict.fromkeys(each.file for each in (images, *others))), load)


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
    labels = [each for each in others if _holds_labels(each)]
    if len(labels) == 1 and not data.options.label_columns:
        rows = array_rows(manifest, _load(data, labels[0]), title, classes or given_classes(data.options))
        others = [each for each in others if each not in labels]
    else:
        rows = Rows(RowTable(title, Path(), [], []), pd.DataFrame(index=range(1, len(manifest) + 1)), manifest)
    for array in others:
        if array.shape in ((len(manifest),), (len(manifest), 1)):
            column = "_".join(word for word in words(array.title) if not role_of(word).split)
            values = _load(data, array).ravel()
            rows.cells[column] = list(map(as_text, values.astype(str) if values.dtype.kind == "S" else values))
            rows.table.header.append(column)
    return rows
