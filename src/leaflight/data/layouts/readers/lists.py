"""Text files with one image on each line, alone or with labels, between spaces or other separators."""

import re
from collections import Counter
from collections.abc import Callable

from leaflight.data.layouts.columns.split_columns import split_header
from leaflight.data.layouts.delimited import DelimitedTable
from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.files import IMAGE_SUFFIX, TABLE_SUFFIX, file_name, without_suffix
from leaflight.data.layouts.group_hints import is_group_name
from leaflight.data.layouts.listings.class_names import class_list, is_class_list_name
from leaflight.data.layouts.names import is_id_name, is_label_name, role_of, splits_of, words
from leaflight.data.layouts.reader import Reader
from leaflight.data.layouts.table import NUMBER, Row, RowTable, Table

Splitter = Callable[[str], list[str]]
_PROBED_LINES = 200
_UP_TO_SUFFIX = re.compile(rf"(?i)(.+?(?:{IMAGE_SUFFIX.pattern.replace('$', '')}))\s+(.*)")


def _by_marks(line: str) -> list[str]:
    return [cell.strip(' "') for cell in re.split("[\t,;]", line)]


def _by_spaces(line: str) -> list[str]:
    return [cell.strip('"') for cell in re.findall(r'"[^"]*"(?!\S)|\S+', line)] if '"' in line else line.split()


def _after_suffix(line: str) -> list[str]:
    match = _UP_TO_SUFFIX.fullmatch(line)
    return [match[1], *_by_spaces(match[match.re.groups])] if match else [line]


# File names and labels may both have spaces, so the way to divide lines is the one under which most name an image.
_SPLITTERS: tuple[Splitter, ...] = (
    lambda line: [line], _by_marks, _by_spaces, _after_suffix, lambda line: line.rsplit(None, 1),
    lambda line: line.split(None, 1),
)  # fmt: skip


def numbered_lines(text: str) -> list[tuple[int, str]]:
    """The lines that are neither empty nor comments."""
    lines = enumerate(map(str.strip, re.split("\r\n?|\n", text)), 1)
    return [(number, line) for number, line in lines if line and not line.startswith("#")]


def column_named_after(name: str) -> str:
    """The header for the one column of values in a list, from what its file is called."""
    stem = without_suffix(file_name(name))
    found = words(stem)
    if is_label_name(stem):
        return "label"
    if (header := split_header(name)) or role_of(stem).split:
        return header or ""
    return next((f"{word}_id" for each in found if is_group_name(f"{(word := each.removesuffix('s'))}_id")), "")


