"""What a reader is given: the files of a data set, and what is known of them so far."""

import json
import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from leaflight.data.layouts.copies import unite_class_folders
from leaflight.data.layouts.files import Files, file_name, without_suffix
from leaflight.data.layouts.folders import read_folders
from leaflight.data.layouts.image_ids import ImageFinder
from leaflight.data.layouts.layout import Findings
from leaflight.data.layouts.listings.listing import Listings
from leaflight.data.layouts.options import LayoutOptions
from leaflight.data.layouts.reader import NamedReader
from leaflight.data.layouts.spec import LayoutSpec
from leaflight.data.layouts.table import Table
from leaflight.data.layouts.table_files import reading
from leaflight.data.layouts.tables import Tables
from leaflight.data.layouts.text import read_text
from leaflight.errors import LeaflightError


class Discovery:
    """A data set, before any layout is chosen. Files are named by their paths relative to it, with forward slashes.

    Attributes:
        name: What messages call it.
        files: All its files.
        images: Those under `image_folder`, or else all.
        options: The user's options.
        trained: How a model's training data was read, if this data is to be read likewise.
        given: The file that the user named as the table.
        is_folder: Whether a whole folder or archive was given. A table's neighbours may have nothing to do with it.
        unread: The files that are not images, and that no reader has taken yet.
        notes: Sentences that the user should see.
    """

    def __init__(self, name: str, files: Files, images: Files, options: LayoutOptions, trained: LayoutSpec | None):
        self.name, self.files, self.images, self.options, self.trained = name, files, images, options, trained
        self.given: str | None = None
        self.is_folder = False
        self.unread = dict(files.documents)
        self.notes: list[str] = []
        self.left_out = Findings()
        self.readers: list[NamedReader] = []
        self.tables = Tables()
        self._last_json: tuple[str, Any] = ("", None)

    def unread_ending(self, suffixes: tuple[str, ...]) -> list[str]:
        """The unread files whose names end so, in any case."""
        return sorted(name for name in self.unread if name.lower().endswith(suffixes))

    def path(self, name: str) -> Path:
        """Where a file that is not an image lies. One from an archive lies in the cache."""
        return Path(self.files.documents[name])

    def text(self, name: str) -> str:
        """A file's text, in whatever encoding."""
        with reading(name):
            return read_text(self.path(name), name, self.options.encoding)

    def json(self, name: str) -> Any:
        """A JSON file's value, or the list of values in a file with one on each line."""
        if self._last_json[0] != name:
            self._last_json = name, _parse_json(self.text(name), name)
        return self._last_json[1]

    def open(self, name: str) -> list[Table]:
        """The tables in a file, from the first reader that knows its format."""
        for named in self.readers:
            with named.blamed(name):
                tables = list(named.reader.open(self, name)) if name.lower().endswith(named.reader.suffixes) else []
            for table in tables:
                table.reader = named.name
            if tables:
                return tables
        return []

    def begin(self, description: str = "") -> Findings:
        """Empty findings for a reader to fill."""
        return Findings(description, trained=self.trained)

    @cached_property
    def finder(self) -> ImageFinder:
        """Looks ids up among `images`."""
        return ImageFinder(self.images)

    @cached_property
    def everywhere(self) -> ImageFinder:
        """Looks up the ids of validation and test images, which may lie outside `image_folder`."""
        inside, every = self.images.images, self.files.images
        if self.images is self.files or not set(inside.values()) <= set(every.values()):
            return self.finder
        # Other versions of the same images, such as smaller ones, are what `image_folder` rules out.
        stems, whole = {without_suffix(file_name(name)) for name in inside}, ImageFinder(self.files)
        versions = {name for name in every.keys() - inside.keys() if without_suffix(file_name(name)) in stems}
        versions = {name for name in versions if whole.split_of(name) not in ("val", "test")}
        return ImageFinder(Files(self.files.root, {name: path for name, path in every.items() if name not in versions}))

    @cached_property
    def listings(self) -> Listings:
        """The tables that name images."""
        return Listings(self.tables, self.finder, self.everywhere, self.options, self.trained, self._classes)

    def _classes(self) -> set[str]:
        labels = paths.parts["train"].labels if isinstance(paths := self.from_paths, Findings) else None
        return {name for names in labels or () for name in names}

    @cached_property
    def from_paths(self) -> Findings | LeaflightError:
        """The labels in folder or file names, or why there are none."""
        attempts = [self.options]
        if self.trained and self.trained.label_pattern and self.options.layout != "folders":
            attempts.insert(
                0, replace(self.options, label_pattern=self.options.label_pattern or self.trained.label_pattern)
            )
        for options in attempts:
            try:
                findings = read_folders(self.images, options)
            except LeaflightError as error:
                failure = error
                continue
            findings.trained = self.trained
            unite_class_folders(findings, options)
            return findings
        return failure


def _parse_json(text: str, name: str) -> Any:
    try:
        try:
            value = json.loads(text)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            lines = enumerate(re.split("\r\n?|\n", text), 1)
            return [_parse_line(line, number, name) for number, line in lines if line.strip()]
    except (json.JSONDecodeError, RecursionError) as error:
        raise LeaflightError(f"Cannot read {name} as JSON: {error}.") from error
    return [value] if name.lower().endswith((".jsonl", ".ndjson")) and isinstance(value, dict) else value


def _parse_line(line: str, number: int, name: str) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise LeaflightError(f"Cannot read line {number} of {name} as JSON: {error.msg}.") from error
