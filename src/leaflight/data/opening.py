"""Open a file, a Pillow image or an array as an ordinary picture or as a raster."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageFile

from leaflight.data.decode import identified, open_file, orientation_of, short_reasons
from leaflight.data.large_jpegs import JPEG_START, large_jpeg
from leaflight.data.rasters import Raster
from leaflight.data.tiffs import TIFF_STARTS, open_tiff
from leaflight.errors import LeaflightError

Source = Path | bytes | Image.Image | np.ndarray


@contextmanager
def opened(source: Source) -> Iterator[Image.Image | Raster]:
    """Read an image's header: as a `Raster`, unless it is an ordinary 8-bit picture. Failures get short reasons."""
    if isinstance(source, np.ndarray):
        yield _from_array(source)
    elif isinstance(source, Image.Image):
        with short_reasons():
            yield _from_deep_grey(source) or source
    else:
        with open_file(source) as file, ExitStack() as stack:
            yield _from_file(file, stack)


def _from_file(file: BinaryIO, stack: ExitStack) -> Image.Image | Raster:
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
    return _from_deep_grey(image) or _from_deep_colour_png(image) or image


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
    return Raster(image.size, 1 + has_alpha, dtype, 1, has_alpha, read, False, orientation=turn)


def _from_deep_colour_png(image: ImageFile.ImageFile) -> Raster | None:
    """Pillow keeps only the high byte of 16-bit colour, which leaves 16 levels of 12-bit data."""
    if image.format != "PNG" or ";16" not in str(image.tile[0].args):
        return None
    file: BinaryIO = image.fp  # type: ignore[assignment]

    def read() -> np.ndarray:
        import cv2

        image.load()  # Only Pillow says in few words what is wrong with a file.
        file.seek(0)
        values = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
        if values is None:  # It is stricter about checksums.
            return np.asarray(image.convert("RGBA" if has_alpha else "RGB")) * np.uint16(257)
        return values[..., [2, 1, 0, 3][: values.shape[2]]]

    has_alpha = image.has_transparency_data
    dtype, turn = np.dtype(np.uint16), partial(orientation_of, image)
    return Raster(image.size, 3 + has_alpha, dtype, 3, has_alpha, read, False, orientation=turn)
