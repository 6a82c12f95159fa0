"""From an image in any ordinary form to the upright, opaque, 8-bit picture that a viewer would show."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from leaflight.errors import LeaflightError

MAX_PIXELS = 250_000_000
# Named, because Pillow would otherwise hand a PostScript file called x.jpg to Ghostscript. JPEG includes MPO.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "HEIF", "PPM", "JPEG2000")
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

pillow_heif.register_heif_opener()
# Pillow's own limit refuses 200-megapixel phone photos, and cannot be set for one call.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Read a file's header. Whatever goes wrong with the file, there or in the block, becomes a short reason."""
    try:
        if not path.is_file():
            raise LeaflightError("not a file" if path.exists() else "missing file")
        if not path.stat().st_size:
            raise LeaflightError("empty file")
        with Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise LeaflightError(TOO_LARGE)
            yield image
    except (LeaflightError, MemoryError):
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise LeaflightError(TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise LeaflightError("unsupported format, or a damaged header") from error
    except Exception as error:  # The decoders raise a dozen unrelated types on bad bytes.
        system_reason = getattr(error, "strerror", None)
        detail = " ".join(str(error).split())
        raise LeaflightError(system_reason or f"truncated or damaged: {detail}") from error


def decode_file(image: Image.Image, path: Path, background: str) -> Image.Image:
    """Like `flatten`, for an image fresh from `open_image`, whose file may hold more bits than Pillow keeps."""
    deep_colour = (
        image.format in ("PNG", "TIFF")
        and image.mode in ("RGB", "RGBA")
        and any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))
    )
    image.load()
    if not deep_colour:
        return flatten(image, background)

    # Pillow keeps only the high byte of 16-bit colour, which leaves 16 levels of 12-bit data.
    import cv2

    values = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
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
        white = 4095
    else:
        white = 65535
    levels *= 255 / white
    return np.rint(levels, out=levels).astype(np.uint8)


def _turn_upright(picture: Image.Image, original: Image.Image) -> Image.Image:
    # ImageOps.exif_transpose also rewrites the other tags, and fails on odd ones in sound photos.
    turn = UPRIGHT.get(original.getexif().get(ExifTags.Base.Orientation, 1))
    return picture if turn is None else picture.transpose(turn)
