"""Saying why data cannot be read, and what to do instead."""

import re
from collections import Counter
from itertools import islice
from pathlib import Path

from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.files import IMAGE_SUFFIX, file_name, without_suffix
from leaflight.data.layouts.image_ids import ImageFinder
from leaflight.data.layouts.names import is_label_name, role_of
from leaflight.data.layouts.table import Table
from leaflight.errors import LeaflightError, quoted, some

ARRAY_ADVICE = "in Python, and pass the arrays to leaflight.ImageDataModule(images, labels)."
_PICKLE_SUFFIX = (".pkl", ".pickle", ".p", ".pt", ".pth", ".joblib")
_CONTAINER_SUFFIX = re.compile(r"(?i)\.(h5|hdf5|tfrec(ords?)?|lmdb|mdb|rec|arrow|feather)$|idx3.ubyte")
_FILE_NAME = re.compile(rb"(?i)[\w.-]{1,200}?\.(?:jpe?g|png|bmp|tiff?|webp|gif|ppm)")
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


def account_for_unread(found: Discovery) -> list[str]:
    """Notes on the files that no reader took, though they name images. One that seems to hold a split is an error."""
    naming = []
    for name in sorted(found.unread, key=lambda name: name.count("/"))[:_PROBED_FILES]:
        mentioned = {match.decode() for match in _FILE_NAME.findall(_start_of(found.unread[name]))}
        if sum(map(bool, map(found.everywhere.fit, mentioned))) > 2:
            naming.append(name)
    stems = {name: without_suffix(file_name(name)) for name in naming if not name.endswith((".py", ".ipynb", ".log"))}
    splits = [name for name, stem in stems.items() if role_of(stem).split in ("val", "test") or "split" in stem]
    if splits and found.options.layout == "auto" and not (found.given or found.trained):
        raise LeaflightError(
            f"{splits[0]} names images and seems to hold a split, but no reader knows its format. Save it as a CSV "
            "file or a text list. To go on without it, name the layout, as in --data.layout folders or table."
        )
    labelling = (name for name in found.unread if name.lower().endswith(_PICKLE_SUFFIX) and is_label_name(name))
    passed_over = list(dict.fromkeys([*naming, *labelling]))
    return [f"Files that name images, in a format that is not read: {some(passed_over)}."] if passed_over else []
