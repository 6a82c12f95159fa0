"""The tables of a data set, and what their names say they are for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from leaflight.data.layouts.files import file_name, without_suffix
from leaflight.data.layouts.names import FileRole, Split, is_label_name, role_of, splits_of
from leaflight.data.layouts.table import Table
from leaflight.errors import LeaflightError, some


def is_plainly_named(name: str, split: Split | None = None) -> bool:
    """Whether a file or sheet is named for a part, or for this part, and nothing else."""
    role = role_of(without_suffix(re.split("[/#]", name)[-1]))
    return role.split is not None and split in (None, role.split) and all(map(str.isdigit, role.family))


def several_tables_error(tables: Iterable[Table]) -> LeaflightError:
    """The error for rivals."""
    names = some((table.name for table in tables), 8)
    return LeaflightError(f"Several tables could hold the labels: {names}. Choose one with --data.table.")


@dataclass
class Tables:
    """The tables of a data set.

    Attributes:
        given: The one that the user named; several for a workbook.
        others: The rest, but for the sample submission.
        of_subjects: Those among them in which no reader found images.
        sample: The sample submission.
        faults: Why some could not be opened.
    """

    given: list[Table] = field(default_factory=list)
    others: list[Table] = field(default_factory=list)
    of_subjects: list[Table] = field(default_factory=list)
    sample: Table | None = None
    faults: list[str] = field(default_factory=list)

    @property
    def every(self) -> list[Table]:
        """All but the sample submission."""
        return self.given + self.others

    @cached_property
    def _folder_splits(self) -> dict[str, Split]:
        return splits_of({folder for table in self.every for folder in table.name.split("/")[:-1]})

    def role_of(self, table: Table) -> FileRole:
        """What a table is named for, by its sheet, its file or its folder."""
        path, _, sheet = table.name.partition("#")
        folders = path.split("/")[:-1]
        roles = [role_of(sheet), role_of(without_suffix(file_name(path)))]
        roles += [FileRole(self._folder_splits.get(folder), ()) for folder in reversed(folders[-2:])]
        named = next((role for role in roles if role.split), roles[0])
        home = tuple(folder for folder in folders if folder not in self._folder_splits)
        return named._replace(family=home + roles[1].family + roles[0].family)

    def by_part(self, usable: list[Table]) -> dict[Split, Table]:
        """Which of some tables that hold images is for which part. Empty if none will do."""
        if not (candidates := [table for table in usable if table in self.given] if self.given else usable):
            return {}
        roles = {table: self.role_of(table) for table in usable}
        unsplit = [table for table in candidates if roles[table].split is None]
        trains = [table for table in candidates if roles[table].split == "train"]
        best = (
            [table for table in trains if is_plainly_named(table.name)]
            or trains
            or [table for table in unsplit if is_label_name(file_name(table.name))]
            or unsplit
            or candidates
        )
        if len(best) > 1:
            raise several_tables_error(best)
        chosen: dict[Split, Table] = {"train": best[0]}
        family = roles[best[0]].family
        if roles[best[0]].split in ("train", None):
            for split in ("val", "test"):
                if found := [table for table in usable if roles[table].split == split]:
                    # Of test.csv and test_labels.csv, the wider one has the labels.
                    chosen[split] = max(found, key=lambda table: (roles[table].family == family, len(table.header)))
        return chosen
