"""How a data set was read, as a value that is stored with the run."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from leaflight.data.layouts.options import EmptyLabels, LayoutOptions, UncertainLabels


@dataclass(frozen=True)
class LayoutSpec:
    """Every choice that was made in reading a data set. `read_layout` makes the same ones for other data.

    Attributes:
        reader: The name of the reader that found the labels.
        table: The table that gave the training labels.
        split_files: The files that gave the split.
        image_folder: The folder that the images were limited to.
        id_column: The column that names the images.
        label_columns: The one label column, or the 0/1 columns.
        other_columns: The table's other columns, which never stand in for those.
        label_separator: What lies between the labels in a cell.
        label_pattern: The regular expression that finds the label in a path.
        class_names: The names that the data itself gives to numbered classes.
        label_map: The user's new names for labels.
        uncertain_labels: What -1 means in 0/1 columns.
        blank_is_absent: Whether an empty cell in 0/1 columns is a 0.
        empty_labels: What a row without a label means.
        keep_masks: Whether what seemed to be masks were examples.
        pixel_shape: The height, width and channels of the rows of a pixel table.
        group_column: The column of groups that the user named, or `"none"`.
        group_pattern: The regular expression that finds the group in a path.
        grouping: Where the groups came from, for the record.
    """

    reader: str = ""
    table: str | None = None
    split_files: tuple[str, ...] = ()
    image_folder: str | None = None
    id_column: str | None = None
    label_columns: tuple[str, ...] = ()
    other_columns: tuple[str, ...] = ()
    label_separator: str | None = None
    label_pattern: str | None = None
    class_names: Mapping[str, str] = field(default_factory=dict)
    label_map: Mapping[str, str] = field(default_factory=dict)
    uncertain_labels: UncertainLabels | None = None
    blank_is_absent: bool = False
    empty_labels: EmptyLabels = "error"
    keep_masks: bool | None = None
    pixel_shape: tuple[int, ...] = ()
    group_column: str | None = None
    group_pattern: str | None = None
    grouping: str | None = None

    def to_plain(self) -> dict[str, Any]:
        """Strings, numbers, lists and dicts, for JSON, YAML or a checkpoint."""
        return {name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items()}

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> "LayoutSpec":
        """Undo `to_plain`. A missing entry takes its default, and an unknown one is ignored."""
        known = {each.name: plain[each.name] for each in fields(cls) if each.name in plain}
        values: dict[str, Any] = {name: tuple(each) if isinstance(each, list) else each for name, each in known.items()}
        return cls(**values)

    def beneath(self, options: LayoutOptions) -> LayoutOptions:
        """The user's options, filled in with the choices that hold for data of any layout."""
        return replace(
            options,
            label_map=self.label_map if options.label_map is None else options.label_map,
            keep_masks=self.keep_masks if options.keep_masks is None else options.keep_masks,
            uncertain_labels=options.uncertain_labels or self.uncertain_labels,
            empty_labels=self.empty_labels if options.empty_labels == "error" else options.empty_labels,
        )
