"""Finding the images and tables under a folder or in an archive."""

import os
import re
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from leaflight.data.layouts import limits
from leaflight.data.layouts.archives import ARCHIVE_SUFFIX, Archive
from leaflight.data.layouts.names import composed, is_id_name, splits_of, words
from leaflight.errors import LeaflightError
from leaflight.storage import cache_folder, refuse_inside

READABLE_SUFFIX = re.compile(r"\.(jpe?g|jpe|jfif|mpo|a?png|webp|bmp|dib|tiff?|gif|avif|heic|heif|hif)$", re.IGNORECASE)
# Formats that cannot be read are listed too, so that decoding reports them.
IMAGE_SUFFIX = re.compile(
    READABLE_SUFFIX.pattern + r"|\.(cr[23w]|nef|nrw|dng|arw|orf|rw2|raf|pef|srw|raw|psd|xcf|svg|eps|jxl|jxr|jp2|j2k"
    r"|exr|hdr|tga|pcx|p[bgpn]m|qoi|dcm|dicom|fits|svs)$",
    re.IGNORECASE,
)
TABLE_SUFFIX = re.compile(r"\.([ct]sv(\.gz)?|xls[xm]?|parquet)$", re.IGNORECASE)
# There may be one of these for each image, and opening them all to look for misnamed images would be slow.
_NEVER_IMAGES = re.compile(r"\.(cls|xml|jsonl?)$", re.IGNORECASE)
_DESCRIBING = re.compile(r"annotations?|annos?|labels?|lists?|splits?|meta|metadata")
_IMAGE_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0|II[*+]\0|MM\0[*+]|8BPS"
    rb"|....ftyp(avi[fs]|hei[cxms]|hev[cx]|m[is]f1)",
    re.DOTALL,
)
_JUNK = re.compile(
    r"\..*|~\$.*|__MACOSX|__pycache__|@eaDir|\$RECYCLE\.BIN|System Volume Information|lost\+found|Thumbs\.db",
    re.IGNORECASE | re.DOTALL,
)


@dataclass
class Files:
    """What a folder holds. Keys are paths relative to `root`, with forward slashes, with archives as if unpacked.

    Attributes:
        root: The folder.
        images: The path of each image.
        documents: The path of every other file.
        notes: What was passed over.
    """

    root: Path
    images: dict[str, str] = field(default_factory=dict)
    documents: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def starts_as_image(content: bytes) -> bool:
    """Whether these are the first bytes of an image file."""
    return bool(_IMAGE_SIGNATURE.match(content))


def is_image(path: str) -> bool:
    """Whether a file is named as an image or starts as one."""
    if IMAGE_SUFFIX.search(path):
        return True
    try:
        with Path(path).open("rb") as file:
            return starts_as_image(file.read(16))
    except OSError:
        return False


def existing(path: str | Path) -> Path:
    """The absolute form of a path that the user gave."""
    found = Path(path).expanduser().absolute()
    if not found.exists():
        raise LeaflightError(f"{path} does not exist.")
    return found


def is_archive(path: Path) -> bool:
    """Whether a path names a zip or a tar."""
    return bool(ARCHIVE_SUFFIX.search(path.name)) and path.is_file()


def file_name(name: str) -> str:
    """A relative path without its folders."""
    return name.rpartition("/")[2]


def without_suffix(name: str) -> str:
    """A relative path without its extension, and without a further `.gz`."""
    return re.sub(r"(?i)\.\w{1,7}(\.gz)?$", "", name)


def folder_of(name: str) -> str:
    """The folder of a relative path, or an empty string at the top."""
    return name.rpartition("/")[0]


def common_folder(folders: set[str]) -> list[str]:
    """The leading components that all the folders share."""
    shared = []
    for level in zip(*(folder.split("/") if folder else [] for folder in folders), strict=False):
        if len(set(level)) > 1:
            break
        shared.append(level[0])
    return shared


