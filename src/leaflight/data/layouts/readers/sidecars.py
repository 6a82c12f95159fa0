"""A small file for each image: WebDataset's `.cls` and `.json`, Pascal VOC's `.xml`, or YOLO's `.txt`."""

import re
from collections import defaultdict
from xml.etree import ElementTree

from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.files import common_folder, file_name, folder_of, without_suffix
from leaflight.data.layouts.label_cells import labels_within
from leaflight.data.layouts.names import role_of
from leaflight.data.layouts.reader import Reader
from leaflight.data.layouts.readers.json_records import Record, flattened
from leaflight.data.layouts.table import Table, records_table
from leaflight.errors import LeaflightError

_KIND_FOLDER = re.compile(r"(?i)(?:^|(?<=/))((jpeg)?images?|imgs?|labels?|annotations?|xmls?|data)/")
_YOLO_LINE = re.compile(r"\d+(\s+[\d.e-]+){4,}")
_LIST_NAME = re.compile(r"(?i)(train|val|valid|test|labels|classes)\.\w+")
_MOST_LABEL_WORDS = 4


class Sidecars(Reader):
    """Files that are named as the images are, beside them or in a parallel folder, or CVAT's one XML file for all."""

    suffixes, order = (".cls", ".label", ".json", ".xml", ".txt"), 20

    def gather(self, data: Discovery) -> list[Table]:
        if len(names := data.unread_ending(self.suffixes)) < 2:
            return []
        by_suffix: dict[str, dict[str, str]] = defaultdict(dict)
        for name, image in _images_of(names, data).items():
            by_suffix[name.rpartition(".")[2].lower()][name] = image
        tables = []
        for suffix, images in by_suffix.items():
            is_beside = all(folder_of(name) == folder_of(image) for name, image in images.items())
            if len(images) > 1 and (is_beside or 5 * len(images) >= len(data.files.images)):
                tables.append(self._table(data, suffix, images))
        return tables

    def open(self, data: Discovery, name: str) -> list[Table]:
        if not name.lower().endswith(".xml") or "<annotations" not in data.text(name):
            return []
        images = _xml(data, name).findall("image[@name]")
        # Tags speak of the whole image, so shapes count only where there are none.
        has_tags = any(image.find("tag") is not None for image in images)
        records: list[Record] = []
        for image in images:
            labels = {each.attrib["label"] for each in image.findall("tag[@label]" if has_tags else "*[@label]")}
            subset = {"subset": part} if (part := image.get("subset")) and role_of(part).split else {}
            records.append({"image file": image.get("name"), "label": sorted(labels)} | subset)
        table = records_table(name, data.path(name).parent, records)
        table.label_columns, table.holds_boxes = ["label"], not has_tags
        return [table] if records else []

    def _table(self, data: Discovery, suffix: str, images: dict[str, str]) -> Table:
        read = {"json": _json_record, "xml": _xml_record}.get(suffix, _text_record)
        records = [{"image file": image} | read(data, name) for name, image in images.items()]
        boxes = [record.pop("boxes", None) for record in records]
        if suffix == "txt" and not any(boxes) and _are_captions([record["label"] for record in records]):
            records = [{"image file": record["image file"], "caption": record["label"]} for record in records]
        elif any(boxes):
            records = [record | {"label": record["label"] or []} for record in records if "label" in record]
        # The name leaves out folders such as train/, as the files may be of all the parts.
        home = [folder for folder in common_folder(set(map(folder_of, images))) if not role_of(folder).split]
        table = records_table("/".join([*home, f"*.{suffix}"]), data.files.root, records)
        table.files, table.holds_boxes = list(images), any(boxes)
        table.label_columns = ["label"] if "label" in table.header else []
        return table


def _images_of(names: list[str], data: Discovery) -> dict[str, str]:
    images: dict[str, str | None] = {}
    for image in data.files.images:
        for key in _keys(image):
            images[key] = None if key in images and images[key] != image else image
    # train.txt beside a picture called train.png is still a list.
    names = [name for name in names if name != data.given and not _LIST_NAME.fullmatch(file_name(name))]
    found = {name: next(filter(None, map(images.get, (*_keys(name), without_suffix(name)))), None) for name in names}
    return {name: image for name, image in found.items() if image}


def _keys(name: str) -> tuple[str, ...]:
    """From the surest to the loosest: the path, the path without images/ or labels/, and the file's name alone."""
    stem = without_suffix(name)
    return stem, f"?{_KIND_FOLDER.sub('', stem)}", f"*{file_name(stem)}", name


def _are_captions(texts: list[str]) -> bool:
    is_wordy = 2 * sum(len(text.split()) > _MOST_LABEL_WORDS for text in texts) > len(texts)
    return is_wordy or (len(texts) > 10 and len(set(texts)) > 0.9 * len(texts))


def _text_record(data: Discovery, name: str) -> Record:
    lines = [line.strip() for line in data.text(name).splitlines() if line.strip()]
    if lines and all(map(_YOLO_LINE.fullmatch, lines)):
        return {"label": sorted({line.split()[0] for line in lines}), "boxes": True}
    return {"label": "|".join(lines)}


def _json_record(data: Discovery, name: str) -> Record:
    content = data.json(name)
    if not isinstance(content, dict):
        return flattened({"label": content})
    if isinstance(content.get("shapes"), list):  # LabelMe
        flags = content.get("flags")
        ticked = [flag for flag, is_set in flags.items() if is_set] if isinstance(flags, dict) else []
        return {"label": ticked or sorted(set(labels_within(content["shapes"]))), "boxes": not ticked}
    return {"label" if key == "cls" else key: value for key, value in flattened(content).items()}


def _xml(data: Discovery, name: str) -> ElementTree.Element:
    if "<!ENTITY" in (text := data.text(name)):
        raise LeaflightError(f"{name} defines XML entities, which are not read.")
    try:
        return ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise LeaflightError(f"Cannot read {name} as XML: {error}.") from error


def _xml_record(data: Discovery, name: str) -> Record:
    root = _xml(data, name)
    labels = {label.strip() for each in root.findall("object") if (label := each.findtext("name"))}
    return {"label": sorted(labels), "boxes": True} if root.tag == "annotation" else {}
