"""From a path or a DataFrame to its files and tables."""

from pathlib import Path

import pandas as pd

from leaflight.data.layouts.copies import nested_copies
from leaflight.data.layouts.discovery import Discovery
from leaflight.data.layouts.embedded import holds_images
from leaflight.data.layouts.files import TABLE_SUFFIX, Files, existing, file_name, is_archive, is_image, list_files
from leaflight.data.layouts.listings.subject_lists import open_subject_lists
from leaflight.data.layouts.masks import find_masks
from leaflight.data.layouts.names import is_label_name, is_sample_submission, role_of
from leaflight.data.layouts.options import LayoutOptions
from leaflight.data.layouts.reader import readers_for
from leaflight.data.layouts.spec import LayoutSpec
from leaflight.data.layouts.table import FrameTable, Table, stacked
from leaflight.data.layouts.table_files import open_tables
from leaflight.data.layouts.tables import is_plainly_named
from leaflight.data.layouts.unreadable import TABLE_ADVICE, refuse_container
from leaflight.errors import LeaflightError

# Files for each image or class are gathered before this limit applies. Label tables lie near the top.
_MOST_FILES = 200
_NAMES_IMAGES = (".json", ".jsonl", ".ndjson", ".manifest", ".xml", ".mat")


def discover(
    data: str | Path | pd.DataFrame, options: LayoutOptions, trained: LayoutSpec | None = None, *, alone: bool = False
) -> Discovery:
    """List a folder or an archive, the surroundings of a table, or the image folder of a DataFrame.

    With `alone`, a table that was named is the only one to be opened, and no image is set aside as a mask or a copy.
    """
    if isinstance(data, pd.DataFrame):
        if data.empty:
            raise LeaflightError("The DataFrame is empty.")
        images = narrow(Files(Path.cwd()), options.image_folder)
        images = Files(images.root, images.images)
        found = Discovery("the DataFrame", images, images, options, trained)
        found.tables.given.append(stacked(FrameTable("the DataFrame", images.root, data), options.id_column or ""))
        found.readers = readers_for(found)
        return found
    path = existing(data)
    if path.is_dir() or is_archive(path):
        found = _opened(str(data), list_files(path), options.table, options, trained, alone)
        found.is_folder = True
        return found
    if is_image(str(path)):
        raise LeaflightError(f"{data} is one image. Give a folder of labelled images, an archive or a table.")
    # A file that holds its images may lie anywhere, such as in a home folder that would take long to list.
    if not path.name.lower().endswith(_NAMES_IMAGES):
        beside = list_files(path.parent, recursive=False, archives="none").documents
        documents = {name: file for name, file in beside.items() if _has_purpose(name) or role_of(name).split}
        files = Files(path.parent, {}, documents | {path.name: str(path)})
        found = Discovery(str(data), files, files, options, trained)
        _collect_tables(found, path.name, alone, is_trial=True)
        if any(holds_images(table, options, beside_images=True) for table in found.tables.given):
            return found
    return _opened(str(data), list_files(path.parent, archives="named"), path.name, options, trained, alone)


def narrow(files: Files, image_folder: str | None) -> Files:
    """The images under a folder that the user named. The name may leave out wrapper folders."""
    if not image_folder or (folder := Path(image_folder).expanduser()) == Path():
        return files
    return Files(files.root, inside) if (inside := _under(files, folder)) else list_files(existing(files.root / folder))


def _under(files: Files, folder: Path) -> dict[str, str]:
    wanted = f"{folder.as_posix()}/"
    return {name: path for name, path in files.images.items() if name.startswith(wanted)} or {
        name: path for name, path in files.images.items() if f"/{wanted}" in name
    }


def _opened(
    name: str, files: Files, table: str | None, options: LayoutOptions, trained: LayoutSpec | None, alone: bool
) -> Discovery:
    found = Discovery(name, files, narrow(files, options.image_folder), options, trained)
    if not alone:
        _leave_out(found, nested_copies(found.images), "a second copy of the set")
        if not options.keep_masks and (masks := find_masks(found.images)):
            _leave_out(found, masks, "a mask")
            found.left_out.notes[-1] += " If they are examples, give --data.keep_masks true."
    _collect_tables(found, table, alone)
    return found


def _leave_out(found: Discovery, images: list[str], reason: str) -> None:
    found.left_out.skip(images, reason)
    for image in images:
        found.images.images.pop(image)
        found.files.images.pop(image, None)


