"""Open a file, a Pillow image or an array as an ordinary picture or as a raster."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image

from leaflight.data.decode import identified, open_file, orientation_of, short_reasons
from leaflight.data.deep_colour import deep_colour
from leaflight.data.large_jpegs import JPEG_START, large_jpeg
from leaflight.data.rasters import Raster, positive
from leaflight.data.tiffs import TIFF_STARTS, open_tiff
from leaflight.errors import LeaflightError

Source = Path | bytes | Image.Image | np.ndarray


@contextmanager
def opened(source: Source, *, as_format_1: bool = False) -> Iterator[Image.Image | Raster]:
    """Read an image's header: as a `Raster`, unless it is an ordinary 8-bit picture. Failures get short reasons."""
    with ExitStack() as stack:
        image: Image.Image | Raster
        if isinstance(source, np.ndarray):
            image = _from_array(source)
        elif isinstance(source, Image.Image):
            stack.enter_context(short_reasons())
            image = _from_deep_grey(source) or source
        else:
            image = _from_file(stack.enter_context(open_file(source)), stack, as_format_1)
        yield positive(image) if isinstance(image, Raster) and not as_format_1 else image


def _from_file(file: BinaryIO, stack: ExitStack, as_format_1: bool) -> Image.Image | Raster:
    start = file.read(4)
    file.seek(0)
    if start in TIFF_STARTS and (raster := stack.enter_context(open_tiff(file))):
        return raster
    try:
        image = stack.enter_context(identified(file))
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        if not start.startswith(JPEG_START):
            raise
        return large_jpeg(file)
    keeps_high_byte = as_format_1 and image.format != "PNG"
    return _from_deep_grey(image) or (None if keeps_high_byte else deep_colour(image)) or image


def _from_array(values: np.ndarray) -> Raster:
    """H x W values, or H x W x C: grey, grey with alpha, RGB, RGBA, or more bands than those."""
    shape = values.shape
    values = values[..., None] if values.ndim == 2 else values
    if not values.size or values.ndim != 3 or values.shape[2] > max(4, min(shape[:2])):
        raise LeaflightError(f"an image array is height x width, with any channels last, not {shape}")
    if values.dtype.kind not in "buif":
        raise LeaflightError(f"an image array holds numbers, not {values.dtype}")
    height, width, count = values.shape
    colours = {1: 1, 2: 1, 3: 3, 4: 3}.get(count, 0)
    return Raster((width, height), count, values.dtype, colours, count in (2, 4), lambda: values)


def _from_deep_grey(image: Image.Image) -> Raster | None:
    if not image.mode.startswith(("I", "F")):
        return None
    # Pillow widens the 16 bits of some formats to 32.
    is_short = image.mode.startswith("I;16") or image.format in ("PNG", "PPM")
    dtype = np.dtype(np.float32 if image.mode == "F" else np.uint16 if is_short else np.int32)
    clear = image.info.get("transparency")

    def read() -> np.ndarray:
        values = np.asarray(image).astype(dtype, copy=False)
        return values[..., None] if clear is None else np.dstack([values, (values != clear) * dtype.type(255)])

    has_alpha, turn = clear is not None, partial(orientation_of, image)
    is_negative = getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0
    black = (1 if image.mode == "F" else 65535) if is_negative else None
    return Raster(image.size, 1 + has_alpha, dtype, 1, has_alpha, read, False, orientation=turn, black=black)
