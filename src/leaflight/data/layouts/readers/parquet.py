"""Parquet files with an encoded image in each row, as Hugging Face publishes data sets."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from leaflight.data.layouts import limits
from leaflight.data.layouts.columns.labelled_rows import Rows
from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.embedded import EmbeddedReader, ImageTable
from leaflight.data.layouts.files import file_name, starts_as_image
from leaflight.data.layouts.names import is_id_name
from leaflight.data.layouts.table import FrameTable, Table, as_text, too_many_cells
from leaflight.data.layouts.table_files import adopt_class_labels, reading
from leaflight.data.layouts.unpacking import folder_for, identity, unpack_once
from leaflight.data.manifest import Manifest
from leaflight.errors import LeaflightError
from leaflight.storage import refuse_inside

_SHARD = re.compile(r"[-_]\d+-of-\d+(-[0-9a-f]+)?|(?:(?<=/)|^|-|_(?=\d{3}))\d{2,}(?=\.parquet$)", re.IGNORECASE)
_BATCH_ROWS = 64


def _is_binary(field: pa.Field) -> bool:
    kind = field.type
    if pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        kind = kind.field("bytes").type
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _content(cell: bytes | dict[str, bytes] | None) -> bytes:
    return (cell["bytes"] if isinstance(cell, dict) else cell) or b""


class ParquetImages(EmbeddedReader):
    """The shards of each part are one table. Its images are written into the cache once."""

    name, kind, suffixes, order = "parquet", "images in", (".parquet",), 45

    def gather(self, data: Discovery) -> list[Table]:
        families = defaultdict(list)
        for name in data.unread_ending(self.suffixes):
            families[_SHARD.sub("", name)].append(name)
        tables: list[Table] = []
        for shards in families.values():
            if column := self._image_column(data, shards[0]):
                tables.append(ImageTable(shards[0], shards, partial(_rows, data, shards, column)))
        return tables

    def _image_column(self, data: Discovery, name: str) -> str | None:
        try:
            with reading(name), pyarrow.parquet.ParquetFile(data.path(name)) as file:
                columns = [field.name for field in file.schema_arrow if _is_binary(field)]
                first = next(file.iter_batches(8, columns=columns), None) if columns else None
        except LeaflightError:
            return None  # It is reported when it is opened as a table.
        if first is None:
            return None
        columns = [each for each in columns if any(starts_as_image(_content(c)) for c in first[each].to_pylist())]
        return max(columns, key=lambda each: (each == data.options.id_column, is_id_name(each)), default=None)


def _rows(data: Discovery, shards: list[str], column: str) -> Rows:
    frames, size = [], 0
    paths: list[str] = []
    for name in shards:
        with reading(name), pyarrow.parquet.ParquetFile(data.path(name)) as file:
            schema, metadata = file.schema_arrow, file.metadata
            own = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
            if len(paths) + metadata.num_rows > limits.TABLE_ROWS:
                raise too_many_cells(name)
            size += own
            others = file.read([field.name for field in schema if not _is_binary(field)])
            frames.append(
                others.to_pandas(integer_object_nulls=True, ignore_metadata=True).reindex(range(metadata.num_rows))
            )
            has_paths = pa.types.is_struct(kind := schema.field(column).type) and kind.get_field_index("path") >= 0
            cells = file.read([f"{column}.path"])[column].to_pylist() if has_paths else [None] * metadata.num_rows
            paths += [as_text(cell) for cell in cells]
    frame = pd.concat(frames, ignore_index=True)
    table = FrameTable(shards[0], data.files.root, frame)
    adopt_class_labels(table, schema)
    text = pd.DataFrame([row for _, row in table.rows()] or None, range(1, len(paths) + 1), table.columns, dtype=object)
    chosen = table.find_column(data.options.id_column or "") or next(filter(is_id_name, table.columns), None)
    ids = next(
        each
        for each in (text[chosen].tolist() if chosen else [""], paths, list(map(str, text.index)))
        if all(each) and len(set(each)) == len(each)
    )
    table.header.append(column)
    return Rows(table, text, Manifest(ids, _unpacked(data, shards, column, paths, size)))


def _unpacked(data: Discovery, shards: list[str], column: str, paths: list[str], size: int) -> list[Path]:
    # The files keep their names where they can, as those may tell which images belong together.
    names = [re.sub(r"[^\w.-]|^\.", "_", file_name(path))[-100:] for path in paths]
    if not all(names) or len({name.casefold() for name in names}) < len(names):
        names = [str(number) for number in range(1, len(paths) + 1)]
    allowance = limits.ZIP_ALLOWANCE + limits.ZIP_RATIO * sum(data.path(name).stat().st_size for name in shards)

    def write(folder: Path) -> None:
        targets, written = iter(names), 0
        for name in shards:
            with reading(name), pyarrow.parquet.ParquetFile(data.path(name)) as file:
                for batch in file.iter_batches(_BATCH_ROWS, columns=[column]):
                    written += sum(
                        (folder / next(targets)).write_bytes(_content(cell)) for cell in batch[0].to_pylist()
                    )
                    if written > allowance:
                        raise LeaflightError(f"The images in {name} take more than their limit, {allowance:,} bytes.")

    folder = folder_for([column, *(identity(data.path(name)) for name in shards)])
    if data.is_folder:
        refuse_inside(folder, data.files.root)
    unpack_once(folder, names, size, write, shards[0])
    return [folder / name for name in names]
