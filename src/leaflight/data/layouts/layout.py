"""What a reader finds, and how that becomes classes and manifests."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
from natsort import natsorted

from leaflight.data.layouts import limits
from leaflight.data.layouts.names import Split, composed
from leaflight.data.layouts.options import LayoutOptions
from leaflight.data.layouts.table import NUMBER, rows_named
from leaflight.data.manifest import Manifest
from leaflight.errors import LeaflightError, some
from leaflight.labels import SEPARATOR, LabelSpace, Task

Labels = tuple[str, ...]


@dataclass(frozen=True)
class Layout:
    """A data set as it was understood.

    Attributes:
        description: Where the images and labels were found, in one phrase.
        labels: The task and the classes.
        train: The labelled images.
        val: A validation set that the data came with.
        test: A test set, labelled or not. With a sample submission, it has exactly that file's ids, in order.
        sample_submission: Its headers and cells as text, exactly as in the file. The first column holds the ids.
        skipped: The id of each input that the reader left out, with the reason.
        notes: Sentences that the user should see.
    """

    description: str
    labels: LabelSpace
    train: Manifest
    val: Manifest | None = None
    test: Manifest | None = None
    sample_submission: pd.DataFrame | None = None
    skipped: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Part:
    """A manifest whose labels are still names. `rows` are their numbers in the table called `origin`."""

    images: Manifest
    labels: Sequence[Labels] | None = None
    origin: str = ""
    rows: Sequence[int] | None = None

    def take(self, positions: Sequence[int]) -> "Part":
        """The images at the given positions."""
        labels = None if self.labels is None else [self.labels[position] for position in positions]
        rows = None if self.rows is None else [self.rows[position] for position in positions]
        return Part(self.images.take(positions), labels, self.origin, rows)

    def locate(self, positions: Sequence[int]) -> str:
        """Where the user finds the images at these positions."""
        if self.rows is None:
            return some((self.images.ids[position] for position in positions), 2)
        return f"{rows_named(self.rows[position] for position in positions)} of {self.origin}"


@dataclass
class Findings:
    """What a reader has found so far. `class_order` is set when the data itself orders the classes."""

    description: str = ""
    parts: dict[Split, Part] = field(default_factory=dict)
    class_order: list[str] | None = None
    sample_submission: pd.DataFrame | None = None
    skipped: list[tuple[str, str]] = field(default_factory=list)
    skipped_files: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    def skip(self, ids: Sequence[str], reason: str, files: Iterable[object] = ()) -> None:
        """Leave images out, and say so. Their `files` are remembered, so that none is counted twice."""
        if ids:
            self.skipped_files.update(map(str, files))
            self.skipped += [(image_id, reason) for image_id in ids]
            self.notes.append(
                f"Left out {len(ids):,} {'image' if len(ids) == 1 else 'images'} ({reason}): {some(ids, 3)}."
            )

    def used_files(self) -> set[str]:
        """The files in any of the parts."""
        sources = (part.images.sources for part in self.parts.values())
        return {str(path) for paths in sources if not isinstance(paths, np.ndarray) for path in paths}


def renames(options: LayoutOptions) -> dict[str, str]:
    """`label_map` as text, since YAML reads `{0: cat}` with a number as its key."""
    return {composed(str(old)): composed(str(new)) for old, new in (options.label_map or {}).items()}


def given_classes(options: LayoutOptions) -> list[str]:
    """The classes that the user or a checkpoint gave, if any."""
    return [composed(str(name)) for name in options.classes or ()]


def assemble(findings: Findings, options: LayoutOptions, data: str | Path) -> Layout:
    """Settle the classes and the task, and encode every part's labels."""
    new_names = renames(options)
    parts = {split: _renamed(part, new_names) for split, part in findings.parts.items() if len(part.images)}
    if "train" not in parts:
        raise LeaflightError(f"{data} has no labelled images to train on.")
    counts = Counter(name for part in parts.values() for labels in part.labels or () for name in labels)
    order = [new_names.get(name, name) for name in findings.class_order or ()]
    classes = given_classes(options) or list(dict.fromkeys(order)) or _sorted_classes(list(counts))
    _check_size(classes, sum(len(part.images) for part in parts.values()), data)
    if not options.classes:
        _check_classes(classes, parts, set(new_names.values()), data, options.task)
    elif unknown := [name for name in counts if name not in set(classes)]:
        raise LeaflightError(
            f"{data} has classes that are not expected: {some(unknown)} ({_locate(unknown[0], parts)}). The model's "
            f"classes, or --data.classes, are {some(classes, 20)}. --data.label_map renames labels."
        )
    allow_empty = any(not labels for part in parts.values() for labels in part.labels or ())
    space = LabelSpace(_task(parts, classes, options.task), tuple(classes), allow_empty)
    trained = {name for labels in parts["train"].labels or () for name in labels}
    if not options.classes and (untrained := [name for name in classes if name not in trained]):
        findings.notes.append(f"No training image has the class {some(untrained)}.")
    manifests = {
        split: replace(part.images, targets=None if part.labels is None else space.encode(part.labels))
        for split, part in parts.items()
    }
    return Layout(
        description=findings.description,
        labels=space,
        train=manifests["train"],
        val=manifests.get("val"),
        test=manifests.get("test"),
        sample_submission=findings.sample_submission,
        skipped=findings.skipped,
        notes=findings.notes,
    )


