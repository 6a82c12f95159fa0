"""Turning the bytes of a label file into text."""

import gzip
import re
from itertools import islice
from pathlib import Path

import chardet

from leaflight.data.layouts import limits
from leaflight.errors import LeaflightError

CHUNK_BYTES = 2**23
# Each further candidate is one more way to misread a table with a single accent.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1251", "gb18030", "cp932")
_TELLING_CELLS = 2000


def decoded(raw: bytes, encodings: tuple[str, ...] = _ENCODINGS) -> str:
    """Text in the likeliest of some encodings."""
    # Detectors expect prose. File names and repeats would drown the few words of a table that tell anything.
    cells = () if raw.isascii() else (cell[0] for cell in re.finditer(rb'[^,;\t\r\n"]+', raw))
    telling = b" ".join(islice(dict.fromkeys(cell for cell in cells if not cell.isascii()), _TELLING_CELLS))
    return raw.decode(chardet.detect(telling, include_encodings=encodings)["encoding"] or "utf-8")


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
