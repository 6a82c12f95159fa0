"""Matching a table's ids to image files.

Every leniency is decided for a whole column, never for one row, so a missing file is not replaced by a namesake.
"""

import filecmp
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

from leaflight.data.layouts.files import IMAGE_SUFFIX, READABLE_SUFFIX, Files, common_folder, file_name, folder_of
from leaflight.data.layouts.names import Split, composed, is_id_name, is_label_name, splits_of, words
from leaflight.data.layouts.options import LayoutOptions
from leaflight.data.layouts.table import Table
from leaflight.errors import LeaflightError, quoted, some

_PROBED_ROWS = 1000
_PROBED_CELLS = 1_000_000
# The numbers in a training log fit numbered files by chance.
_PROGRESS = (["epoch"], ["step"], ["global", "step"], ["iteration"], ["iter"], ["fold"])


def _as_path(image_id: str) -> str:
    return re.sub(r"^(\./)+|(?<=/)/+", "", composed(image_id.strip()).replace("\\", "/"))


def _stem(name: str) -> str:
    return IMAGE_SUFFIX.sub("", name)


def _loosely(name: str) -> str:
    # NFKC makes plain spaces of the unbreakable ones in pasted cells and in the names of macOS screenshots.
    return unicodedata.normalize("NFKC", name).casefold()


def _as_uploaded(path: str) -> str:
    """A URL's path, without the eight digits that Label Studio puts before the name of an upload."""
    path = unquote(re.sub(r"^.*\?d=|\?.*", "", path))
    return re.sub(r"(^|/)[0-9a-f]{8}-(?=[^/]+$)", r"\1", path)


def counts_rows(cells: Sequence[str]) -> bool:
    """Whether a column holds nothing but rising whole numbers."""
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 19]
    return len(numbers) == len(cells) > 2 and all(first < second for first, second in pairwise(numbers))


def _rank(column: str, first_cell: str) -> tuple[bool, ...]:
    """How much a column looks like ids. A row counter or a numeric label also fits files named 1.jpg and 2.jpg."""
    is_counter = " ".join(words(column)) in ("", "column", "unnamed", "index", "row", "no", "nr", "n")
    return (
        bool(IMAGE_SUFFIX.search(first_cell)),
        is_id_name(column) and words(column) != ["id"],
        is_id_name(column),
        not is_counter and not is_label_name(column),
    )