class Lists(Reader):
    """Lists of paths, labels or splits. A CSV file whose columns are aligned with spaces is one too."""

    suffixes = (".txt", ".lst", ".list", ".csv", ".tsv")
    order = 60

    def opens(self, data: Discovery) -> bool:
        return bool(data.files.images or data.images.images) and super().opens(data)

    def open(self, data: Discovery, name: str) -> list[Table]:
        is_table = bool(TABLE_SUFFIX.search(name))
        if is_table and _is_delimited(data, name):
            return []
        lines = numbered_lines(text := data.text(name))
        probed = [line for _, line in lines[:: len(lines) // _PROBED_LINES + 1] if len(line) < 10_000]
        fits = {split: [self._fit(data, split(line)) for line in probed] for split in _SPLITTERS}
        split = max(_SPLITTERS, key=lambda split: (fits[split].count(3), fits[split].count(2), sum(fits[split])))
        hits, stem = sum(map(bool, fits[split])), without_suffix(file_name(name))
        is_meant = role_of(stem).split or is_label_name(stem) or name == data.given
        if not hits or not (is_meant or 2 * hits >= len(probed)) or (is_table and split in _SPLITTERS[:2]):
            return []
        may_be_classes = name != data.given and not any(map(IMAGE_SUFFIX.search, split(probed[-1])))
        if may_be_classes and is_class_list_name(name) and isinstance(class_list([line for _, line in lines]), dict):
            return []
        if split is _by_marks:
            return [_delimited(data, name, text)]
        return [_table(data, name, [(number, split(line)) for number, line in lines])]

    @staticmethod
    def _fit(data: Discovery, cells: list[str]) -> int:
        """3 if a cell ends an image's path, 2 if its last part does, and 1 if it only looks like an image's name."""
        return max(fit + 1 if (fit := data.everywhere.fit(cell)) else _is_file(cell) for cell in cells[:9])


def _is_file(cell: str) -> int:
    return int(bool(IMAGE_SUFFIX.search(cell)) and " " not in cell)


def _is_delimited(data: Discovery, name: str) -> bool:
    with data.path(name).open("rb") as file:
        lines = file.read(2**16).splitlines()
    return 2 * sum(bool(re.search(rb"[,;\t|]", line)) for line in lines) >= sum(bool(line.strip()) for line in lines)


def _delimited(data: Discovery, name: str, text: str) -> Table:
    table = DelimitedTable(name, data.path(name).parent, re.sub(r"(?m)^\s*?#[^\r\n]*", "", text))
    if any(data.everywhere.fit(cell) or IMAGE_SUFFIX.search(cell.strip()) for cell in table.header):
        table.treat_header_as_data()
        table.header[-1] = column_named_after(name) if len(table.header) == 2 else ""
    return table


def _table(data: Discovery, name: str, rows: list[Row]) -> Table:
    def place_of_image(cells: list[str]) -> int | None:
        fits = [
            (bool(IMAGE_SUFFIX.search(cell)), data.everywhere.fit(cell) and not place)
            for place, cell in enumerate(cells)
        ]
        return fits.index(max(fits)) if any(max(fits)) else None

    start, place = next(
        ((row, place) for row, (_, cells) in enumerate(rows) if (place := place_of_image(cells)) is not None), (0, 0)
    )
    # Above the first image that is here may be a title, a count, a header, or rows of images that are missing.
    while start and _is_like(rows[start - 1][1], rows[start][1]):
        start -= 1
    header, body = rows[start - 1][1] if start else [], rows[start:]
    body = [row for row in body if row[1] != header]
    widths = Counter(len(cells) for _, cells in body)
    width = max(widths)
    if len(widths) > 1 and not any(is_id_name(word) for cell in header for word in words(cell)):
        header = []  # Above rows of any length, a title would always fit some.
    if place == 0 and width > 2 and len(header) < width - 1 + (len(header) == 2) and _is_one_label(body, widths):
        body, width = [(number, [cells[0], " ".join(cells[1:])]) for number, cells in body], 2
    if len(header) == width - 1 > 1 and place == 0:
        header = ["image", *header]
    if len(header) != width or any(map(NUMBER.fullmatch, header)):
        if len(header) > 1:
            data.notes.append(
                f"Row {rows[start - 1][0]} of {name} does not fit its columns, so it is not their header."
            )
        header = [""] * width
        if width > 2 and place == 0 and all({"0", "1", "-1"}.issuperset(cells[1:]) for _, cells in body):
            header = ["image", *map(str, range(width - 1))]
        elif width == 2:
            header[1 - place] = column_named_after(name)
    return RowTable(name, data.path(name).parent, header, body)


def _is_like(above: list[str], row: list[str]) -> bool:
    if any(map(IMAGE_SUFFIX.search, row)) or any(map(is_id_name, above)):
        return False
    ours, theirs = ([any(map(str.isdigit, cell)) for cell in cells] for cells in (above, row))
    return ours == theirs or (len(above) > 1 and ours[0] and theirs[0])


def _is_one_label(rows: list[Row], widths: Counter[int]) -> bool:
    """Whether what follows the id is a name with spaces, or a row of tags, rather than columns."""
    if len(widths.keys() - {1}) > 1:
        return True
    # `golden retriever` and `german shepherd`: each word goes with one other, so as columns they would say the same.
    labels = {tuple(cells[1:]) for _, cells in rows if cells[1:]}
    places = list(zip(*labels, strict=True))
    if splits_of({word for label in labels for word in label}):
        return False
    return all(len(set(each)) == len(labels) and not all(map(NUMBER.fullmatch, each)) for each in places)
