"""JSON and JSON Lines: a record for each image, or a mapping between images and labels."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.files import IMAGE_SUFFIX, file_name
from leaflight.data.layouts.label_cells import labels_within
from leaflight.data.layouts.listings.class_names import class_list
from leaflight.data.layouts.names import is_id_name, is_label_name, role_of, splits_of
from leaflight.data.layouts.reader import Reader
from leaflight.data.layouts.readers.lists import column_named_after
from leaflight.data.layouts.table import Table, records_table

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson", ".manifest", ".json.gz", ".jsonl.gz")
_PROBED = 100
Record = dict[str, Any]


def flattened(record: Record, prefix: str = "") -> Record:
    """A record with its nested values as `outer.inner`. A list of objects stands for the labels in them."""
    flat: Record = {}
    for key, value in record.items():
        if isinstance(value, dict) and value.keys() in ({"choices"}, {"taxonomy"}):
            flat[f"{prefix}{key}"] = labels_within(value)
        elif isinstance(value, dict) and prefix.count(".") < 3:
            flat |= flattened(value, f"{prefix}{key}.")
        elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
            flat[f"{prefix}{key}"] = labels_within(value)
        else:
            flat[f"{prefix}{key}"] = "" if value is None else value
    return flat


def tables_in(data: Discovery, name: str, content: Any) -> list[Table]:
    """The tables in a file's nested lists and dicts: one, or one for each part that it has a key for."""
    parts = {name: content}
    if (
        isinstance(content, dict)
        and (splits := splits_of(content))
        and (splits.keys() != {"train"} or len(content) < 2)
    ):
        parts = {f"{name}#{key}": content[key] for key in splits if isinstance(content[key], list | dict)} or parts
    tables = []
    for title, value in parts.items():
        if records := list(_records(data, value, (title == name and column_named_after(name)) or "label")):
            tables.append(records_table(title, data.path(name).parent, records))
    return tables


class JsonRecords(Reader):
    """Any JSON that lists images, such as Hugging Face's `metadata.jsonl`."""

    suffixes, order = JSON_SUFFIXES, 40

    def open(self, data: Discovery, name: str) -> list[Table]:
        content = data.json(name)
        # The numbers in {"0": "cat", "1": "dog"} would fit files named 0.jpg and 1.jpg.
        is_numbered = isinstance(content, dict) and all(map(str.isdecimal, content))
        if is_numbered and name != data.given and not role_of(file_name(name)).split and class_list(content):
            return []
        tables = tables_in(data, name, content)
        if isinstance(content, dict) and isinstance(classes := class_list(content.get("classes")), list):
            for table in tables:
                table.class_names["label"] = {str(code): each for code, each in enumerate(classes)}
        return tables


def _name_images(data: Discovery, values: Any) -> bool:
    probed = [str(value) for value in islice(values, _PROBED) if isinstance(value, str | int)]
    return 2 * sum(bool(IMAGE_SUFFIX.search(each) or data.everywhere.fit(each)) for each in probed) > len(probed)


def _is_fold(item: Record) -> bool:
    return all(isinstance(value, list) for value in item.values()) and len(splits_of(item)) > 1


def _records(data: Discovery, content: Any, value_name: str) -> Iterator[Record]:
    if isinstance(content, dict):
        yield from _records_of_mapping(data, content, value_name)
    elif isinstance(content, list) and all(isinstance(item, dict) for item in content):
        yield from (flattened(item) for item in content if not _is_fold(item))
    elif isinstance(content, list) and all(isinstance(item, list) for item in content):
        for cells in content:
            titles = ["image", value_name] if len(cells) == 2 and _name_images(data, cells[:1]) else []
            yield dict(zip(titles or (f"column {place + 1}" for place in range(len(cells))), cells, strict=True))
    elif isinstance(content, list) and _name_images(data, content):
        yield from ({"image": item} for item in content)


def _records_of_mapping(data: Discovery, content: Record, value_name: str) -> Iterator[Record]:
    lists = {key: value for key, value in content.items() if isinstance(value, list) and value}
    nested = [value for value in lists.values() if isinstance(value[0], dict | list)]
    naming = [key for key, value in lists.items() if _name_images(data, value)]
    # Beside records, a list of numbers is more likely an index or a size.
    naming = [key for key in naming if isinstance(lists[key][0], str) or not nested]
    if len(naming) == len(lists) > 1 and not any(is_id_name(key) or is_label_name(key) for key in naming):
        yield from ({"image": item, value_name: key} for key in naming for item in lists[key])
    elif _name_images(data, content) and not naming:
        for key, value in content.items():
            yield {"image file": key} | flattened(value if isinstance(value, dict) else {value_name: value})
    elif naming:  # A list for each column.
        naming.sort(key=lambda key: not isinstance(lists[key][0], str))
        columns = {key: value for key, value in lists.items() if len(value) == len(lists[naming[0]])}
        yield from (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    elif "columns" in lists and "data" in lists and all(isinstance(row, list) for row in lists["data"]):
        yield from (dict(zip(map(str, lists["columns"]), row, strict=False)) for row in lists["data"])
    elif isinstance(labels := content.get("labels"), dict) and _name_images(data, labels):
        yield from _records(data, labels, "label")
    elif nested:
        yield from _records(data, max(nested, key=len), value_name)
    elif content and all(isinstance(value, dict) for value in content.values()):
        # pandas writes a mapping for each column, from the row's number to its cell.
        if any(_name_images(data, column.values()) for column in content.values()):
            yield from ({key: cells.get(row) for key, cells in content.items()} for row in next(iter(content.values())))
        elif len(content) == 1:
            yield from _records(data, next(iter(content.values())), value_name)
