"""The options that override what the readers infer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from leaflight.errors import LeaflightError, some
from leaflight.labels import Task
from leaflight.options import suggestion
from leaflight.plugins import LAYOUTS, by_name

EmptyLabels = Literal["error", "skip", "none"]
UncertainLabels = Literal["absent", "present", "skip"]


@dataclass(frozen=True)
class LayoutOptions:
    """How to read the data. Each attribute is the command-line option `--data.<name>`.

    Attributes:
        layout: The reader that finds the labels, such as `"folders"`, `"filenames"`, `"table"` or `"pixels"`.
        task: `"binary"`, `"multiclass"` or `"multilabel"`.
        classes: The classes, in order. One that the data lacks keeps its column; an unknown one is an error.
        table: The label table, or the list of training images, relative to the data or absolute.
            `book.xlsx#Sheet` names one sheet.
        image_folder: The folder that holds the images, relative to the data or absolute.
        id_column: The column that names the images, or several between commas.
        label_columns: One label column, or several 0/1 columns.
        label_separator: What separates the labels in one cell. `"none"` never splits a cell.
        label_pattern: A regular expression that is searched for in the file name, or in the relative path if it has
            a slash. Its first group is the label.
        label_map: New names for labels. Labels that get the same name are merged.
        group_column: A column whose equal values stay on one side of a split, or `"none"` to infer no groups.
        group_pattern: A regular expression that is searched for like `label_pattern`. Its first group names the group.
        empty_labels: What a row without a label means: an `"error"`, a row to `"skip"`, or a multilabel image
            with `"none"` of the labels.
        uncertain_labels: What -1 means in 0/1 columns that hold 0 too: `"absent"`, `"present"`, or a row to `"skip"`.
        keep_masks: Whether images that seem to be masks of others are examples too.
        pixel_shape: Height, width and optionally channels of the rows of a pixel table.
        encoding: The text encoding of the tables.
    """

    layout: str = "auto"
    task: Task | None = None
    classes: Sequence[str] | None = None
    table: str | None = None
    image_folder: str | None = None
    id_column: str | None = None
    label_columns: Sequence[str] | None = None
    label_separator: str | None = None
    label_pattern: str | None = None
    label_map: Mapping[str, str] | None = None
    group_column: str | None = None
    empty_labels: EmptyLabels = "error"
    pixel_shape: Sequence[int] | None = None
    encoding: str | None = None
    group_pattern: str | None = None
    uncertain_labels: UncertainLabels | None = None
    keep_masks: bool | None = None

    def __post_init__(self) -> None:
        allowed = {"task": get_args(Task), "empty_labels": get_args(EmptyLabels)}
        allowed["uncertain_labels"] = get_args(UncertainLabels)
        if self.layout != "auto" and (readers := by_name(LAYOUTS)):
            allowed["layout"] = ("auto", *sorted(readers))
        for name, choices in allowed.items():
            if (value := getattr(self, name)) is not None and value not in choices:
                hint = suggestion(str(value), choices)
                raise LeaflightError(f"--data.{name} must be one of {some(choices, 40)}, not {value!r}.{hint}")
        for name in ("classes", "label_columns"):
            if isinstance(value := getattr(self, name), str):
                raise LeaflightError(f"--data.{name} takes a list, such as [{value}].")
        if self.label_separator == "":
            raise LeaflightError("--data.label_separator is empty. Give a character, or 'none' to split nothing.")

    @property
    def labels_in_paths(self) -> bool:
        """Whether the user said that folders or file names give the labels."""
        return self.layout in ("folders", "filenames") or bool(self.label_pattern and not self.needs_table)

    @property
    def needs_table(self) -> bool:
        """Whether the user asked for labels that only a table has. A named table may be just a list of images."""
        return self.layout not in ("auto", "folders", "filenames") or bool(self.label_columns or self.pixel_shape)


AUTOMATIC = LayoutOptions()
