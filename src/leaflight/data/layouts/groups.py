"""Which images belong together, going by their tables' columns and their paths."""

from dataclasses import dataclass, replace

from leaflight.data.layouts.names import Split
from leaflight.data.layouts.options import LayoutOptions
from leaflight.data.manifest import Manifest
from leaflight.errors import LeaflightError


@dataclass(frozen=True)
class Grouping:
    """Where groups come from, and whether the user named that."""

    description: str
    is_named: bool


def find_groups(
    parts: dict[Split, Manifest], options: LayoutOptions
) -> tuple[dict[Split, Manifest], Grouping | None, list[str]]:
    """The parts with their groups, where those come from, and notes."""
    if not (wanted := options.group_column):
        return parts, None, []
    grouped = dict(parts)
    for split, part in parts.items():
        columns = {} if part.columns is None else {name.casefold(): cells for name, cells in part.columns.items()}
        if wanted.casefold() in columns:
            names = zip(columns[wanted.casefold()], part.ids, strict=True)
            grouped[split] = replace(part, groups=[name or f"image {image_id}" for name, image_id in names])
        elif split == "train":
            raise LeaflightError(f"The data has no column {wanted!r} (--data.group_column).")
    return grouped, Grouping(f"the column {wanted!r}", True), []
