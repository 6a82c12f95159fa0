"""A table in each folder of images, as in GTSRB."""

from collections import defaultdict

from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.files import IMAGE_SUFFIX, file_name, folder_of, without_suffix
from leaflight.data.layouts.names import splits_of
from leaflight.data.layouts.reader import Reader
from leaflight.data.layouts.table import Row, RowTable, Table
from leaflight.errors import LeaflightError


class TablePerFolder(Reader):
    """Makes one table of those that have one name, and each list the images of their own folder."""

    suffixes, order = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".xlsx"), 25

    def gather(self, data: Discovery) -> list[Table]:
        families = defaultdict(list)
        for name in data.unread_ending(self.suffixes):
            if own := file_name(folder := folder_of(name)):
                families[f"{folder.removesuffix(own)}*/{file_name(name).replace(own, '*')}"].append(name)
        tables = []
        for title, names in families.items():
            folders = [file_name(folder_of(name)) for name in names]
            if len(names) > 1 and data.given not in names and not splits_of(folders):
                tables += self._united(data, title, names)
        return tables

    def _united(self, data: Discovery, title: str, names: list[str]) -> list[Table]:
        header: list[str] = []
        rows: list[Row] = []
        for name in names:
            try:
                tables = data.open(name)
                column = data.everywhere.id_column(tables[0], data.options) if len(tables) == 1 and not header else None
            except LeaflightError:
                return []
            if len(tables) != 1 or not (header or column) or (header and tables[0].header != header):
                return []
            if column:
                header, place = list(tables[0].header), tables[0].columns.index(column)
            cells = tables[0].text()
            rows += [(number, row) for number, row in zip(cells.index, cells.to_numpy().tolist(), strict=True)]
            for _, row in rows[len(rows) - len(cells) :]:
                row[place] = _in_folder(row[place], folder_of(name), data)
            if not any(row[place].startswith(folder_of(name)) for _, row in rows[len(rows) - len(cells) :]):
                return []
        table = RowTable(title, data.files.root, header, rows)
        table.files = names
        return [table]


def _in_folder(image_id: str, folder: str, data: Discovery) -> str:
    stem = without_suffix(image_id) if IMAGE_SUFFIX.search(image_id) else image_id
    candidates = (f"{folder}/{image_id}", f"{folder}/images/{image_id}", f"{folder}/{file_name(image_id)}")
    return next((path for path in candidates if stem and data.everywhere.fit(path) == 2), image_id)
