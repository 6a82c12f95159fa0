"""Colour of more than 8 bits in PNG, PPM and JPEG 2000. Pillow keeps the high byte: 16 levels of 12-bit data."""

import io
import struct
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from PIL import ImageFile

from leaflight.data.decode import orientation_of
from leaflight.data.rasters import Raster

CODESTREAM_START = b"\xff\x4f\xff\x51"
# After that start and the sizes come the count of components, and then three bytes for each.
COMPONENT_COUNT = struct.Struct(">36xH")
SIGNED = 0x80


def deep_colour(image: ImageFile.ImageFile) -> Raster | None:
    """The image's values, widened to 16 bits as Pillow widens grey ones; None if Pillow loses nothing of them."""
    if image.mode not in ("LA", "RGB", "RGBA") or image.format not in READERS:
        return None
    read = READERS[image.format](image, image.fp)
    if read is None:
        return None
    colours = 1 if image.mode == "LA" or _is_grey_png(image) else 3
    has_alpha, turn = image.has_transparency_data, partial(orientation_of, image)
    dtype = np.dtype(np.uint16)
    return Raster(image.size, colours + has_alpha, dtype, colours, has_alpha, read, False, orientation=turn)


def _is_grey_png(image: ImageFile.ImageFile) -> bool:
    return image.tile[0].args == "LA;16B"  # Its mode is RGBA.


def _by_opencv(file: BinaryIO) -> np.ndarray | None:
    import cv2

    file.seek(0)
    # OpenCV needs whitespace after the last number of a plain-text PPM.
    values = cv2.imdecode(np.frombuffer(file.read() + b"\n", np.uint8), cv2.IMREAD_UNCHANGED)
    return None if values is None else values[..., [2, 1, 0, 3][: values.shape[2]]]


def _png(image: ImageFile.ImageFile, file: BinaryIO) -> Callable[[], np.ndarray] | None:
    if ";16" not in str(image.tile[0].args):
        return None
    bands = np.s_[::3] if _is_grey_png(image) else np.s_[:]

    def read() -> np.ndarray:
        image.load()  # Only Pillow says in few words what is wrong with a file.
        values = _by_opencv(file)
        if values is None:  # It is stricter about checksums.
            values = np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB")) * np.uint16(257)
        return values[..., bands]

    return read


def _ppm(image: ImageFile.ImageFile, file: BinaryIO) -> Callable[[], np.ndarray] | None:
    tile = image.tile[0]
    white = int(tile.args[-1]) if isinstance(tile.args, tuple) else 255
    if white <= 255 or image.mode != "RGB":
        return None
    widened = np.rint(np.minimum(np.arange(2**16) / white, 1) * 65535).astype(np.uint16)

    def read() -> np.ndarray:
        is_short = tile.codec_name == "ppm" and file.seek(0, io.SEEK_END) < tile.offset + 6 * image.width * image.height
        if is_short or (values := _by_opencv(file)) is None:
            raise ValueError("not enough image data")
        return widened[values]

    return read


def _jpeg_2000(_: ImageFile.ImageFile, file: BinaryIO) -> Callable[[], np.ndarray] | None:
    components = _components(file)
    depth, *steps = components[0]
    bits = depth % SIGNED + 1
    # Components that differ or are subsampled are those of video, and only Pillow converts them.
    if bits <= 8 or len(set(components)) > 1 or steps != [1, 1]:
        return None

    def read() -> np.ndarray:
        import imagecodecs

        file.seek(0)
        values = imagecodecs.jpeg2k_decode(file.read(), planar=False)
        if depth & SIGNED:
            values = values.astype(np.int32) + 2 ** (bits - 1)
        return (values << 16 - bits if bits <= 16 else values >> bits - 16).astype(np.uint16, copy=False)

    return read


def _components(file: BinaryIO) -> list[tuple[int, ...]]:
    """Each one's depth, and its steps across and down. The codestream is the whole file, or one of its boxes."""
    start = file.seek(0)
    while (head := file.read(4)) != CODESTREAM_START:
        length, kind = struct.unpack(">I4s", head + file.read(4))
        if length == 1:
            (length,) = struct.unpack(">Q", file.read(8))
        if kind != b"jp2c" and length < 8:
            raise ValueError("no codestream")
        start = file.tell() if kind == b"jp2c" else file.seek(start + length)
    (count,) = COMPONENT_COUNT.unpack(file.read(COMPONENT_COUNT.size))
    return list(struct.iter_unpack("3B", file.read(3 * count)))


READERS: dict[str, Callable[[ImageFile.ImageFile, Any], Callable[[], np.ndarray] | None]] = {
    "PNG": _png,
    "PPM": _ppm,
    "JPEG2000": _jpeg_2000,
}
