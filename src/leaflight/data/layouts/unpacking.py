"""The folders in the cache that archives, and files with images inside, are unpacked into."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from leaflight.errors import LeaflightError
from leaflight.storage import cache_folder

_BLOCK_BYTES = 4096
_PROBED_BYTES = 2**16


def folder_for(key: object) -> Path:
    """The cache's folder for whatever the key identifies."""
    return cache_folder() / "archives" / hashlib.sha256(repr(key).encode()).hexdigest()[:24]


def identity(path: Path) -> tuple[int, int, bytes]:
    """What tells a large file from its other versions, without reading it all."""
    status = path.stat()
    with path.open("rb") as file:
        start = file.read(_PROBED_BYTES)
        file.seek(max(0, status.st_size - _PROBED_BYTES))
        return status.st_size, status.st_mtime_ns, hashlib.sha256(start + file.read()).digest()


def unpack_once(folder: Path, names: list[str], size: int, write: Callable[[Path], None], source: object) -> None:
    """Unless the folder has all these files, have `write` make them in a new one that then takes its place."""

    def is_complete() -> bool:
        # Cache cleaners remove single files, which would shrink a class without a word.
        return folder.is_dir() and all((folder / name).exists() for name in names)

    if is_complete():
        return
    if outward := [name for name in names if ".." in name.split("/") or not (folder / name).is_relative_to(folder)]:
        raise LeaflightError(f"{source} holds {outward[0]}, which points outside it.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    needed = size + _BLOCK_BYTES * len(names)
    if needed > (free := shutil.disk_usage(folder.parent).free):
        raise LeaflightError(
            f"Unpacking {source} needs {needed / 1e6:,.0f} MB, but {folder.parent} has {free / 1e6:,.0f} MB "
            "free. Make room, or set LEAFLIGHT_CACHE to a folder on a larger disk."
        )
    with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=folder.parent) as scratch:
        partial = Path(scratch, "contents")
        partial.mkdir()
        write(partial)
        if not is_complete():  # Another process may have finished first.
            shutil.rmtree(folder, ignore_errors=True)
            partial.rename(folder)
