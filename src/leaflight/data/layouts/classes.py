"""Settling the classes and the task from the labels that a reader found."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from natsort import natsorted

from leaflight.data.layouts import limits
from leaflight.data.layouts.groups import find_groups
from leaflight.data.layouts.layout import Findings, Layout, Part
from leaflight.data.layouts.names import Split, composed
from leaflight.data.layouts.options import LayoutOptions
from leaflight.data.layouts.table import NUMBER
from leaflight.errors import LeaflightError, clipped, quoted, some
from leaflight.labels import SEPARATOR, LabelSpace, Task

_MANY_SINGLES = 20


def renames(options: LayoutOptions) -> dict[str, str]:
    """`label_map` as text, since YAML reads `{0: cat}` with a number as its key."""
    return {composed(str(old)): composed(str(new)) for old, new in (options.label_map or {}).items()}


def given_classes(options: LayoutOptions) -> list[str]:
    """The classes that the user or a checkpoint gave, if any."""
    return [composed(str(name)) for name in options.classes or ()]


def renumbering(names: Mapping[str, str], standard: Mapping[str, str]) -> dict[str, str]:
    """The standard number for each number of another list of classes. A class that has none keeps its name."""
    codes = {name: code for code, name in standard.items()}
    return {code: codes.get(name, name) for code, name in names.items()}


def assemble(findings: Findings, options: LayoutOptions, data: str | Path) -> Layout:
    """Settle the classes and the task, and encode every part's labels."""
    chosen_names = renames(options)
    codes = findings.spec.class_names or (findings.trained.class_names if findings.trained else {})
    named = {code: name for code, name in codes.items() if code not in given_classes(options)}
    new_names = {code: chosen_names.get(name, name) for code, name in named.items()} | chosen_names
    parts = {split: _renamed(part, new_names) for split, part in findings.parts.items() if len(part.images)}
    if "train" not in parts:
        raise LeaflightError(f"{data} has no labelled images to train on.")
    counts = Counter(name for part in parts.values() for labels in part.labels or () for name in labels)
    order = [new_names.get(name, name) for name in findings.class_order or ()]
    if not order and counts.keys() <= set(coded := [new_names[code] for code in named]):
        order = [name for name in coded if name in counts]
    classes = given_classes(options) or list(dict.fromkeys(order)) or _sorted_classes(list(counts))
    _check_size(classes, sum(len(part.images) for part in parts.values()), data)
    if options.uncertain_labels and not (findings.spec.uncertain_labels or findings.trained or options.classes):
        raise LeaflightError(
            f"--data.uncertain_labels is for columns of 0, 1 and -1, but the labels of {data} are not."
        )
    if not options.classes:
        _check_classes(classes, parts, set(chosen_names.values()), data, options.task)
        if options.layout == "auto" and not options.label_columns:
            _check_labels_recur(parts["train"], counts, data)
    elif unknown := sorted(counts.keys() - classes):
        raise LeaflightError(
            f"{data} has classes that are not expected: {some(unknown)} ({_locate(unknown[0], parts)}). The model's "
            f"classes, or --data.classes, are {some(classes, 20)}. --data.label_map renames labels."
        )
    allow_empty = any(not labels for part in parts.values() for labels in part.labels or ())
    space = LabelSpace(_task(parts, classes, options.task or findings.task), tuple(classes), allow_empty)
    if not options.classes:
        findings.notes += _doubts(classes, parts["train"], options)
    manifests = {
        split: replace(part.images, targets=None if part.labels is None else space.encode(part.labels))
        for split, part in parts.items()
    }
    manifests, grouping, notes = find_groups(manifests, options, findings.trained)
    findings.record(label_map=chosen_names, empty_labels=options.empty_labels, keep_masks=options.keep_masks)
    named_by = options if options.group_column or options.group_pattern else findings.trained or options
    findings.record(group_column=named_by.group_column, group_pattern=named_by.group_pattern)
    return Layout(
        description=findings.description,
        labels=space,
        train=manifests["train"],
        val=manifests.get("val"),
        test=manifests.get("test"),
        sample_submission=findings.sample_submission,
        skipped=findings.skipped,
        notes=findings.notes + notes,
        grouping=grouping,
        spec=replace(findings.spec, grouping=grouping.description if grouping else None),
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
            f"{data} has only one class, {quoted(classes[0])}. A classifier needs images of two classes or more."
            if classes
            else f"No image in {data} has a label."
        )
    if reserved := [name for name in classes if SEPARATOR in name]:
        raise LeaflightError(
            f"The class {quoted(reserved[0])} ({_locate(reserved[0], parts)}) contains '{SEPARATOR}', which separates "
            "labels in leaflight's files. Rename it with --data.label_map."
        )
    spellings = defaultdict(list)
    for name in classes:
        # Single letters are exempt: in handwriting, A and a are two classes.
        key = re.sub(
            r"(?<=\w)[\s_-]+(?=\w)", " ", re.sub(r"(?<=\d)\.0+$|\.$", "", unicodedata.normalize("NFKC", name).strip())
        )
        spellings[key.casefold() if len(key) > 1 else key].append(name)
    for alike in spellings.values():
        if len(alike) > 1 and not chosen_names.issuperset(alike):
            places = " and ".join(f"{quoted(name)} ({_locate(name, parts)})" for name in alike[:5])
            raise LeaflightError(
                f"{data} has labels that differ only in spelling: {places}. Merge them with --data.label_map "
                f"""'{{"{clipped(alike[0])}": "{clipped(alike[1])}"}}', or keep them apart by listing all classes """
                "in --data.classes."
            )


def _check_labels_recur(train: Part, counts: Counter[str], data: str | Path) -> None:
    singles = [name for name, count in counts.items() if count == 1]
    if len(singles) >= _MANY_SINGLES and len(singles) > 0.9 * counts.total():
        raise LeaflightError(
            f"Nearly every image in {data} has a label of its own ({some(singles, 3)}), so these look like names or "
            "measurements, not classes. "
            + (
                "Choose or confirm the column with --data.label_columns."
                if train.rows
                else "Confirm with --data.layout."
            )
        )


def _doubts(classes: list[str], train: Part, options: LayoutOptions) -> Iterator[str]:
    """What may be right, but is more often a slip."""
    trained = {name for labels in train.labels or () for name in labels}
    if untrained := [name for name in classes if name not in trained]:
        yield f"No training image has the class {some(untrained)}."
    if len(classes) > 2 and len(wordy := [name for name in classes if not NUMBER.fullmatch(name)]) == 1:
        place = _locate(wordy[0], {"train": train})
        yield f"{quoted(wordy[0])} ({place}) is read as a class, though the others are numbers."
    if train.rows and options.label_separator is None:
        pieces = {name: re.split(r"[\s,]+", name) for name in classes}
        if compound := [name for name, words in pieces.items() if len(words) > 1 and trained.intersection(words)]:
            yield f"Read as one class each: {some(map(repr, compound), 3)}. --data.label_separator can split them."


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
