"""From an image in any ordinary form to the upright, opaque, 8-bit picture that a viewer would show."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import pillow_heif
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from leaflight.data import png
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
def open_file(source: Path | bytes) -> Iterator[BinaryIO]:
    """A file, or its contents, to read from. Failures, there or in the block, get short reasons."""
    with short_reasons():
        if isinstance(source, Path) and not source.is_file():
            raise LeaflightError("not a file" if source.exists() else "missing file")
        with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
            yield file


def identified(file: BinaryIO) -> ImageFile.ImageFile:
    """`Image.open` with HEIF, and without its limits, which refuse 200-megapixel phone photos and large metadata.

    Raising those limits, or registering a format, would change Pillow for the rest of the user's program.
    """
    Image.init()
    file.seek(0)
    if not (start := file.read(16)):
        raise LeaflightError("empty file")
    if start.startswith(png.SIGNATURE):
        file = png.without_large_metadata(file)
    readers: list[Any] = [Image.OPEN[name] for name in FORMATS if name in Image.OPEN]
    for reader, accepts in [*readers, (pillow_heif.HeifImageFile, lambda start: start[4:8] == b"ftyp")]:
        if accepts(start) is True:
            file.seek(0)
            with suppress(SyntaxError, IndexError, TypeError, struct.error):  # As in `Image.open`: not this format.
                image = reader(file, getattr(file, "name", ""))
                if image.width * image.height > MAX_PIXELS:
                    raise LeaflightError(TOO_LARGE)
                return image
    raise UnidentifiedImageError


def reduce_scale(image: Image.Image, least_side: int) -> Box | None:
    """Have a JPEG decoded at a half, a quarter or an eighth of its size, if that leaves enough pixels.

    Returns:
        Where the picture will lie once it is upright. The last row and column can be only partly picture.
    """
    drafted = image.draft(None, (least_side, least_side)) if image.format in ("JPEG", "MPO") else None
    if drafted is None:
        return None
    width, height = drafted[1][2:]
    orientation = orientation_of(image)
    if orientation in (5, 6, 7, 8):
        width, height = height, width
    left = -width % 1 if orientation in (2, 3, 6, 7) else 0
    top = -height % 1 if orientation in (3, 4, 7, 8) else 0
    return left, top, left + width, top + height


def load(image: Image.Image) -> None:
    """Decode a picture's pixels."""
    tiles = getattr(image, "tile", None) if image.format == "PNG" else None
    stored_as = str(tiles[0].args) if tiles else ""
    image.load()
    if stored_as in ("L;2", "L;4") and image.info.get("transparency", 255) <= 15:
        # Pillow widens such pixels to 8 bits, but not the grey that is marked as transparent.
        image.info["transparency"] *= 85 if stored_as == "L;2" else 17


def flatten(picture: Image.Image, background: str, orientation: int) -> Image.Image:
    """An 8-bit picture in mode L or RGB: laid over the background, and upright."""
    if picture.has_transparency_data:
        layer = picture.convert("RGBA")
        picture = Image.new("RGB", layer.size, background)
        picture.paste(layer, mask=layer)
    elif picture.mode not in ("L", "RGB"):
        picture = picture.convert("RGB")
    # ImageOps.exif_transpose also rewrites the other tags, and fails on odd ones in sound photos.
    turn = UPRIGHT.get(orientation)
    return picture if turn is None else picture.transpose(turn)


def orientation_of(image: Image.Image) -> int:
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, struct.error):  # Viewers show a sound picture whose tags are damaged.
        return 1
