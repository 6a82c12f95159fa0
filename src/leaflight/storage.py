"""Where leaflight writes, and writing so that a reader never sees half a file."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from leaflight.errors import LeaflightError


def cache_folder() -> Path:
    """The folder for decoded pixels and unpacked archives. It may not exist yet."""
    return Path(os.environ.get("LEAFLIGHT_CACHE") or platformdirs.user_cache_dir("leaflight")).expanduser()


def refuse_inside(target: Path, data: Path) -> None:
    """Keep the promise that nothing is written inside the user's data."""
    if target.resolve().is_relative_to(data.resolve()):
        raise LeaflightError(
            f"{target} is inside the data, {data}, where leaflight never writes. Choose another place."
        )


def require_space(folder: Path, size: int) -> None:
    """Stop now, rather than after the work, if an existing folder's disk cannot take `size` bytes."""
    if (free := shutil.disk_usage(folder).free) < size:
        raise LeaflightError(f"{folder} needs {size / 1e6:,.0f} MB, but its disk has only {free / 1e6:,.0f} MB free.")


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` once the block ends well.

    It lies beside `path`, because a rename is atomic only within one file system.
    """
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise LeaflightError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_write(path) as partial:
        partial.write_text(text, encoding="utf-8")
