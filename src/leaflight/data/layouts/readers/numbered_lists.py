"""A list that gives each image a key, beside lists that speak of the images by those keys, as in CUB-200."""

from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.files import IMAGE_SUFFIX, file_name, folder_of, without_suffix
from leaflight.data.layouts.names import is_id_name, role_of
from leaflight.data.layouts.reader import Reader
from leaflight.data.layouts.readers.lists import column_named_after, numbered_lines
from leaflight.data.layouts.table import RowTable, Table

_MOST_SIBLINGS = 50


def _keyed_lines(data: Discovery, name: str) -> list[tuple[int, str, str]]:
    pieces = ((number, [*line.split(None, 1), ""]) for number, line in numbered_lines(data.text(name)))
    return [(number, cells[0], cells[1]) for number, cells in pieces]


class NumberedLists(Reader):
    """`images.txt` with `1 cat/a.jpg`, and `train_test_split.txt` with `1 0`."""

    suffixes, order = (".txt",), 15

    def opens(self, data: Discovery) -> bool:
        return bool(self._indexes(data))

    def _indexes(self, data: Discovery) -> list[str]:
        stems = {name: without_suffix(file_name(name)) for name in data.unread_ending(self.suffixes)}
        stems = {name: stem for name, stem in stems.items() if not any(map(str.isdigit, stem))}
        return [name for name, stem in stems.items() if is_id_name(stem.lower().replace("list", "").rstrip("s"))][:5]

    def gather(self, data: Discovery) -> list[Table]:
        tables: list[Table] = []
        for index in self._indexes(data):
            lines = _keyed_lines(data, index)
            images = {key: path for _, key, path in lines if IMAGE_SUFFIX.search(path)}
            if not images or len(images) < len(lines) or data.everywhere.fit(" ".join(lines[0][1:])) == 2:
                continue
            siblings = [name for name in data.unread_ending(self.suffixes) if folder_of(name) == folder_of(index)]
            own = [self._table(data, name, images) for name in siblings[:_MOST_SIBLINGS] if name != index]
            if found := [table for table in own if table]:
                found[0].files.append(index)
                tables += found
        return tables

    def _table(self, data: Discovery, name: str, images: dict[str, str]) -> Table | None:
        lines = _keyed_lines(data, name)
        keys = {key for _, key, _ in lines}
        # classes.txt is numbered from 1 as well, but has no line for most images.
        is_part = role_of(without_suffix(file_name(name))).split and keys <= images.keys()
        if not lines or not (is_part or keys == images.keys()):
            return None
        header = ["image", column_named_after(name) or without_suffix(file_name(name))]
        if role_of(header[1]).split and header[1] != "is_train":
            header[1] = ""
        return RowTable(name, data.path(name).parent, header, [(row, [images[key], rest]) for row, key, rest in lines])
