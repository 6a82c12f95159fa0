"""The cache folder: finding the entry for a set of files, and listing and clearing what is there."""

import hashlib
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from tqdm import tqdm

from leaflight.data.pixelstore import Index, PixelStore
from leaflight.data.preprocessing import Preprocessing
from leaflight.errors import LeaflightError, some
from leaflight.storage import cache_folder

# Raise this when the same file and settings would give other pixels, or the layout of an entry changes.
FORMAT_VERSION = 5
# Only names of these forms are leaflight's to delete: LEAFLIGHT_CACHE may hold other things too.
OWN_NAMES = {"pixels": r"[0-9a-f]{32}", "archives": r"[0-9a-f]{24}|\.\w{8}\.partial"}


@dataclass(frozen=True)
class CacheEntry:
    """A folder in the cache, what it holds, and its size."""

    path: Path
    description: str
    bytes: int

    def __str__(self) -> str:
        return f"{tqdm.format_sizeof(self.bytes, 'B'):>8}  {self.description}"


def cached_pixels(
    sources: Sequence[Path], preprocessing: Preprocessing, *, progress: bool
) -> tuple[np.ndarray, list[int | str]]:
    """Bring the files' entry up to date and map it.

    Returns:
        The entry's slots as a read-only array, and for each file its slot or the reason that it cannot be read.
    """
    paths = [os.path.abspath(source) for source in sources]  # noqa: PTH100 (resolving would follow every link)
    folder = os.path.commonpath({os.path.dirname(path) for path in paths})  # noqa: PTH120
    key = hashlib.sha256(ascii((FORMAT_VERSION, folder, preprocessing)).encode()).hexdigest()[:32]
    entry = cache_folder().absolute() / "pixels" / key
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        if not entry.exists():
            _remove_orphans()
        with _lock(entry):
            store = PixelStore(entry, folder, preprocessing)
            outcomes = store.update(paths, progress=progress)
            return map_slots(store.file, preprocessing.size), outcomes
    except OSError as error:
        raise LeaflightError(
            f"Cannot write the cache in {cache_folder()}: {error.strerror or error}. "
            "Set LEAFLIGHT_CACHE to a folder that you can write to and that has room."
        ) from error


def map_slots(file: Path, size: int) -> np.ndarray:
    """An entry's pixels as a read-only N x size x size x 3 array."""
    shape = (file.stat().st_size // (size * size * 3), size, size, 3)
    return np.memmap(file, np.uint8, "r", shape=shape) if shape[0] else np.empty(shape, np.uint8)


def cache_usage() -> list[CacheEntry]:
    """What leaflight keeps in its cache folder, largest first."""
    entries = [CacheEntry(path, _describe_pixels(path), _bytes_under(path)) for path in _own_folders("pixels")]
    entries += [CacheEntry(path, _describe_archive(path), _bytes_under(path)) for path in _own_folders("archives")]
    return sorted(entries, key=lambda entry: -entry.bytes)


def clear_cache() -> int:
    """Delete all that `cache_usage` lists, except pixels that another run is writing. Returns the bytes freed."""
    try:
        return sum(entry.bytes for entry in cache_usage() if _remove(entry.path))
    except OSError as error:
        raise LeaflightError(f"Cannot clear the cache in {cache_folder()}: {error.strerror or error}.") from error


def _lock(entry: Path) -> FileLock:
    # A lock file cannot be deleted safely, so entries share a bounded number of them.
    return FileLock(entry.with_name(f"{entry.name[:2]}.lock"))


def _own_folders(kind: str) -> list[Path]:
    return [path for path in cache_folder().glob(f"{kind}/*/") if re.fullmatch(OWN_NAMES[kind], path.name)]


def _remove(entry: Path) -> bool:
    try:
        with _lock(entry).acquire(blocking=False):
            shutil.rmtree(entry)
    except (Timeout, FileNotFoundError):
        return False
    return True


def _remove_orphans() -> None:
    """Drop the pixels of folders that are gone, which nothing else would ever visit again."""
    for entry in _own_folders("pixels"):
        index = Index.read(entry)
        with suppress(PermissionError):  # It is another user's.
            if index is None or not Path(index.folder).exists():
                _remove(entry)


def _describe_pixels(entry: Path) -> str:
    index = Index.read(entry)
    return f"{len(index.images):,} images from {index.folder} ({index.settings})" if index else "damaged pixels"


def _describe_archive(entry: Path) -> str:
    return f"an unpacked archive of {some(sorted(path.name for path in entry.glob('*')), 3)}"


def _bytes_under(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # Another run may be tidying up.
            total += path.lstat().st_size if path.is_file() else 0
    return total
