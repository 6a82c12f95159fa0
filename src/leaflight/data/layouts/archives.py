"""Unpacking zips and tars into the cache."""

import json
import lzma
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from leaflight.data.layouts import limits
from leaflight.data.layouts.text import decoded
from leaflight.data.layouts.unpacking import folder_for, identity, unpack_once
from leaflight.errors import LeaflightError

ARCHIVE_SUFFIX = re.compile(r"\.(zip|tar(\.(gz|bz2|xz))?|tgz|tbz2?|txz)$", re.IGNORECASE)
_UTF8_FLAG = 0x800
# Listing a compressed tar means reading it all, so the list is kept with its files.
_TAR_LISTING = ".members.json"
# zipfile raises RuntimeError for a password, and its subclass NotImplementedError for an unknown compression.
_ERRORS = (
    zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError, OSError, UnicodeError,
    json.JSONDecodeError,
)  # fmt: skip


class Archive:
    """A zip or a tar, listed but not yet unpacked.

    Attributes:
        names: The relative paths of its files.
        unpacked_bytes: Their size.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._format = _Zip(path) if path.suffix.lower() == ".zip" else _Tar(path)
        except _ERRORS as error:
            cause = str(error).partition("\n")[0].rstrip(":")
            raise LeaflightError(f"Cannot read the archive {path}: {cause}. Was it downloaded completely?") from error
        self.names = [name for name, _ in self._format.sizes]
        self.unpacked_bytes = sum(size for _, size in self._format.sizes)

    def unpack(self, allowance: int) -> Path:
        """The cached folder of the contents, which may be `allowance` bytes at most."""
        _check_size(self.path, self.unpacked_bytes, len(self.names), allowance)
        folder = self._format.folder
        try:
            unpack_once(folder, self.names, self.unpacked_bytes, self._format.write, self.path)
        except _ERRORS as error:
            raise LeaflightError(f"Cannot unpack {self.path} into {folder.parent}: {error}.") from error
        return folder


def _check_size(path: Path, size: int, files: int, allowance: int) -> None:
    if size > allowance or files > limits.ZIP_ENTRIES:
        raise LeaflightError(
            f"{path} unpacks to {size:,} bytes in {files:,} files. The limit is {limits.ZIP_RATIO} times an archive's "
            f"size plus {limits.ZIP_ALLOWANCE:,} bytes, inner archives included, and {limits.ZIP_ENTRIES:,} files. "
            "If you trust it, unpack it yourself and give the folder."
        )


def _relative(name: str) -> str:
    return re.sub(r"^(\.?/)+", "", name)


class _Zip:
    def __init__(self, path: Path) -> None:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
        # macOS writes UTF-8 names without saying so.
        if unmarked := [each for each in members if not each.filename.isascii() and not each.flag_bits & _UTF8_FLAG]:
            raw = b"\n//\n".join(member.filename.encode("cp437") for member in unmarked)
            for member, name in zip(unmarked, decoded(raw, ("utf-8", "cp437")).split("\n//\n"), strict=False):
                member.filename = name
        for member in members:
            member.filename = member.filename.replace("\\", "/")
        self._path, self._members = path, [member for member in members if not member.is_dir()]
        self.sizes = [(_relative(member.filename), member.file_size) for member in self._members]
        # Keyed on the contents, so that a moved or copied zip is not unpacked and decoded again.
        self.folder = folder_for([(member.filename, member.file_size, member.CRC) for member in self._members])

    def write(self, folder: Path) -> None:
        with zipfile.ZipFile(self._path) as archive:
            for member in self._members:
                archive.extract(member, folder)


class _Tar:
    def __init__(self, path: Path) -> None:
        self._path, self.folder = path, folder_for(identity(path))
        if (listing := self.folder / _TAR_LISTING).is_file():
            self.sizes: list[tuple[str, int]] = json.loads(listing.read_bytes())
            return
        sizes: dict[str, int] = {}
        total, most = 0, limits.ZIP_ALLOWANCE + limits.ZIP_RATIO * path.stat().st_size
        with tarfile.open(path) as archive:
            for count, (name, member) in enumerate(self._files(archive), 1):
                # A hard link is how tar stores a second copy of a file.
                if member.issym() or (member.islnk() and _relative(member.linkname) not in sizes):
                    raise LeaflightError(f"{path} holds the link {name}. Unpack it yourself and give the folder.")
                sizes[name] = sizes[_relative(member.linkname)] if member.islnk() else member.size
                _check_size(path, total := total + sizes[name], count, most)
        self.sizes = list(sizes.items())

    @staticmethod
    def _files(archive: tarfile.TarFile) -> Iterator[tuple[str, tarfile.TarInfo]]:
        return ((_relative(each.name), each) for each in archive if each.isfile() or each.islnk() or each.issym())

    def write(self, folder: Path) -> None:
        with tarfile.open(self._path) as archive:
            for name, member in self._files(archive):
                (target := folder / name).parent.mkdir(parents=True, exist_ok=True)
                if member.islnk():
                    shutil.copyfile(folder / _relative(member.linkname), target)
                elif content := archive.extractfile(member):
                    with target.open("wb") as file:
                        shutil.copyfileobj(content, file)
        (folder / _TAR_LISTING).write_text(json.dumps(self.sizes), encoding="ascii")
