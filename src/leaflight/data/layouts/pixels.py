"""Turning arrays of numbers into images."""

import math
from collections.abc import Sequence

import numpy as np

from leaflight.data.rasters import is_cut_out
from leaflight.data.scale import byte_range, to_eight_bits
from leaflight.errors import LeaflightError

_CHANNELS = (1, 3, 4)


def square_shape(values: int) -> tuple[int, int, int] | None:
    """The shape of a square grey or colour image with this many values."""
    for channels in (1, 3):
        if (side := math.isqrt(values // channels)) ** 2 * channels == values:
            return side, side, channels
    return None


def as_images(array: np.ndarray, shape: Sequence[int] | None, name: str) -> np.ndarray:
    """Like `arranged`, with 8-bit pixels as uint8 whatever their type. Deeper values are left to the set's scale."""
    _require_numbers(array, name)
    is_short = array.dtype.kind in "iu" and array.itemsize == 2
    value_range = byte_range(array)
    if array.ndim == 2 and not value_range and not is_short:
        raise LeaflightError(
            f"Pixels must lie in 0 to 1 or 0 to 255, but those of {name} run from {array.min():g} to {array.max():g}. "
            "Give deeper images as an N x H x W array."
        )
    if value_range and (array.ndim == 2 or (not is_short and _is_eight_bit(array, value_range[1]))):
        is_done = array.dtype == np.uint8 and value_range[1] == 255
        array = array if is_done else to_eight_bits(array, value_range)
    elif not value_range and not any(np.isfinite(image).any() for image in array):
        raise LeaflightError(f"Pixels must lie in some range, but {name} holds no finite number.")
    pixels = arranged(array, shape, name)
    if pixels.dtype == np.uint8 and pixels.shape[3:] == (4,) and is_cut_out(pixels[:: 1 + len(pixels) // 64, ..., 3]):
        # Onto white, like the transparent parts of image files.
        opacity = pixels[..., 3:].astype(np.uint16)
        pixels = ((pixels[..., :3] * opacity + 255 * (255 - opacity) + 127) // 255).astype(np.uint8)
    return np.ascontiguousarray(pixels) if pixels.dtype == np.uint8 else pixels


def arranged(array: np.ndarray, shape: Sequence[int] | None, name: str) -> np.ndarray:
    """N x H x W or N x H x W x C values from flat rows, or from images with the channels first or last."""
    _require_numbers(array, name)
    pixels = _unflatten(array, shape, name) if array.ndim == 2 else array
    if pixels.ndim == 3:
        return pixels
    first, last = pixels.shape[1], pixels.shape[3]
    if last in _CHANNELS:
        is_first = first in (1, 3) and pixels.shape[2:] == (4, 4)
    else:
        is_first = array.ndim == 4 and (first in _CHANNELS or first < last)
    pixels = pixels.transpose(0, 2, 3, 1) if is_first else pixels
    return pixels[..., 0] if pixels.shape[3] == 1 else pixels


def _require_numbers(array: np.ndarray, name: str) -> None:
    if array.dtype.kind not in "buif" or array.ndim not in (2, 3, 4) or array.size == 0:
        raise LeaflightError(
            f"{name} must be numbers of shape N x H x W, N x H x W x C or N x C x H x W, or flat rows, "
            f"not {array.dtype} of shape {array.shape}."
        )


def _is_eight_bit(array: np.ndarray, white: float) -> bool:
    """Whether the values are whole 255ths of `white`, so that uint8 loses nothing of them."""
    if array.dtype.kind != "f":
        return True
    levels = array[:: 1 + len(array) // 64].astype(np.float32) * (255 / white)
    return bool(np.abs(levels - np.rint(levels)).max() < 1e-3 and not 0 < levels.max() < 0.5)


def _unflatten(rows: np.ndarray, shape: Sequence[int] | None, name: str) -> np.ndarray:
    values = rows.shape[1]
    shape = shape or square_shape(values)
    if not shape or len(shape) not in (2, 3) or min(shape) < 1 or math.prod(shape) != values:
        raise LeaflightError(
            f"{name} has {values:,} pixel values in a row, which is not {list(shape) if shape else 'a square image'}. "
            "Give the height, width and channels with --data.pixel_shape, such as [32,24] or [32,24,3]."
        )
    height, width, channels = (*shape, 1)[:3]
    interleaved = rows.reshape(-1, height, width, channels)
    planar = rows.reshape(-1, channels, height, width).transpose(0, 2, 3, 1)
    # Colour rows run RGBRGB or RR..GG..BB. Read the wrong way, neighbouring pixels differ far more.
    return planar if _roughness(planar) < 0.9 * _roughness(interleaved) else interleaved


def _roughness(images: np.ndarray) -> float:
    probed = images[:64].astype(np.float32)
    return sum(float(np.abs(np.diff(probed, axis=axis)).sum()) for axis in (1, 2))
