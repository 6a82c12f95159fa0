"""Pascal VOC's ImageSets: a list for each class and part, with 1, -1 or 0 after each image."""

import re
from collections import defaultdict

from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.files import folder_of
from leaflight.data.layouts.reader import Reader
from leaflight.data.layouts.readers.lists import numbered_lines
from leaflight.data.layouts.table import Table, records_table
from leaflight.errors import LeaflightError, quoted

_CLASS_LIST = re.compile(r"(?i)((?:.*/)?ImageSets/(?:Main/)?)([^/]+)_(train|val|trainval|test)\.txt")
_OTHER_TASKS = re.compile(r"(?i)(.*/)?ImageSets/(Segmentation|Layout|Action)/.*")


class PascalVoc(Reader):
    """`ImageSets/Main/dog_train.txt` and its like. The XML files are read as sidecars."""

    suffixes, order = (".txt",), 10

    def opens(self, data: Discovery) -> bool:
        return any("imagesets/" in name.lower() for name in data.unread)

    def gather(self, data: Discovery) -> list[Table]:
        if any(folder_of(name).lower().endswith("imagesets/main") for name in data.unread):
            if others := [name for name in data.unread if _OTHER_TASKS.fullmatch(name) and name != data.given]:
                data.notes.append(f"The lists in {folder_of(others[0])}/ are for another task, and are not used.")
            for name in others:
                del data.unread[name]
        lists: dict[str, dict[str, str]] = defaultdict(dict)
        for match in filter(None, map(_CLASS_LIST.fullmatch, sorted(data.unread))):
            lists[f"{match[1]}*_{match[3]}.txt"][match[2]] = match[0]
        tables = (self._table(data, title, files) for title, files in lists.items())
        return [table for table in tables if table]

    def _table(self, data: Discovery, title: str, files: dict[str, str]) -> Table | None:
        # 0 marks an object that is there, but hard to see.
        meanings = {"1": "1", "-1": "0", "0": "-1" if data.options.uncertain_labels else "1"}
        rows: dict[str, dict[str, str]] = defaultdict(lambda: dict.fromkeys(files, "0"))
        marks = set()
        for label, name in files.items():
            for number, line in numbered_lines(data.text(name)):
                image, mark = (*line.rsplit(None, 1), "1")[:2]
                if mark not in meanings and not rows:
                    return None
                if mark not in meanings:
                    raise LeaflightError(f"Row {number} of {name} should end in 1, 0 or -1, not {quoted(mark)}.")
                rows[image][label] = meanings[mark]
                marks.add(mark)
        # The test lists of a challenge have 0 throughout.
        records = ({"image file": image} | (flags if marks != {"0"} else {}) for image, flags in rows.items())
        table = records_table(title, data.files.root, records)
        table.files, table.label_columns = list(files.values()), list(files) if marks != {"0"} else []
        return table
