"""Turning the bytes of a label file into text."""

import gzip
import re
from itertools import filterfalse, islice
from pathlib import Path

import chardet

from leaflight.data.layouts import limits
from leaflight.errors import LeaflightError

CHUNK_BYTES = 2**23
# Each further candidate is one more way to misread a table with a single accent.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1251", "gb18030", "cp932")
_TELLING_WORDS = 2000
_WORD = re.compile(rb'[^,;\s"]+')


def decoded(raw: bytes, encodings: tuple[str, ...] = _ENCODINGS) -> str:
    """Text in the likeliest of some encodings."""
    if raw.isascii():
        return raw.decode()
    return raw.decode(chardet.detect(_telling(raw), include_encodings=encodings)["encoding"] or "utf-8")


def _telling(raw: bytes) -> bytes:
    """Detectors expect prose. File names and repeats would drown the few words of a table that tell anything."""
    if b"\0" in raw:
        return raw  # UTF-16 cannot be cut between bytes.
    lines = filterfalse(bytes.isascii, raw.splitlines())
    words = dict.fromkeys(filterfalse(bytes.isascii, (word for line in lines for word in _WORD.findall(line))))
    # One accented word looks Cyrillic as easily as Spanish, unless plain words stand beside it.
    return b" ".join([b"image label", *islice(words, _TELLING_WORDS)])


def read_text(path: Path, name: str, encoding: str | None) -> str:
    """The text of a file, which may be gzipped."""
    raw = bytearray()
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            raw += chunk
            if len(raw) > limits.TABLE_BYTES:
                raise LeaflightError(f"{name} unpacks to more than {limits.TABLE_BYTES:,} bytes, a table's limit.")
    text = (raw.decode(encoding) if encoding else decoded(bytes(raw))).removeprefix("\ufeff")
    if "\0" in text:
        raise LeaflightError(f"{name} is not text in an encoding that is known. If it is text, set --data.encoding.")
    return text
