"""Unpacking zips into the cache."""

import hashlib
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path

from bs4.dammit import UnicodeDammit

from leaflight.data.layouts import limits
from leaflight.errors import LeaflightError
from leaflight.storage import cache_folder

_UTF8_FLAG = 0x800
_BLOCK_BYTES = 4096
# zipfile raises RuntimeError for a password, and its subclass NotImplementedError for an unknown compression.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, UnicodeDecodeError)


def _name_of(member: zipfile.ZipInfo) -> str:
    name = member.filename
    if not name.isascii() and not member.flag_bits & _UTF8_FLAG:
        # macOS writes UTF-8 names without saying so.
        name = UnicodeDammit(name.encode("cp437"), ["utf-8", "cp437"]).unicode_markup or name
    return name.replace("\\", "/")


class Archive:
    """A zip file, listed but not yet unpacked."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with zipfile.ZipFile(path) as archive:
                members = archive.infolist()
        except _ZIP_ERRORS as error:
            raise LeaflightError(f"Cannot read the zip {path}: {error}. Was it downloaded completely?") from error
        for member in members:
            member.filename = _name_of(member)
        self.members = [member for member in members if not member.is_dir()]
        self.unpacked_bytes = sum(member.file_size for member in self.members)

    def unpack(self, allowance: int) -> Path:
        """The cached folder of the contents, which may be `allowance` bytes at most."""
        if self.unpacked_bytes > allowance or len(self.members) > limits.ZIP_ENTRIES:
            raise LeaflightError(
                f"{self.path} unpacks to {self.unpacked_bytes:,} bytes in {len(self.members):,} files. The limit is "
                f"{limits.ZIP_RATIO} times a zip's size plus {limits.ZIP_ALLOWANCE:,} bytes, inner zips included, and "
                f"{limits.ZIP_ENTRIES:,} files. If you trust it, unpack it yourself and give the folder."
            )
        # Keyed on the contents, so that a moved or copied zip is not unpacked and decoded again.
        listing = repr([(member.filename, member.file_size, member.CRC) for member in self.members])
        folder = cache_folder() / "archives" / hashlib.sha256(listing.encode()).hexdigest()[:24]
        if not self._is_complete(folder):
            try:
                self._extract(folder)
            except _ZIP_ERRORS as error:
                raise LeaflightError(f"Cannot unpack {self.path} into {folder.parent}: {error}.") from error
        return folder

    def _is_complete(self, folder: Path) -> bool:
        # Cache cleaners remove single files, which would shrink a class without a word.
        return folder.is_dir() and all((folder / member.filename.lstrip("/")).exists() for member in self.members)

    def _extract(self, folder: Path) -> None:
        for member in self.members:
            if ".." in member.filename.split("/"):
                raise LeaflightError(f"{self.path} holds {member.filename}, which points outside the zip.")
        folder.parent.mkdir(parents=True, exist_ok=True)
        needed = self.unpacked_bytes + _BLOCK_BYTES * len(self.members)
        if needed > (free := shutil.disk_usage(folder.parent).free):
            raise LeaflightError(
                f"Unpacking {self.path} needs {needed / 1e6:,.0f} MB, but {folder.parent} has {free / 1e6:,.0f} MB "
                "free. Make room, or set LEAFLIGHT_CACHE to a folder on a larger disk."
            )
        with (
            tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=folder.parent) as scratch,
            zipfile.ZipFile(self.path) as archive,
        ):
            partial = Path(scratch, "contents")
            partial.mkdir()
            for member in self.members:
                archive.extract(member, partial)
            if not self._is_complete(folder):  # Another process may have finished first.
                shutil.rmtree(folder, ignore_errors=True)
                partial.rename(folder)
