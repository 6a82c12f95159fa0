"""One entry of the cache: the decoded images of one folder under one preprocessing.

An entry is a file of fixed-size slots, and an index that says which image is in which. Slots are only ever appended
and the index is replaced atomically, so a run that is reading never sees its pixels change, and a run that is killed
leaves only a tail that the next one cuts off. Dead slots are dropped by copying the rest to a file of a new name.
"""

import gzip
import json
import os
import shutil
import uuid
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tqdm import tqdm
from xxhash import xxh3_64_intdigest

from leaflight.data.preprocessing import Preprocessing, preprocess_all
from leaflight.errors import LeaflightError
from leaflight.storage import atomic_write

INDEX_NAME = "index.json.gz"
MOST_DEAD_SHARE = 0.25
SPARE_BYTES = 64 * 2**20


def _new_file_name() -> str:
    return f"{uuid.uuid4().hex}.rgb"


@dataclass
class Index:
    """What an entry holds. `images` maps a file's path to its stamp, its slot and the checksum of its pixels."""

    folder: str
    settings: str
    file_name: str = field(default_factory=_new_file_name)
    slot_count: int = 0
    images: dict[str, tuple[str, int, int]] = field(default_factory=dict)

    @classmethod
    def read(cls, entry: Path) -> "Index | None":
        """The entry's index, or None if it is missing or damaged, which gzip's own checksum shows."""
        try:
            return cls(**json.loads(gzip.decompress((entry / INDEX_NAME).read_bytes())))
        except (OSError, EOFError, zlib.error, ValueError, TypeError):
            return None

    def write(self, entry: Path) -> None:
        with atomic_write(entry / INDEX_NAME) as partial:
            partial.write_bytes(gzip.compress(json.dumps(vars(self)).encode(), compresslevel=1))


class PixelStore:
    """An entry, opened for updating. The caller holds its lock."""

    def __init__(self, entry: Path, folder: str, preprocessing: Preprocessing) -> None:
        self.entry = entry
        self.preprocessing = preprocessing
        self.slot_bytes = preprocessing.size**2 * 3
        settings = ", ".join(f"{name} {value}" for name, value in asdict(preprocessing).items())
        index = Index.read(entry)
        self.index = index if index and (entry / index.file_name).exists() else Index(folder, settings)
        entry.mkdir(exist_ok=True)
        self._remove_strays()
        self.file.touch()
        if self.file.stat().st_size > self.index.slot_count * self.slot_bytes:
            os.truncate(self.file, self.index.slot_count * self.slot_bytes)

    @property
    def file(self) -> Path:
        return self.entry / self.index.file_name

    def update(self, paths: Sequence[str], *, progress: bool) -> list[int | str]:
        """Decode what is new, changed or damaged. Returns each file's slot, or the reason that it has none."""
        stamps = {path: _stamp(path) for path in paths}
        self._forget_unsound(stamps)
        absent = {path: stamp for path, stamp in stamps.items() if path not in self.index.images}
        if absent:
            self._forget_changed(self.index.images.keys() - stamps.keys())
        if len(self.index.images) < (1 - MOST_DEAD_SHARE) * self.index.slot_count:
            self._compact()
        failures = self._append(absent, progress) if absent else {}
        return [failures.get(path) or self.index.images[path][1] for path in paths]

    def _forget_unsound(self, stamps: dict[str, str]) -> None:
        images = self.index.images
        # Reading, unlike mapping, adds nothing to the memory of the process.
        with self.file.open("rb") as pixels:
            for path in [path for path in images if path in stamps]:
                stamp, slot, checksum = images[path]
                pixels.seek(slot * self.slot_bytes)
                if stamp != stamps[path] or xxh3_64_intdigest(pixels.read(self.slot_bytes)) != checksum:
                    del images[path]

    def _forget_changed(self, paths: Iterable[str]) -> None:
        for path in paths:
            if self.index.images[path][0] != _stamp(path):
                del self.index.images[path]

    def _compact(self) -> None:
        self._check_space(len(self.index.images))
        compacted = Index(self.index.folder, self.index.settings, slot_count=len(self.index.images))
        with self.file.open("rb") as old, (self.entry / compacted.file_name).open("wb") as new:
            for new_slot, (path, (stamp, old_slot, checksum)) in enumerate(self.index.images.items()):
                old.seek(old_slot * self.slot_bytes)
                new.seek(new_slot * self.slot_bytes)
                new.write(old.read(self.slot_bytes))
                compacted.images[path] = (stamp, new_slot, checksum)
        compacted.write(self.entry)
        self.index = compacted
        self._remove_strays()

    def _append(self, stamps: dict[str, str], progress: bool) -> dict[str, str]:
        self._check_space(sum(map(bool, stamps.values())))
        self.index.write(self.entry)  # So that even a killed run's pixels are listed under their folder.
        failures = {}
        results = preprocess_all([Path(path) for path in stamps], self.preprocessing, progress=progress)
        try:
            with self.file.open("r+b") as pixels:
                pixels.seek(self.index.slot_count * self.slot_bytes)
                for (path, stamp), result in zip(stamps.items(), results, strict=True):
                    if isinstance(result, str):
                        failures[path] = result
                    else:
                        pixels.write(result.data)
                        self.index.slot_count += 1
                        self.index.images[path] = (stamp, self.index.slot_count - 1, xxh3_64_intdigest(result.data))
        finally:
            # Ctrl-C keeps the work done. Nothing waits for the disk: pixels that never reach it fail their checksums.
            self.index.write(self.entry)
        return failures

    def _check_space(self, image_count: int) -> None:
        needed = image_count * self.slot_bytes + SPARE_BYTES
        free = shutil.disk_usage(self.entry).free
        if image_count and needed > free:
            raise LeaflightError(
                f"Caching {image_count:,} images needs {tqdm.format_sizeof(needed, 'B')}, but only "
                f"{tqdm.format_sizeof(free, 'B')} is free in {self.entry.parent}. Run `leaflight cache --clear`, "
                "set LEAFLIGHT_CACHE to a folder on a larger disk, or lower --data.image_size."
            )

    def _remove_strays(self) -> None:
        for path in self.entry.iterdir():
            if path.name not in (INDEX_NAME, self.index.file_name):
                with suppress(PermissionError):  # Windows keeps a file that another run has mapped.
                    path.unlink()


def _stamp(path: str) -> str:
    """What changes whenever a file does. Copying tools preserve the modification time, but cannot set the other."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path for each of 200,000 files costs more than the call)
    except (OSError, ValueError):
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
