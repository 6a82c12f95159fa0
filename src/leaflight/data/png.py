"""Keep large metadata from Pillow, which would refuse the whole PNG for it."""

import io
import struct
import zlib
from contextlib import suppress
from typing import BinaryIO

from PIL import PngImagePlugin

SIGNATURE = b"\x89PNG\r\n\x1a\n"
METADATA = (b"iCCP", b"zTXt", b"iTXt", b"tEXt")
# A chunk is its length and its kind, its content, and a checksum.
HEAD = struct.Struct(">I4s")
CHECKSUM_BYTES = 4


def without_large_metadata(file: BinaryIO) -> BinaryIO:
    """The file itself, or a copy without the profiles and texts that exceed Pillow's limit for one of them."""
    large = []
    start = file.seek(len(SIGNATURE))
    while len(head := file.read(HEAD.size)) == HEAD.size:
        length, kind = HEAD.unpack(head)
        if kind == b"IEND" or not kind.isalpha():
            break
        end = start + HEAD.size + length + CHECKSUM_BYTES
        if kind in METADATA and (length > PngImagePlugin.MAX_TEXT_CHUNK or _inflates_too_far(kind, file.read(length))):
            large.append((start, end))
        start = file.seek(end)
    if not large:
        return file
    file.seek(0)
    kept = io.BytesIO()
    for start, end in large:
        kept.write(file.read(start - file.tell()))
        file.seek(end)
    kept.write(file.read())
    return kept


def _inflates_too_far(kind: bytes, content: bytes) -> bool:
    after_name = content.partition(b"\0")[2]
    # The method of compression comes first. International text has a flag before it, and two more names after it.
    packed = after_name[2:].split(b"\0", 2)[-1] if kind == b"iTXt" else after_name[1:]
    with suppress(zlib.error):  # It is plain text, or damaged in a way that Pillow bears.
        limit = PngImagePlugin.MAX_TEXT_CHUNK
        return len(zlib.decompressobj().decompress(packed, limit)) >= limit
    return False
