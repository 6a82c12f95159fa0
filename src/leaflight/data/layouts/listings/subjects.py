"""Tables that give a split by subjects, clips or folders. Each row holds for all the images of its subject."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from typing import NamedTuple

import pandas as pd

from leaflight.data.layouts.columns.label_columns import label_evidence
from leaflight.data.layouts.columns.split_columns import names_a_split
from leaflight.data.layouts.files import IMAGE_SUFFIX, common_folder, folder_of
from leaflight.data.layouts.group_hints import is_group_name
from leaflight.data.layouts.image_ids import counts_rows
from leaflight.data.layouts.names import composed, is_id_name, is_label_name, splits_of, words
from leaflight.data.layouts.table import Table

_VIDEO_SUFFIX = re.compile(r"\.(mp4|avi|mov|mkv|webm|mpe?g)$")
_PROBED_ROWS = 1000


class Match(NamedTuple):
    """The entry that each image belongs to, and what of the images the entries are."""

    kind: str
    entry_of: dict[str, str]


def is_key(column: str) -> bool:
    """Whether a column is named as one that identifies something other than a class."""
    found = words(column)
    return not is_label_name(column) and (is_group_name(column) or (len(found) > 1 and found[-1] == "id"))


def plain(entry: str) -> str:
    """One spelling for an entry, and for what it is compared with."""
    entry = _VIDEO_SUFFIX.sub("", composed(entry).casefold().replace("\\", "/").removeprefix("./").strip("/"))
    return (entry.lstrip("0") or "0") if entry.isdecimal() else entry


class Subjects:
    """What the images belong to: their folders, the starts of their names, and their values in other tables."""

    def __init__(self, images: Collection[str], columns: Mapping[str, Mapping[str, str]]) -> None:
        self._images, self._columns = images, columns

    def match(self, entries: set[str]) -> Match | None:
        """The reading that accounts for most entries, if it does for half of them or of the images."""
        are_numbers = all(map(str.isdecimal, entries))
        found = [
            Match("column", {image: entry for image, cell in cells.items() if (entry := plain(cell)) in entries})
            for column, cells in self._columns.items()
            if is_key(column) or is_group_name(f"{column} id") or not are_numbers
        ]
        found += self._in_paths(entries)
        best = max(found, key=lambda match: (len(set(match.entry_of.values())), len(match.entry_of)))
        is_enough = 2 * len(set(best.entry_of.values())) >= len(entries) or 2 * len(best.entry_of) >= len(self._images)
        return best if best.entry_of and is_enough else None

    def _in_paths(self, entries: set[str]) -> list[Match]:
        # Entries may start with folders that lie above the data.
        shared = common_folder(set(map(folder_of, entries)))
        starts = [sum(len(part) + 1 for part in shared[:dropped]) for dropped in range(len(shared) + 1)]
        known = {entry[start:]: entry for start in starts for entry in entries}
        depths = sorted({key.count("/") for key in known}, reverse=True)

        def entry_at(path: str, *, whole: bool) -> str | None:
            *above, last = path.split("/")
            cuts = [mark.start() for mark in re.finditer(r"[\W_]", last)]
            for cut in [len(last)] * whole + cuts[::-1]:
                for depth in depths:
                    if entry := known.get(plain("/".join([*above[max(0, len(above) - depth) :], last[:cut]]))):
                        return entry
            return None

        @cache
        def of_folder(folder: str) -> str | None:
            return entry_at(folder, whole=True) or of_folder(folder_of(folder)) if folder else None

        folders = {image: entry for image in self._images if (entry := of_folder(folder_of(image)))}
        stems = ((image, IMAGE_SUFFIX.sub("", image)) for image in self._images if image not in folders)
        names = {image: entry for image, stem in stems if (entry := entry_at(stem, whole=False))}
        return [Match("folder", folders), Match("name", folders | names)]

    def lacks_header(self, table: Table) -> bool:
        """Whether a table's header is really its first row."""
        titles = [cell for cell in table.header if not any(map(str.isdigit, cell))]
        if any(check(cell) for cell in titles for check in (is_id_name, is_label_name, is_key, names_a_split)):
            return False
        first = plain(table.header[0].strip())
        return bool(first) and not splits_of([first]) and self.match({first}) is not None


def entry_columns(table: Table) -> list[str]:
    """The columns that may name subjects."""
    cells = table.text(_PROBED_ROWS)
    columns = [name for name in cells.columns if not is_label_name(name) and not names_a_split(name)]
    named = [name for name in columns if is_key(name) or is_id_name(name)]
    distinct = [name for name in columns if 2 * cells[name].nunique() > len(cells)]
    # Under another header, numbers are epochs or counts.
    numbers = [name for name in distinct if cells[name].str.fullmatch(r"[\d.]*").all()]
    unnamed = [name for name in distinct if name not in numbers]
    if not unnamed and all(name.startswith("column ") for name in columns):
        return numbers
    chosen = [name for name in named if name in distinct] or unnamed[:1] or named[:1]
    return [name for name in chosen if not counts_rows(cells[name].tolist())] or unnamed[:1] or chosen


def rows_for_images(table: Table, columns: list[str], match: Match) -> pd.DataFrame:
    """The table with a row for each image, named in `image file`."""
    cells, images_of = table.text(), defaultdict(list)
    for image, entry in match.entry_of.items():
        images_of[entry].append(image)

    def pairs() -> Iterator[tuple[int, str]]:
        for column in columns:
            for row, cell in enumerate(cells[column]):
                yield from ((row, image) for image in images_of.get(plain(cell), ()))

    found = list(dict.fromkeys(pairs()))
    kept = [name for name in cells if name not in columns or (is_group_name(name) and match.kind != "column")]
    frame = cells[kept].iloc[[row for row, _ in found]].reset_index(drop=True)
    frame.insert(0, "image file", [image for _, image in found], allow_duplicates=True)
    return frame


def has_labels(table: Table, columns: list[str]) -> bool:
    """Whether a table seems to label its entries."""
    return bool(label_evidence(table.text(_PROBED_ROWS).drop(columns=columns)))
