"""Lists that give numbered classes their names, such as `classes.txt`."""

import re
from typing import Any

import yaml

from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.files import file_name, without_suffix
from leaflight.data.layouts.names import composed, is_label_name, words
from leaflight.errors import LeaflightError

_SUFFIXES = (".txt", ".names", ".json", ".yaml", ".yml")
_PROBED_FILES = 20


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


def find_class_names(found: Discovery, codes: set[str], notes: list[str]) -> dict[str, str]:
    """The names from the first list that has one for each of these numbers."""
    if not codes or not all(code.isdecimal() and len(code) < 10 for code in codes):
        return {}
    names = [name for name in found.files.documents if name.lower().endswith(_SUFFIXES)]
    names = [name for name in names if is_class_list_name(name) or file_name(name).startswith(("data.y", "dataset.y"))]
    listings = {listing.table.name for listing in found.listings.found}
    for name in sorted(set(names) - listings, key=lambda name: (name.count("/"), name))[:_PROBED_FILES]:
        listed = class_list(_content(found, name))
        if isinstance(listed, list):
            counts_from_one = "0" not in codes and str(len(listed)) in codes
            listed = {str(code): each for code, each in enumerate(listed, counts_from_one)}
        if listed and codes <= listed.keys():
            notes.append(f"{name} gives the classes their names.")
            return {code: composed(listed[code].strip()) for code in sorted(listed, key=int)}
    return {}


def _content(found: Discovery, name: str) -> Any:
    try:
        if name.lower().endswith(".json"):
            return found.json(name)
        if name.lower().endswith((".yaml", ".yml")):
            return yaml.safe_load(found.text(name))
        return [line.strip() for line in found.text(name).splitlines() if line.strip() and not line.startswith("#")]
    except (LeaflightError, yaml.YAMLError):
        return None
