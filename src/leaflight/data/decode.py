"""From an image in any ordinary form to the upright, opaque, 8-bit picture that a viewer would show."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from leaflight.errors import LeaflightError

Box = tuple[float, float, float, float]

MAX_PIXELS = 250_000_000
# Named, because Pillow would otherwise hand a PostScript file called x.jpg to Ghostscript. JPEG includes MPO.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "PPM", "JPEG2000")
TOO_LARGE = f"too large: over the limit of {MAX_PIXELS // 10**6} megapixels"
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@contextmanager
def short_reasons() -> Iterator[None]:
    """Turn whatever goes wrong with an image into a `LeaflightError` of a few words."""
    try:
        yield
    except (LeaflightError, MemoryError):
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise LeaflightError("too large: over the limit that Pillow sets in Image.MAX_IMAGE_PIXELS") from error
    except UnidentifiedImageError as error:
        raise LeaflightError("unsupported format, or a damaged header") from error
    except Exception as error:  # The decoders raise a dozen unrelated types on bad bytes.
        system_reason = getattr(error, "strerror", None)
        detail = " ".join(str(error).split())
        raise LeaflightError(system_reason or f"truncated or damaged: {detail}") from error


@contextmanager
def open_image(source: Path | bytes) -> Iterator[ImageFile.ImageFile]:
    """Read the header of a file, or of its contents. Failures, there or in the block, get short reasons."""
    with short_reasons():
        if isinstance(source, Path) and not source.is_file():
            raise LeaflightError("not a file" if source.exists() else "missing file")
        with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file, _identified(file) as image:
            if image.width * image.height > MAX_PIXELS:
                raise LeaflightError(TOO_LARGE)
            yield image


def _identified(file: BinaryIO) -> ImageFile.ImageFile:
    """`Image.open` without its limit, which refuses 200-megapixel phone photos, and with HEIF.

    Raising that limit, or registering a format, would change Pillow for the rest of the user's program.
    """
    Image.init()
    if not (start := file.read(16)):
        raise LeaflightError("empty file")
    readers: list[Any] = [Image.OPEN[name] for name in FORMATS if name in Image.OPEN]
    for reader, accepts in [*readers, (pillow_heif.HeifImageFile, lambda start: start[4:8] == b"ftyp")]:
        if accepts(start) is True:
            file.seek(0)
            with suppress(SyntaxError, IndexError, TypeError, struct.error):  # As in `Image.open`: not this format.
                return reader(file, getattr(file, "name", ""))
    raise UnidentifiedImageError


def reduce_scale(image: ImageFile.ImageFile, least_side: int) -> Box | None:
    """Have a JPEG decoded at a half, a quarter or an eighth of its size, if that leaves enough pixels.

    Returns:
        Where the picture will lie once it is upright. The last row and column can be only partly picture.
    """
    drafted = image.draft(None, (least_side, least_side)) if image.format in ("JPEG", "MPO") else None
    if drafted is None:
        return None
    width, height = drafted[1][2:]
    orientation = _orientation(image)
    if orientation in (5, 6, 7, 8):
        width, height = height, width
    left = -width % 1 if orientation in (2, 3, 6, 7) else 0
    top = -height % 1 if orientation in (3, 4, 7, 8) else 0
    return left, top, left + width, top + height


def decode_file(image: ImageFile.ImageFile, source: Path | bytes, background: str) -> Image.Image:
    """Like `flatten`, for an image fresh from `open_image`, whose file may hold more bits than Pillow keeps."""
    stored_as = str(image.tile[0].args) if image.format in ("PNG", "TIFF") else ""
    image.load()
    if stored_as in ("L;2", "L;4") and image.info.get("transparency", 255) <= 15:
        # Pillow widens such pixels to 8 bits, but not the grey that is marked as transparent.
        image.info["transparency"] *= 85 if stored_as == "L;2" else 17
    if ";16" not in stored_as or image.mode not in ("RGB", "RGBA"):
        return flatten(image, background)

    # Pillow keeps only the high byte of 16-bit colour, which leaves 16 levels of 12-bit data.
    import cv2

    values = cv2.imdecode(
        np.frombuffer(source.read_bytes() if isinstance(source, Path) else source, np.uint8), cv2.IMREAD_UNCHANGED
    )
    if values is None:
        return flatten(image, background)
    picture = flatten(from_array(values[..., [2, 1, 0, 3][: values.shape[2]]]), background)
    return _turn_upright(picture, image)


def flatten(image: Image.Image, background: str) -> Image.Image:
    """The picture in mode L or RGB: upright, scaled to 8 bits, and laid over the background."""
    image.load()
    picture = image
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        picture = Image.fromarray(to_eight_bits(values))
        if "transparency" in image.info:
            picture.putalpha(Image.fromarray(values != image.info["transparency"]))
    if picture.has_transparency_data:
        layer = picture.convert("RGBA")
        picture = Image.new("RGB", layer.size, background)
        picture.paste(layer, mask=layer)
    elif picture.mode not in ("L", "RGB"):
        picture = picture.convert("RGB")
    return _turn_upright(picture, image)


def from_array(values: np.ndarray) -> Image.Image:
    """An image of H x W values, or H x W x C as grey, grey with alpha, RGB or RGBA."""
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    if not values.size or values.ndim not in (2, 3) or values.shape[2:] > (4,):
        raise LeaflightError(f"an image array is height x width, with up to 4 channels last, not {values.shape}")
    if values.dtype == np.uint8:
        return Image.fromarray(values)
    if values.shape[2:] in ((2,), (4,)):
        # Alpha has a range of its own: it is 65,535 where 12-bit colours are opaque.
        return Image.fromarray(np.dstack([to_eight_bits(values[..., :-1]), to_eight_bits(values[..., -1])]))
    return Image.fromarray(to_eight_bits(values))


def to_eight_bits(values: np.ndarray) -> np.ndarray:
    """Scale values to uint8 from the narrowest usual range that holds them, since files seldom state theirs."""
    levels = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0, neginf=0)
    darkest, brightest = float(levels.min()), float(levels.max())
    if darkest < 0 or brightest > 65535:
        levels -= darkest
        white = brightest - darkest or 1
    elif brightest <= 1 and values.dtype.kind in "fb":
        white = 1
    elif brightest <= 255:
        white = 255
    elif brightest <= 4095 and (levels % 257).any():  # Multiples of 257 are a dark 8-bit picture, widened.
        white = 1023 if brightest <= 1023 else 4095
    else:
        white = 65535
    levels *= 255 / white
    return np.rint(levels, out=levels).astype(np.uint8)


def _orientation(image: Image.Image) -> int:
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, struct.error):  # Viewers show a sound picture whose tags are damaged.
        return 1


def _turn_upright(picture: Image.Image, original: Image.Image) -> Image.Image:
    # ImageOps.exif_transpose also rewrites the other tags, and fails on odd ones in sound photos.
    turn = UPRIGHT.get(_orientation(original))
    return picture if turn is None else picture.transpose(turn)
