"""Which values of an image of more than 8 bits are black and white."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Range = tuple[float, float]

CHUNK_VALUES = 2**18
# White in fractions, and at 8, 10, 12 and 16 bits.
USUAL_WHITES = (1, 255, 1023, 4095, 65535)
# The share of a usual range that a set must span to be given it. Beside 8-bit files, looking like them matters more.
LEAST_FILL, LEAST_FILL_BESIDE_BYTES = 0.75, 0.125
# Room beyond the solid values, as a share of their span, so that a lone bright point still stands out from them.
HEADROOM = 0.25
# Fills for "no data" that are used by custom, beside the ends of an integer type and huge floats.
NO_DATA = (0, -9999, 65535)
HUGE = 1e30
# Rows and columns of three touching pixels. What is smaller than these is a fault of the sensor.
PATCHES = (
    ((0, 0), (0, 1), (0, 2)),
    ((0, 0), (1, 0), (2, 0)),
    ((0, 0), (1, 1), (2, 2)),
    ((0, 2), (1, 1), (2, 0)),
    ((0, 0), (0, 1), (1, 0)),
)


def to_eight_bits(values: np.ndarray, value_range: Range) -> np.ndarray:
    """Values as uint8, clipped to the range. NaN and infinities count as 0."""
    black, white = value_range
    pixels = np.empty(values.shape, np.uint8)
    step = max(1, CHUNK_VALUES // values[0].size)
    for start in range(0, len(values), step):
        levels = values[start : start + step].astype(np.result_type(values.dtype, np.float32))
        if values.dtype.kind == "f":
            levels[~np.isfinite(levels)] = 0
        levels.clip(black, white, out=levels)
        levels -= black
        levels *= 255 / (white - black)
        pixels[start : start + step] = np.rint(levels, out=levels)
    return pixels


def byte_range(values: np.ndarray) -> Range | None:
    """0 to 1 or 0 to 255, the two ways in which wider types hold 8-bit pixels, if the values lie in either."""
    low, high = float(values.min()), float(values.max())
    if not 0 <= low <= high <= 255:
        return None
    return 0, 1 if high < 1.5 else 255  # Resizing leaves 0-1 images slightly above 1.


def guessed_range(values: np.ndarray) -> Range:
    """The narrowest usual range that holds one image's values, for an image that belongs to no set."""
    levels = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0, neginf=0)
    darkest, brightest = float(levels.min()), float(levels.max())
    if darkest < 0 or brightest > 65535:
        return darkest, brightest if brightest > darkest else darkest + 1
    if brightest > 255 and not (levels % 257).any():  # An 8-bit picture, widened.
        return 0, 65535
    return 0, next(white for white in USUAL_WHITES[values.dtype.kind not in "fb" :] if brightest <= white)


class Extremes(NamedTuple):
    """An image's lowest and highest value, and those of its solid parts: no lone pixel, and no fill for "no data"."""

    lowest: float
    highest: float
    solid_low: float
    solid_high: float
    is_integer: bool

    @classmethod
    def of(cls, values: np.ndarray, no_data: float = 0) -> "Extremes":
        """Those of H x W x C values. Where there is nothing to measure, they are NaN."""
        is_integer = values.dtype.kind in "iu"
        with np.errstate(over="ignore"):
            levels = values.astype(np.float32)
        if not is_integer:
            levels[~(np.abs(levels) < HUGE)] = np.nan
        lowest, highest = _lowest(levels), _highest(levels)
        fills = [no_data, *NO_DATA, *((np.iinfo(values.dtype).min, np.iinfo(values.dtype).max) if is_integer else ())]
        # Every archive has a negative fill of its own. Were this one a measurement, the next value would be near it.
        for fill in {*fills, *([lowest] if lowest < min(0, highest) else [])}:
            if lowest <= fill <= highest:
                levels[levels == fill] = np.nan
        padded = np.pad(levels, ((0, 2), (0, 2), (0, 0)), constant_values=np.nan)
        height, width = levels.shape[:2]
        lows, highs = [], []
        for patch in PATCHES:
            first, second, third = (padded[row : row + height, column : column + width] for row, column in patch)
            lows.append(_lowest(np.maximum(np.maximum(first, second), third)))
            highs.append(_highest(np.minimum(np.minimum(first, second), third)))
        return cls(lowest, highest, _lowest(np.array(lows)), _highest(np.array(highs)), is_integer)


def set_range(images: Sequence[Extremes], *, beside_bytes: bool) -> Range | None:
    """One range that holds the solid parts of every image; None if only each image's own type can say.

    Args:
        images: Those of the set's images that have more than 8 bits.
        beside_bytes: Whether many of the set's images have 8 bits.
    """
    table = np.array(images, float).reshape(-1, len(Extremes._fields))
    lowest, highest, low, high = (
        _lowest(table[:, 0]),
        _highest(table[:, 1]),
        _lowest(table[:, 2]),
        _highest(table[:, 3]),
    )
    is_integer = table[:, 4] > 0
    if math.isnan(lowest) or (is_integer.any() and not is_integer.all() and _highest(table[~is_integer, 1]) <= 1):
        return None
    if not low < high:
        low, high = lowest, highest
    if not low < high:
        return guessed_range(np.array([lowest]))
    if beside_bytes and is_integer.all() and not np.nan_to_num(table[:, :4] % 257).any():
        return 0, 65535
    span = high - low
    black, white = max(lowest, low - HEADROOM * span), min(highest, high + HEADROOM * span)
    usual = next((usual for usual in USUAL_WHITES if high <= 1.02 * usual), math.inf)
    fill = LEAST_FILL_BESIDE_BYTES if beside_bytes else LEAST_FILL
    if low >= -0.02 * usual and min(white, usual) - max(black, 0) >= fill * usual:
        return 0, usual
    if 0 <= low < span / 4:
        black = 0  # It costs little, and keeps the ratios between bands.
    digits = 2 - math.floor(math.log10(span))
    step = 10.0**-digits
    return round(math.floor(black / step) * step, digits), round(math.ceil(white / step) * step, digits)


def _lowest(values: np.ndarray) -> float:
    # Unlike `nanmin`, this is silent where there is no number.
    return float(np.fmin.reduce(values, axis=None, initial=np.nan))


def _highest(values: np.ndarray) -> float:
    return float(np.fmax.reduce(values, axis=None, initial=np.nan))