def list_files(path: Path, *, recursive: bool = True, archives: Literal["any", "named", "none"] = "any") -> Files:
    """List a folder or an archive.

    `archives` says which of those inside it are opened: those `"named"` as data, such as `train.zip`; `"any"` other
    too, if there are no images outside them; or `"none"`.
    """
    walker = _Walker(path)
    if is_archive(path):
        walker.files.root = walker.unpack(Archive(path), depth=0)
    unopened = walker.walk(walker.files.root, "", recursive)
    if archives == "none":
        return walker.files
    for depth in range(is_archive(path), limits.ZIP_DEPTH):
        everything = archives == "any" and not walker.files.images
        unopened = [inner for name, file in unopened for inner in walker.open(name, file, depth, everything)]
    if unopened:
        raise LeaflightError(f"{path} has archives nested more than {limits.ZIP_DEPTH} deep. Unpack it yourself.")
    return walker.files


class _Walker:
    def __init__(self, root: Path) -> None:
        self.files = Files(root)
        self.allowance = limits.ZIP_ALLOWANCE
        self.cache = cache_folder()
        # Following a link to a folder above the root would take in the root's neighbours.
        self.visited = set(root.resolve().parents)

    def walk(self, top: Path, prefix: str, recursive: bool = True) -> list[tuple[str, Path]]:
        """Record the files under `top`, and return the archives."""
        archives = []
        pending = deque([(top, prefix)])
        while pending:
            folder, prefix = pending.popleft()
            if (real := folder.resolve()) in self.visited:
                self.files.notes.append(f"Did not follow {prefix}, a link to a folder that is read already.")
                continue
            self.visited.add(real)
            for entry in _entries(folder):
                # Bytes that are not UTF-8 could be written to no CSV.
                name = prefix + composed(entry.name).encode(errors="backslashreplace").decode()
                if entry.is_symlink() and not os.path.exists(entry.path):  # noqa: PTH110 (Path raises on some links)
                    self._record_broken_link(name, entry.path)
                elif entry.is_dir():
                    # Links come last, so that a folder with two names keeps its real one.
                    if recursive and Path(entry.path) != self.cache:
                        (pending.append if entry.is_symlink() else pending.appendleft)((Path(entry.path), f"{name}/"))
                elif not entry.is_file():
                    continue
                elif ARCHIVE_SUFFIX.search(name):
                    archives.append((name, Path(entry.path)))
                elif TABLE_SUFFIX.search(name) or _NEVER_IMAGES.search(name) or not is_image(entry.path):
                    self.files.documents[name] = entry.path
                else:
                    # Linux can hold both spellings of an accented name side by side.
                    self.files.images[prefix + entry.name if name in self.files.images else name] = entry.path
        return archives

    def _record_broken_link(self, name: str, path: str) -> None:
        if IMAGE_SUFFIX.search(name):
            self.files.images[name] = path
        else:
            self.files.notes.append(f"{name} is a link to something that does not exist.")

    def unpack(self, archive: Archive, depth: int) -> Path:
        # Inner archives share the allowance of the outer one, or nesting would multiply it.
        if depth == 0:
            self.allowance += limits.ZIP_RATIO * archive.path.stat().st_size
        refuse_inside(self.cache / "archives", self.files.root)
        folder = archive.unpack(self.allowance)
        self.allowance -= archive.unpacked_bytes
        return folder

    def open(self, name: str, path: Path, depth: int, everything: bool) -> list[tuple[str, Path]]:
        """Record an archive's contents as if unpacked where it lies, and return the archives in it."""
        stem = ARCHIVE_SUFFIX.sub("", path.name)
        if (path.parent / stem).exists():
            return []
        is_data = splits_of([stem]) or is_id_name(stem) or _DESCRIBING.fullmatch(" ".join(words(stem)))
        if not (everything or is_data or TABLE_SUFFIX.search(stem)):
            self.files.notes.append(f"Did not open {name}.")
            return []
        archive = Archive(path)
        tops = {top for member in archive.names if not _JUNK.fullmatch(top := member.split("/")[0])}
        beside = (path.parent / member for member in archive.names if member.split("/")[0] in tops)
        if not splits_of([stem]) and all(file != path and file.exists() for file in beside):
            return []
        # train.zip holds either the folder train/ or what belongs in it.
        in_place = tops == {stem} or all(TABLE_SUFFIX.search(top) for top in tops)
        prefix = name[: name.rfind("/") + 1] if in_place else f"{ARCHIVE_SUFFIX.sub('', name)}/"
        return self.walk(self.unpack(archive, depth), prefix)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted((entry for entry in entries if not _JUNK.fullmatch(entry.name)), key=lambda entry: entry.name)
    except OSError as error:
        raise LeaflightError(f"Cannot list {folder}: {error.strerror}.") from error