def _renamed(part: Part, new_names: dict[str, str]) -> Part:
    if part.labels is None or not new_names:
        return part
    return replace(part, labels=[tuple({new_names.get(name, name): 0 for name in labels}) for labels in part.labels])


def _sorted_classes(names: list[str]) -> list[str]:
    if all(NUMBER.fullmatch(name) for name in names):
        return sorted(names, key=lambda name: (float(name.replace(",", ".")), name))
    return natsorted(sorted(names), key=str.casefold)


def _locate(name: str, parts: dict[Split, Part]) -> str:
    for part in parts.values():
        if positions := [position for position, labels in enumerate(part.labels or ()) if name in labels]:
            return part.locate(positions)
    return "the header"


def _check_size(classes: list[str], images: int, data: str | Path) -> None:
    if len(classes) > limits.CLASSES or images * len(classes) > limits.TARGET_CELLS:
        raise LeaflightError(
            f"{data} has {len(classes):,} classes ({some(classes, 3)}) for {images:,} images. The limits are "
            f"{limits.CLASSES:,} classes and {limits.TARGET_CELLS:,} for images times classes. If these are not the "
            "labels, set --data.label_columns or --data.layout."
        )


def _check_classes(
    classes: list[str], parts: dict[Split, Part], chosen_names: set[str], data: str | Path, task: Task | None
) -> None:
    if len(classes) < (1 if task == "multilabel" else 2):
        raise LeaflightError(
            f"{data} has only one class, {classes[0]!r}. A classifier needs images of two classes or more."
            if classes
            else f"No image in {data} has a label."
        )
    if reserved := [name for name in classes if SEPARATOR in name]:
        raise LeaflightError(
            f"The class {reserved[0]!r} ({_locate(reserved[0], parts)}) contains '{SEPARATOR}', which separates "
            "labels in leaflight's files. Rename it with --data.label_map."
        )
    spellings = defaultdict(list)
    for name in classes:
        # Single letters are exempt: in handwriting, A and a are two classes.
        key = re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", re.sub(r"(?<=\d)\.0+$", "", name.strip()))
        spellings[key.casefold() if len(key) > 1 else key].append(name)
    for alike in spellings.values():
        if len(alike) > 1 and not chosen_names.issuperset(alike):
            places = " and ".join(f"{name!r} ({_locate(name, parts)})" for name in alike)
            raise LeaflightError(
                f"{data} has labels that differ only in spelling: {places}. Merge them with --data.label_map "
                f"""'{{"{alike[0]}": "{alike[1]}"}}', or keep them apart by listing all classes in --data.classes."""
            )


def _task(parts: dict[Split, Part], classes: list[str], given: Task | None) -> Task:
    for part in parts.values():
        if odd := [position for position, labels in enumerate(part.labels or ()) if len(labels) != 1]:
            if given in (None, "multilabel"):
                return "multilabel"
            raise LeaflightError(
                f"A {given} task needs exactly one class an image, which does not hold for {part.locate(odd)}. "
                "For several labels or none, use --data.task multilabel."
            )
    return given or ("binary" if len(classes) == 2 else "multiclass")
