"""JPEGs within leaflight's limit but over Pillow's, such as 200-megapixel phone photos.

Recent versions of Pillow apply theirs inside the JPEG reader, and raising it would change the user's whole program.
"""

import struct
from typing import BinaryIO

import numpy as np

from leaflight.data.decode import MAX_PIXELS, TOO_LARGE
from leaflight.data.rasters import Raster
from leaflight.errors import LeaflightError

JPEG_START = b"\xff\xd8\xff"
# The markers that start a frame. The three that are left out are tables and a reserved one.
FRAME_MARKERS = set(range(0xFFC0, 0xFFD0)) - {0xFFC4, 0xFFC8, 0xFFCC}


def large_jpeg(file: BinaryIO) -> Raster:
    """Its values are read upright and at a quarter of its size, which still leaves over ten megapixels."""
    file.seek(2)
    marker, length = struct.unpack(">HH", file.read(4))
    while marker not in FRAME_MARKERS:
        file.seek(max(0, length - 2), 1)
        marker, length = struct.unpack(">HH", file.read(4))
    height, width = struct.unpack(">xHH", file.read(5))
    if width * height > MAX_PIXELS:
        raise LeaflightError(TOO_LARGE)

    def read() -> np.ndarray:
        import cv2

        file.seek(0)
        values = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_REDUCED_COLOR_4)
        if values is None:
            raise LeaflightError("truncated or damaged")
        return values[..., ::-1]

    return Raster((width, height), 3, np.dtype(np.uint8), 3, False, read)