def _has_purpose(name: str) -> bool:
    return is_sample_submission(file_name(name)) or is_plainly_named(name)


def _locate(found: Discovery, given: str) -> tuple[str, str]:
    """The file and the sheet that the user named, relative to the data."""
    name, sheet, documents = given, "", found.files.documents
    if "#" in given and not (found.files.root / given).exists():
        name, _, sheet = given.rpartition("#")
    # The name may leave out wrapper folders, or point into an archive.
    listed = [name] if name in documents else [each for each in documents if each.endswith(f"/{name}")]
    if len(listed) != 1:
        path = existing(found.files.root / Path(name).expanduser())
        listed = [each for each, file in documents.items() if file == str(path)] or [name]
        documents[listed[0]] = found.unread[listed[0]] = str(path)
    return listed[0], sheet


def _collect_tables(found: Discovery, given: str | None, alone: bool, *, is_trial: bool = False) -> None:
    found.given, sheet = _locate(found, given) if given else (None, "")
    if alone and found.given:
        found.unread = {found.given: found.unread[found.given]}
    found.readers = readers_for(found)
    opened = _gathered(found)
    if found.given in found.unread:
        opened += _open_given(found, found.given, is_trial)
    tables = found.tables
    tables.given = [table for table in opened if found.given in table.files]
    tables.others = [table for table in opened if found.given not in table.files]
    if sheet and len(tables.given) > 1:
        tables.given = [table for table in tables.given if table.name == f"{found.given}#{sheet}"]
        if not tables.given:
            raise LeaflightError(f"{found.given} has no sheet {sheet!r} with cells in it (--data.table).")
    if is_trial and not any(holds_images(table, found.options, beside_images=True) for table in tables.given):
        return
    names = found.unread_ending(tuple(suffix for named in found.readers for suffix in named.reader.suffixes))
    names.sort(key=lambda name: (not _has_purpose(name), not role_of(file_name(name)).split, name.count("/"), name))
    for name in names[:_MOST_FILES]:
        _open_other(found, name)
    if id_column := found.options.id_column or (found.trained and found.trained.id_column):
        tables.given = [stacked(table, id_column) for table in tables.given]
        tables.others = [stacked(table, id_column) for table in tables.others]


def _gathered(found: Discovery) -> list[Table]:
    tables = []
    for named in found.readers:
        try:
            with named.blamed():
                gathered = list(named.reader.gather(found))
        except LeaflightError as error:
            if not found.options.labels_in_paths:
                raise
            found.tables.faults.append(str(error))
            continue
        for table in gathered:
            table.reader = named.name
            for name in table.files:
                found.unread.pop(name, None)
        tables += gathered
    return tables


def _open(found: Discovery, name: str) -> list[Table]:
    if not (tables := found.open(name)) and found.files.images:
        found.tables.of_subjects += (tables := open_subject_lists(found, name))
    return tables


def _open_given(found: Discovery, name: str, is_trial: bool) -> list[Table]:
    """Whatever its extension, a file that the user named is a table. A trial only looks for images inside it."""
    del found.unread[name]
    refuse_container(found.path(name), name)
    try:
        tables = _open(found, name)
        if not tables and not name.lower().endswith(_NAMES_IMAGES):
            tables = open_tables(found.path(name), name, found.options.encoding)
    except LeaflightError:
        if is_trial and not TABLE_SUFFIX.search(name):
            return []
        raise
    if not tables:
        raise LeaflightError(f"{name} holds no records that name images. {TABLE_ADVICE}")
    return tables


def _open_other(found: Discovery, name: str) -> None:
    is_sample = is_sample_submission(file_name(name))
    if is_sample and found.tables.sample:
        del found.unread[name]
        return
    try:
        opened = _open(found, name)
    except LeaflightError as error:
        is_near = found.given is None or "/" not in name
        is_needed = _has_purpose(name) or (is_label_name(name) and found.given is None)
        if is_sample or (is_near and is_needed and not found.options.labels_in_paths):
            raise
        found.tables.faults.append(str(error))
        del found.unread[name]
        return
    if opened and opened[0] not in found.tables.of_subjects:
        del found.unread[name]
    if is_sample and opened:
        found.tables.sample = opened[0]
    else:
        found.tables.others += opened