class ImageFinder:
    """Looks ids up among the images of a data set."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self._by_depth: dict[int, dict[str, list[str]]] = {}
        folders = {folder_of(name) for name in files.images}
        start = len(common_folder(folders))
        splits = splits_of({part for folder in folders for part in folder.split("/")[start:]})
        self._split_of_folder = {
            folder: next((splits[part] for part in folder.split("/")[start:] if part in splits), None)
            for folder in folders
        }

    def split_of(self, name: str) -> Split | None:
        """The part of the data that an image's folder is named for."""
        return self._split_of_folder.get(folder_of(name))

    def source(self, name: str) -> Path:
        """The file of a name that `find` returned."""
        return Path(self.files.images.get(name, name))

    def sources(self, ids: Sequence[str], names: Sequence[str | None]) -> list[Path]:
        """A file for each id. One that was not found gets the path where it was expected."""
        home = next((self.source(name).parent for name in names if name), self.files.root)
        paths = []
        for image_id, name in zip(ids, names, strict=True):
            path = self.source(name) if name else home / _as_path(image_id).lstrip("/")
            paths.append(path if name or not os.path.lexists(path) else path / "missing")
        return paths

    def _ending_in(self, path: str) -> list[str]:
        """The images whose paths end so, whatever their extension and letter case."""
        depth = path.count("/") + 1
        if depth not in self._by_depth:
            index = self._by_depth[depth] = defaultdict(list)
            for name in self.files.images:
                index["/".join(_loosely(_stem(name)).split("/")[-depth:])].append(name)
        return self._by_depth[depth].get(_loosely(path), [])

    def _matches(self, path: str, any_suffix: bool) -> list[str]:
        found = self._ending_in(stem := _stem(path))
        if stem != path and not any_suffix:
            found = [name for name in found if _loosely(name).endswith(_loosely(path))]
        return found

    def _candidates(self, ids: Sequence[str], folder: Path) -> list[list[str]]:
        paths = [_as_path(image_id) for image_id in ids]
        probed = [path for path in paths[:: len(paths) // _PROBED_ROWS + 1] if path]
        # Paths that lead out of the listed folder are taken as they are, if they exist on this machine.
        outward = [path for path in probed if not self.files.images or path.startswith("../") or os.path.isabs(path)]  # noqa: PTH117
        if any(os.path.isfile(folder / path) for path in outward):  # noqa: PTH113 (Path raises on overlong names)
            listed = {os.path.normpath(source): name for name, source in self.files.images.items()}
            direct = [os.path.normpath(folder / path) for path in paths]
            return [[listed.get(path, path)] if os.path.isfile(path) else [] for path in direct]  # noqa: PTH113
        uploads = [_as_uploaded(path) if "-" in path or "%" in path or "?" in path else path for path in paths]
        readings = filter(None, map(self._by_ending, [paths] if uploads == paths else [paths, uploads]))
        if found := max(readings, key=lambda found: sum(map(bool, found)), default=None):
            return found
        # Absolute paths and URLs may lead to several folders, of which none is here.
        if all(re.match(r"/|\w+:", path) for path in probed):
            for depth in (2, 1):
                if found := self._by_ending(["/".join(path.split("/")[-depth:]) for path in uploads]):
                    return found
        return [[] for _ in paths]

    def _by_ending(self, paths: list[str]) -> list[list[str]] | None:
        """Paths may start with folders of another machine, or name images that have since been converted."""
        probed = [path for path in paths[:: len(paths) // _PROBED_ROWS + 1] if path]
        shared = common_folder({folder_of(path) for path in paths if path})
        for any_suffix in (False, True):
            for dropped in range(len(shared) + 1):
                start = sum(len(part) + 1 for part in shared[:dropped])
                if any(self._matches(path[start:], any_suffix) for path in probed):
                    return [self._matches(path[start:], any_suffix) if path else [] for path in paths]
        return None

    def fit(self, cell: str) -> int:
        """2 if a cell is the end of an image's path, 1 if only its last part is, and otherwise 0."""
        path = _as_path(cell)
        return 2 if self._ending_in(_stem(path)) else int(bool(self._ending_in(_stem(file_name(path)))))

    def find(self, ids: Sequence[str], table: Table, split: Split | None) -> list[str | None]:
        """The name of each id's image, or None. `split` settles ids that both train/ and test/ have."""
        candidates = self._candidates(ids, table.folder)
        if any(len({self.split_of(name) for name in found}) > 1 for found in candidates):
            present = {self.split_of(name) for found in candidates for name in found}
            home = next((each for each in (split or "train", None) if each in present), split)
            candidates = [[name for name in found if self.split_of(name) == home] for found in candidates]
        return [
            self._best(image_id, found, table) if len(found) > 1 else next(iter(found), None)
            for image_id, found in zip(ids, candidates, strict=True)
        ]

    def _best(self, image_id: str, found: list[str], table: Table) -> str:
        path = _as_path(image_id)
        found = [name for name in found if name.endswith(path) or _stem(name).endswith(path)] or found
        found = [name for name in found if READABLE_SUFFIX.search(name)] or found
        found = [name for name in found if self.source(name) == table.folder / path] or found
        # An archive that was unpacked twice, as images/ and Images/.
        twins = len(found) == 2 and _loosely(found[0]) == _loosely(found[1])
        if len(found) > 1 and not (twins and filecmp.cmp(self.source(found[0]), self.source(found[1]), False)):
            raise LeaflightError(
                f"The id {quoted(image_id)} in {table.name} fits several files: {some(found)}. Choose their folder "
                "with --data.image_folder, or write the ids with their folder and extension."
            )
        return found[0]

    def id_column(self, table: Table, options: LayoutOptions, before: str | None = None) -> str | None:
        """The column that names images, if any does. `before` is the one that did in a model's training data."""
        if options.id_column and (given := table.find_column(options.id_column)):
            return given
        hits = self._count_hits(table, _PROBED_ROWS)
        # The images may be only those of later rows.
        if not (hits := hits or self._count_hits(table, _PROBED_CELLS // len(table.header))):
            return None
        if before and any(table.header) and (same := table.find_column(before)) in hits:
            return same
        cells = table.text(_PROBED_ROWS)
        plausible = [column for column, count in hits.items() if 2 * count >= max(hits.values())]
        ranks = {column: _rank(column, cells[column].tolist()[0]) for column in plausible}
        rivals = [column for column, rank in ranks.items() if rank == max(ranks.values())]
        best = max(rivals, key=hits.__getitem__)
        if len(rivals) > 1 and not options.id_column:
            named = {column: self._candidates(cells[column].tolist(), table.folder) for column in rivals}
            close = [column for column in rivals if hits[column] >= 0.9 * hits[best]]
            if any(
                ours and theirs and not set(ours) & set(theirs)
                for column in close
                for ours, theirs in zip(named[best], named[column], strict=True)
            ):
                raise LeaflightError(
                    f"Several columns of {table.name} name images: {some(map(repr, close))}. "
                    "Choose one with --data.id_column, which leaves the others' images out. If a row's labels hold "
                    f"for them all, use --data.id_column '{','.join(close)}'."
                )
        if not options.id_column and counts_rows(cells[best].tolist()):
            self._refuse_counter(table, cells, best)
        title = table.header[table.columns.index(best)].strip()
        is_cell = IMAGE_SUFFIX.search(title) or (not is_id_name(title) and self._matches(_as_path(title), False))
        if title and is_cell and table.reader == "table":
            place = table.columns.index(best)
            table.treat_header_as_data()
            return table.columns[place]
        return best

    def _refuse_counter(self, table: Table, cells: pd.DataFrame, counter: str) -> None:
        """Any row counter fits files named 1.jpg and 2.jpg, so it does not stand in for file names that fit none."""
        first, numbers = cells.iloc[0], cells[counter].tolist()
        if int(numbers[-1]) - int(numbers[0]) > 2 * len(numbers):
            return
        # Downloads are often named by their id.
        named = [name for name in cells if IMAGE_SUFFIX.search(first[name]) and not first[name].startswith("http")]
        if named and not (is_id_name(counter) and words(counter) != ["id"]):
            raise LeaflightError(
                f"The files in the column {named[0]!r} of {table.name} ({quoted(first[named[0]])}) are not in "
                f"{self.files.root}, and {counter!r} seems only to count the rows. Correct the names or, if the "
                "images are named by those numbers, choose that column with --data.id_column."
            )

    def _count_hits(self, table: Table, most: int) -> dict[str, int]:
        cells = table.text(most)
        hits = {}
        for column in cells.columns:
            if words(column) in _PROGRESS and not IMAGE_SUFFIX.search("".join(cells[column][:1])):
                continue
            distinct = cells[column].unique().tolist()
            count = sum(map(bool, self._candidates(distinct, table.folder)))
            # A label that happens to be the name of a file does not make its column one of ids.
            if count and (is_id_name(column) or 20 * count > len(cells)):
                hits[column] = count
        return hits
