"""Lists that give numbered classes their names, such as `classes.txt`."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

import yaml

from leaflight.data.layouts.classes import renumbering
from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.files import file_name, folder_of, without_suffix
from leaflight.data.layouts.layout import Findings
from leaflight.data.layouts.names import Split, composed, is_label_name, role_of, words
from leaflight.errors import LeaflightError, some

_SUFFIXES = (".txt", ".names", ".json", ".yaml", ".yml")
_YOLO_CONFIGS = ("data.y", "dataset.y")
_PROBED_FILES = 200


def is_class_list_name(name: str) -> bool:
    """Whether a file is named as a list of classes."""
    stem = without_suffix(file_name(name))
    return is_label_name(stem) or name.endswith(".names") or bool({"names", "synsets", "wnids"} & set(words(stem)))


def class_list(content: Any) -> list[str] | dict[str, str] | None:
    """Distinct names in order or by number, if that is what a file's lines or its JSON value are."""
    if isinstance(content, dict):
        content = next((content[key] for key in ("names", "id2label", "classes") if key in content), content)
    if isinstance(content, list) and content and all(isinstance(line, str) for line in content):
        pairs = [re.fullmatch(r"(\d+)[\s,:;]+(.+)", line) for line in content]
        content = {pair[1]: pair[2] for pair in pairs if pair} if all(pairs) else content
    if isinstance(content, dict) and all(isinstance(code, int) for code in content.values()):
        content = {code: name for name, code in content.items()} if len(set(content.values())) == len(content) else {}
    names = list(content.values()) if isinstance(content, dict) else content
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        return None
    if len(set(names)) < max(2, len(names)) or all(map(str.isdecimal, names)):
        return None
    if isinstance(content, dict):
        return {str(code): name for code, name in content.items()} if all(str(c).isdecimal() for c in content) else None
    return names


class ClassNames:
    """The lists that may name some numbers. Each part or batch of a data set may have its own, in its own order."""

    def __init__(self, found: Discovery, codes: set[str]) -> None:
        self._found, self._codes = found, codes
        self._read: dict[str, dict[str, str]] = {}
        are_numbers = codes and all(code.isdecimal() and len(code) < 10 for code in codes)
        names = [name for name in found.files.documents if are_numbers and name.lower().endswith(_SUFFIXES)]
        names = [name for name in names if is_class_list_name(name) or file_name(name).startswith(_YOLO_CONFIGS)]
        listings = {listing.table.name for listing in found.listings.found}
        names = sorted(set(names) - listings, key=lambda name: (name.count("/"), name))[:_PROBED_FILES]
        self._places = {name: (role_of(name).split, set(name.split("/")[:-1])) for name in names}

    def nearest(self, split: Split | None, folders: set[str], codes: set[str]) -> tuple[str, dict[str, str]] | None:
        """The list for the numbers of a part's images, whose files or labels lie in folders of these names."""

        def distance(name: str) -> tuple[int, int]:
            part, own = self._places[name]
            return -len(own & folders), 1 if part is None else 0 if part == split else 2

        for name in sorted(self._places, key=distance):
            # Only a list that is a part's own may leave out the classes of the others.
            is_own = self._places[name][0] == split or bool(self._places[name][1] & folders)
            if (codes if is_own else self._codes) <= (listed := self._names(name)).keys():
                return name, listed
        return None

    def _names(self, name: str) -> dict[str, str]:
        if name not in self._read:
            listed = class_list(_content(self._found, name)) or {}
            if isinstance(listed, list):
                counts_from_one = "0" not in self._codes and str(len(listed)) in self._codes
                listed = {str(code): each for code, each in enumerate(listed, counts_from_one)}
            self._read[name] = {code: composed(listed[code].strip()) for code in sorted(listed, key=int)}
        return self._read[name]


def name_classes(findings: Findings, found: Discovery) -> None:
    """Record the names of numbered classes, and give every part the numbers of the first training images."""
    name_of = {file: name for name, file in found.files.images.items()}
    places: dict[tuple[Split, str], list[int]] = defaultdict(list)
    labels = {split: list(part.labels or ()) for split, part in findings.parts.items()}
    for split in sorted(labels, key=lambda split: split != "train"):
        for position, file in enumerate(findings.parts[split].files if labels[split] else ()):
            places[split, folder_of(name_of.get(file, ""))].append(position)
    columns = set(findings.class_order or ())
    lists = ClassNames(found, columns.union(*(names for each in labels.values() for names in each)))
    chosen = {}
    for (split, folder), positions in places.items():
        folders = {*folder.split("/"), *findings.parts[split].origin.split("/")[:-1]}
        if not (own := lists.nearest(split, folders, columns.union(*(labels[split][each] for each in positions)))):
            return
        chosen[split, folder] = own
    if not chosen:
        return
    _, first = next(iter(chosen.values()))
    for (split, folder), (_, listed) in chosen.items():
        if listed != first:
            codes = renumbering(listed, first)
            for position in places[split, folder]:
                labels[split][position] = tuple(codes[code] for code in labels[split][position])
            findings.parts[split] = replace(findings.parts[split], labels=labels[split])
    givers = list(dict.fromkeys(name for name, _ in chosen.values()))
    findings.notes.append(f"{some(givers)} {'give' if givers[1:] else 'gives'} the classes their names.")
    findings.record(class_names=first)


def _content(found: Discovery, name: str) -> Any:
    try:
        if name.lower().endswith(".json"):
            return found.json(name)
        if name.lower().endswith((".yaml", ".yml")):
            return yaml.safe_load(found.text(name))
        return [line.strip() for line in found.text(name).splitlines() if line.strip() and not line.startswith("#")]
    except (LeaflightError, yaml.YAMLError):
        return None
