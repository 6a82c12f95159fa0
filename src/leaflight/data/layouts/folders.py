"""The layouts without a table: labels in folder names or file names, with or without train, val and test folders."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path

from natsort import natsorted

from leaflight.data.layouts.classes import given_classes, renames
from leaflight.data.layouts.filenames import is_convincing, labels_in_names
from leaflight.data.layouts.files import Files, common_folder, folder_of
from leaflight.data.layouts.layout import Findings, Part
from leaflight.data.layouts.names import Split, is_held_out_name, is_id_name, splits_of
from leaflight.data.layouts.options import LayoutOptions
from leaflight.data.manifest import Manifest
from leaflight.errors import LeaflightError, some

_TRAIN: Split = "train"
_SUBJECT = re.compile(
    r"(?i)(patient|paciente|subject|subj|sub|participant|donor|case|study|slide|video|clip|session)"
    r"[ _.-]?(id[ _.-]?)?\d"
)


def read_folders(files: Files, options: LayoutOptions) -> Findings:
    """Read labels from the names of the folders or, where there are no class folders, of the files.

    Validation and test images that have none are left unlabelled, as a table may label them.
    """
    findings = Findings()
    names = _divide(files, findings)
    known = {*given_classes(options), *renames(options)}
    by_name = options.layout == "filenames" or bool(options.label_pattern)
    labels = (
        labels_in_names(names["train"], options.label_pattern) if by_name else _class_folders(names["train"], known)
    )
    if not by_name and options.layout == "auto" and 2 * labels.count(None) > len(labels):
        by_name, labels = True, labels_in_names(names["train"], None)
        if files.root.name in known and not known.intersection(labels):
            by_name, labels = False, [files.root.name] * len(labels)
    if not any(labels) or (by_name and not options.label_pattern and not is_convincing(labels)):
        raise _no_labels_error(files.root, names["train"], options)
    if options.layout == "auto" and not by_name and (generic := {"images", "imgs"}.intersection(labels) - known):
        raise LeaflightError(
            f"{generic.pop()}/ in {files.root} does not look like a class. Read only that folder with "
            "--data.image_folder, or take every folder as a class with --data.layout folders."
        )
    if not by_name:
        _check_subfolders(names["train"], labels, options, findings)
    if options.layout == "auto" and not by_name and not known.intersection(labels):
        _refuse_subjects({label for label in labels if label}, files.root)
    known.update(label for label in labels if label)
    reason = "no label in the file name" if by_name else "not in a class folder"
    findings.parts["train"] = _labelled(files, names["train"], labels, reason, findings)
    for split in ("val", "test"):
        if held_out := names.get(split):
            found = labels_in_names(held_out, options.label_pattern) if by_name else _class_folders(held_out, known)
            if known.intersection(found) and (split == "val" or 2 * found.count(None) < len(found)):
                findings.parts[split] = _labelled(files, held_out, found, reason, findings)
            else:
                findings.parts[split] = Part(Manifest(held_out, [Path(files.images[name]) for name in held_out]))
    findings.record(reader="filenames" if by_name else "folders", label_pattern=options.label_pattern)
    homes = [_home(each, known) or "." for each in names.values() if each]
    findings.description = "labels in file names" if by_name else "class folders"
    findings.description += (
        f" in {', '.join(dict.fromkeys(f'{home}/' for home in homes))}" if set(homes) != {"."} else ""
    )
    return findings


def _refuse_subjects(folders: set[str], root: Path) -> None:
    if len(folders) > 1 and all(map(_SUBJECT.match, folders)):
        raise LeaflightError(
            f"The folders {some(natsorted(folders), 3)} in {root} are named as subjects, not as classes. Add a CSV "
            "file with each image's file name and label. If they are the classes, confirm with --data.layout folders."
        )


def _no_labels_error(root: Path, names: list[str], options: LayoutOptions) -> LeaflightError:
    if options.label_pattern:
        return LeaflightError(
            f"--data.label_pattern {options.label_pattern!r} fits no name in {root}: {some(names, 3)}."
        )
    folders = {folder_of(name).rpartition("/")[2] for name in names}
    only = folders.pop() if len(folders) == 1 else ""
    one_class = f"As a class, {only!r} would be only one class, and a classifier needs two. " if only else ""
    return LeaflightError(
        f"Found no labels for the images in {root} ({some(names, 3)}). {one_class}"
        "Put them in one folder for each class, name a table of labels with --data.table, or give the place of the "
        "label in the file names with --data.label_pattern."
    )


def _home(names: list[str], classes: Collection[str]) -> str:
    return "/".join(part for part in common_folder({folder_of(name) for name in names}) if part not in classes)


def _labelled(files: Files, names: list[str], labels: list[str | None], reason: str, findings: Findings) -> Part:
    unlabelled = [name for name, label in zip(names, labels, strict=True) if not label]
    findings.skip(unlabelled, reason, map(files.images.get, unlabelled))
    kept = [name for name, label in zip(names, labels, strict=True) if label]
    return Part(Manifest(kept, [Path(files.images[name]) for name in kept]), [(label,) for label in labels if label])


def _branching_level(folders: set[str], classes: Collection[str] = ()) -> int:
    """The depth at which the folders first differ or name a class. Above it they only wrap the data.

    A stray image beside a wrapper folder, such as a preview, does not stop the descent.
    """
    paths = [folder.split("/") for folder in folders if folder]
    level = 0
    while len(tops := {path[level] for path in paths if len(path) > level}) == 1 and tops.isdisjoint(classes):
        level += 1
    return level


def _component(name: str, level: int) -> str | None:
    parts = name.split("/")
    return parts[level] if len(parts) > level + 1 else None


def _class_folders(names: list[str], classes: Collection[str]) -> list[str | None]:
    level = _branching_level({folder_of(name) for name in names}, classes)
    return [_component(name, level) for name in names]


def _divide(files: Files, findings: Findings) -> dict[Split, list[str]]:
    """The images of each part, going by train, val and test folders above the classes or inside each of them."""
    names = natsorted(files.images)
    folders = {folder_of(name) for name in names}
    level = len(common_folder(folders))
    # cat.0.jpg may lie loose beside test/. Any other loose image is a stray, such as a preview.
    loose_are_labelled = _have_named_labels([name for name in names if not _component(name, level)])
    level = level if loose_are_labelled else _branching_level(folders)
    below: dict[str, set[str | None]] = defaultdict(set)
    for folder in sorted(folders):
        if top := _component(f"{folder}/", level):
            below[top].add(_component(f"{folder}/", level + 1))
    if not (splits := _top_splits(below, names, level, loose_are_labelled)):
        splits = splits_of({name for inner in below.values() for name in inner if name})
        level += 1
        if not below or not all("train" in map(splits.get, filter(None, inner)) for inner in below.values()):
            return {"train": names}
    parts: dict[Split, list[str]] = {"train": [], "val": [], "test": []}
    outside: list[str] = []
    for name in names:
        top = _component(name, level)
        split = splits.get(top) if top else _TRAIN if loose_are_labelled and _TRAIN not in splits.values() else None
        (parts[split] if split else outside).append(name)
    findings.skip(outside, "outside the train, val and test folders", map(files.images.get, outside))
    return parts


def _have_named_labels(names: list[str]) -> bool:
    labels = labels_in_names(names, None)
    return is_convincing(labels) and len(set(labels) - {None}) > 1


def _top_splits(
    below: dict[str, set[str | None]], names: list[str], level: int, loose_are_labelled: bool
) -> dict[str, Split]:
    """The part that each top folder belongs to. Empty if they are all classes."""
    splits = splits_of(below)
    others = [top for top in below if top not in splits]
    trained = [top for top, split in splits.items() if split == "train"]
    if len(trained) > 1:
        raise LeaflightError(f"There are several training folders: {some(trained)}. Choose with --data.image_folder.")
    if not splits or (loose_are_labelled and not others):
        return splits
    if not trained and not others:
        return splits | {max(splits, key=splits.__getitem__): "train"}  # val/ beside test/
    is_lone = len(splits) == 1 or (bool(trained) and all(top in trained or is_held_out_name(top) for top in splits))
    if is_lone and others and len(main := trained or others) == 1:
        # train/ beside bus/, or test/ beside control/, is a class, unless the would-be training folder has labels.
        inside = [name for name in names if _component(name, level) == main[0]]
        has_labels = len(below[main[0]] - {None}) > 1 or _have_named_labels(inside)
        if not has_labels and not is_id_name(main[0]):
            return {}
    # Without a training folder, val/ and test/ lie beside the class folders.
    return splits if trained else splits | dict.fromkeys(others, _TRAIN)


def _check_subfolders(names: list[str], labels: list[str | None], options: LayoutOptions, findings: Findings) -> None:
    """With day1/cat, day1/dog, day2/cat and day2/dog, either level may be the classes."""
    inside = defaultdict(set)
    for folder, label in set(zip(map(folder_of, names), labels, strict=True)):
        if label and (inner := folder.rpartition("/")[2]) != label and not splits_of([inner]):
            inside[label].add(inner)
    if not (divided := sorted(label for label, inner in inside.items() if len(inner) > 1)):
        return
    uses = Counter(name for inner in inside.values() for name in inner)
    if options.layout == "auto" and not options.classes and (shared := sorted(n for n in uses if uses[n] > 1)):
        raise LeaflightError(
            f"The classes could be the folders {some(sorted(inside), 3)}, or {some(shared, 3)} inside them. Choose the "
            "outer ones with --data.layout folders, or the inner ones with --data.label_pattern '([^/]+)/[^/]+$'."
        )
    findings.notes.append(f"The folders inside {some(divided, 3)} are not classes of their own.")
