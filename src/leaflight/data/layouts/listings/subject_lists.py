"""Files that are named for a part or a split, but in which no reader found images. They may list subjects."""

import re
from collections.abc import Iterator
from typing import Any

from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.files import file_name, without_suffix
from leaflight.data.layouts.names import is_label_name, names_a_split_file, splits_of
from leaflight.data.layouts.table import RowTable, Table, as_text
from leaflight.errors import LeaflightError


def open_subject_lists(found: Discovery, name: str) -> list[Table]:
    """A table of the file's entries, with their parts if it gives several. One for each split that it holds."""
    stem = without_suffix(file_name(name))
    if not names_a_split_file(name) or is_label_name(stem) or not name.lower().endswith((".txt", ".lst", ".json")):
        return []
    try:
        content = found.json(name) if name.lower().endswith(".json") else _first_cells(found.text(name))
    except LeaflightError:
        return []
    divisions = dict(_divisions(content, ""))
    listed = {f"{name}#{key}" if len(divisions) > 1 else name: rows for key, rows in divisions.items()}
    header = ["", "split"] if divisions else [""]
    listed = listed or {name: [[entry] for entry in _entries(content)]}
    folder = found.path(name).parent
    return [RowTable(title, folder, [*header], list(enumerate(rows, 1))) for title, rows in listed.items() if rows]


def _first_cells(text: str) -> list[str]:
    """Each line without the values that follow a separator, or a number at its end, such as a class."""
    lines = (line.strip() for line in text.splitlines() if not line.startswith("#"))
    return [re.sub(r"[\t,;].*|(?<=[\d_./-])(\S*) +\d+$", r"\1", line) for line in lines if line]


def _entries(content: Any) -> Iterator[str]:
    if isinstance(content, list):
        for item in content:
            yield from _entries(item)
    elif isinstance(content, str | int):
        yield as_text(content)


def _divisions(content: Any, place: str) -> Iterator[tuple[str, list[list[str]]]]:
    """Each mapping from parts to lists, however deep it lies, as rows of an entry and its part."""
    if isinstance(content, dict):
        parts = {key: part for key, part in splits_of(content).items() if isinstance(content[key], list)}
        if rows := [[entry, part] for key, part in parts.items() for entry in _entries(content[key])]:
            yield place, rows
            return
    if isinstance(content, dict | list):
        for key, inner in content.items() if isinstance(content, dict) else enumerate(content):
            yield from _divisions(inner, f"{place}.{key}" if place else str(key))
