"""Turning arrays of numbers into uint8 images."""

import math
from collections.abc import Sequence

import numpy as np

from leaflight.errors import LeaflightError

_CHANNELS = (1, 3, 4)


def square_shape(values: int) -> tuple[int, int, int] | None:
    """The shape of a square grey or colour image with this many values."""
    for channels in (1, 3):
        if (side := math.isqrt(values // channels)) ** 2 * channels == values:
            return side, side, channels
    return None


def as_images(array: np.ndarray, shape: Sequence[int] | None, name: str) -> np.ndarray:
    """N x H x W or N x H x W x 3 uint8 pixels from flat rows, or from images with the channels first or last."""
    if array.dtype.kind not in "buif" or array.ndim not in (2, 3, 4) or array.size == 0:
        raise LeaflightError(
            f"{name} must be numbers of shape N x H x W, N x H x W x C or N x C x H x W, or flat rows, "
            f"not {array.dtype} of shape {array.shape}."
        )
    pixels = _as_uint8(array, name)
    if pixels.ndim == 2:
        pixels = _unflatten(pixels, shape, name)
    if pixels.ndim == 3:
        return np.ascontiguousarray(pixels)
    if pixels.shape[3] not in _CHANNELS or (pixels.shape[1] in (1, 3) and pixels.shape[2:] == (4, 4)):
        if pixels.shape[1] not in _CHANNELS:
            raise LeaflightError(
                f"{name} must have 1, 3 or 4 channels, first or last, but the shape is {pixels.shape}."
            )
        pixels = pixels.transpose(0, 2, 3, 1)
    if pixels.shape[3] == 4:
        # Onto white, like the transparent parts of image files.
        opacity = pixels[..., 3:].astype(np.uint16)
        pixels = ((pixels[..., :3] * opacity + 255 * (255 - opacity) + 127) // 255).astype(np.uint8)
    return np.ascontiguousarray(pixels[..., 0] if pixels.shape[3] == 1 else pixels)


def _as_uint8(array: np.ndarray, name: str) -> np.ndarray:
    low, high = float(array.min()), float(array.max())
    if not 0 <= low <= high <= 255:
        raise LeaflightError(
            f"Pixels must lie in 0 to 1 or 0 to 255, but those of {name} run from {low:g} to {high:g}."
        )
    if array.dtype == np.uint8 and high > 1:
        return array
    # Resizing leaves 0-1 images slightly above 1.
    scale = 255 if high < 1.5 else 1
    pixels = np.empty(array.shape, np.uint8)
    step = max(1, 2**22 // array[0].size)
    for start in range(0, len(array), step):
        pixels[start : start + step] = np.rint(array[start : start + step].astype(np.float32) * scale).clip(0, 255)
    return pixels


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


def _roughness(images: np.ndarray) -> int:
    probed = images[:64].astype(np.int16)
    return sum(int(np.abs(np.diff(probed, axis=axis)).sum()) for axis in (1, 2))
