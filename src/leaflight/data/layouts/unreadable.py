"""Saying why data cannot be read, and what to do instead."""

import re
from collections import Counter
from itertools import islice
from pathlib import Path

from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.files import IMAGE_SUFFIX, file_name, without_suffix
from leaflight.data.layouts.image_ids import ImageFinder
from leaflight.data.layouts.names import is_label_name, names_a_split_file, names_outputs, names_results, role_of
from leaflight.data.layouts.table import Table
from leaflight.errors import LeaflightError, quoted, some

ARRAY_ADVICE = "in Python, and pass the arrays to leaflight.ImageDataModule(images, labels)."
TABLE_ADVICE = "Write a CSV file with each image's file name and label, and any split, and put it beside the images."
_PICKLE_SUFFIX = (".pkl", ".pickle", ".p", ".pt", ".pth", ".joblib")
_CONTAINER_SUFFIX = re.compile(r"(?i)\.(h5|hdf5|tfrec(ords?)?|lmdb|mdb|rec|arrow|feather)$|idx3.ubyte")
_FILE_NAME = re.compile(rb"(?i)[\w.-]{1,200}?\.(?:jpe?g|png|bmp|tiff?|webp|gif|ppm)")
_NUMBERED_KEY = re.compile(rb'"((?=[^"]*\d)[\w .-]{5,200})"\s*:')
_PROGRAMS = (".py", ".ipynb", ".log", ".sh", ".m")
_SPLIT_SUFFIXES = (".txt", ".lst", ".json", ".yaml", ".yml", ".xml", ".mat", ".npy", ".npz", ".pkl", ".pickle")
_PROBED_BYTES = 2**16
_PROBED_FILES = 200


def _start_of(path: Path | str) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(_PROBED_BYTES)
    except OSError:
        return b""


def refuse_container(path: Path, name: str) -> None:
    """Stop at a file that holds images in a form that is not read."""
    if name.lower().endswith(_PICKLE_SUFFIX) or re.match(rb"\x80[\x02-\x05]", _start_of(path)):
        raise LeaflightError(
            f"{name} is a pickle. Opening one can run any code, so leaflight never does. If you trust it, load it "
            f"{ARRAY_ADVICE}"
        )
    if _CONTAINER_SUFFIX.search(name):
        raise LeaflightError(f"{name} is in a format that leaflight does not read. Load it {ARRAY_ADVICE}")


def refuse_empty(found: Discovery) -> None:
    """Stop, as there are no images."""
    for name in islice(found.unread, _PROBED_FILES):
        refuse_container(found.path(name), name)
    advice = f"If they are in another format, load them {ARRAY_ADVICE}" if found.unread else ""
    causes = [*found.tables.faults, *found.files.notes[:3], *found.notes]
    raise LeaflightError(" ".join([f"Found no images or pixel table in {found.name}.", *causes, advice]).strip())


def refuse_channel_files(table: Table, finder: ImageFinder) -> None:
    """Stop if a table's ids are the starts of several file names each, as with `a_red.png` and `a_green.png`."""
    stems = [IMAGE_SUFFIX.sub("", file_name(name)) for name in finder.files.images]
    starts = Counter(re.sub(r"[_.-][^_.-]+$", "", stem) for stem in stems)
    for column, cells in table.text(20).items():
        if cells.is_unique and 2 * sum(starts[cell] > 1 for cell in cells) > len(cells):
            first = next(cell for cell in cells if starts[cell] > 1)
            files = (stem for stem in stems if re.fullmatch(rf"{re.escape(first)}[_.-][^_.-]+", stem))
            raise LeaflightError(
                f"Each id in {quoted(column)} of {table.name} has several files ({some(files, 4)}), such as one for "
                f"each channel. Save each example as one image named by its id, or stack the files {ARRAY_ADVICE}"
            )


def no_ids_error(table: Table, finder: ImageFinder) -> LeaflightError:
    """The error for a table in which no column names an image."""
    first = table.text(1)
    if first.empty:
        return LeaflightError(f"{table.name} has no rows below its header.")
    images = (
        f"the images are named like {some(finder.files.images, 2)}" if finder.files.images else "no image was found"
    )
    return LeaflightError(
        f"No column of {table.name} names image files. Its first row is {some(map(quoted, first.iloc[0]))}, and "
        f"{images} in {finder.files.root}. Set --data.image_folder or --data.id_column."
    )


def _is_named_as_labels(name: str) -> bool:
    stem = without_suffix(file_name(name))
    return not name.endswith(_PROGRAMS) and (is_label_name(stem) or bool(re.search("(?i)label|annot", stem)))


def unread_labels(found: Discovery) -> list[str]:
    """Why each file that is named as labels, or as a part, gave none."""
    names = sorted(found.unread, key=lambda name: name.count("/"))[:_PROBED_FILES]
    return [
        f"{name} names no images in a form that is read. {TABLE_ADVICE}"
        if _start_of(found.unread[name]).strip()
        else f"{name} is empty."
        for name in names
        if _is_named_as_labels(name) or (names_a_split_file(name) and not name.endswith(_PROGRAMS))
    ]


def account_for_unread(found: Discovery, *, from_paths: bool) -> list[str]:
    """Notes on the files that no reader took, though they name images or a split.

    One that names images is an error if it seems to hold a split, or labels while those of the paths are taken.
    """
    followed = {listing.table.name.partition("#")[0] for listing in found.listings.found}
    unread = sorted(found.unread.keys() - followed, key=lambda name: (name.count("/"), name))[:_PROBED_FILES]
    every = "\n".join(found.files.images).casefold() if unread else ""
    naming, hinting = [], []
    for name in unread:
        start = _start_of(found.unread[name])
        if sum(map(bool, map(found.everywhere.fit, {match.decode() for match in _FILE_NAME.findall(start)}))) > 2:
            naming.append(name)
        elif sum(key.decode().casefold() in every for key in _NUMBERED_KEY.findall(start)[:20]) > 2:
            hinting.append(name)
    for name in naming if found.options.layout == "auto" and not (found.given or found.trained) else ():
        stem = without_suffix(file_name(name))
        is_part = role_of(stem).split in ("val", "test") and not (names_outputs(stem) or names_results(stem))
        is_split = not name.endswith(_PROGRAMS) and (is_part or "split" in stem)
        if is_split or (from_paths and not found.options.labels_in_paths and _is_named_as_labels(name)):
            raise LeaflightError(
                f"{name} names images and seems to hold {'a split' if is_split else 'labels'}, but no reader knows its "
                "format. Save it as a CSV file or a text list in its place. To go on without it, name the layout, as "
                "in --data.layout folders or table."
            )
    labelling = (name for name in unread if name.lower().endswith(_PICKLE_SUFFIX) and is_label_name(name))
    passed_over = list(dict.fromkeys([*naming, *hinting, *labelling]))
    notes = [f"Files that name images, in a format that is not read: {some(passed_over)}."] if passed_over else []
    said = {*passed_over, *(title.partition("#")[0] for title in found.listings.idle + found.listings.passed_over)}
    splits = [name for name in unread if names_a_split_file(name) and name not in said and not is_label_name(name)]
    if splits := [name for name in splits if name.lower().endswith(_SPLIT_SUFFIXES) and found.is_folder]:
        notes.append(f"Files that are named for a split, but give none that is read: {some(splits)}.")
    return notes
