"""Images that are measurements more than pictures: those of more than 8 bits, or with bands that are not colours."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from leaflight.data.scale import Range, guessed_range, to_eight_bits
from leaflight.errors import LeaflightError

# A cut-out is fully opaque in at least this share of what shows of it. A measured band seldom reaches its top value.
LEAST_OPAQUE = 0.2


@dataclass(frozen=True)
class Raster:
    """The header of such an image, and the means to read its values while its file is open.

    Attributes:
        size: The width and the height, as stored.
        band_count: All of the bands, alpha included.
        colours: How many bands, from the first, make the picture if none are chosen: 1, 3, or 0 if nothing says.
        has_alpha: Whether the band after those is marked as transparency.
        read: Returns the H x W x `band_count` values.
        may_be_mistagged: Whether the mark of alpha is unreliable: TIFF writers give it to any spare band.
        black: The value of black, if 0 is white.
        orientation: Returns the EXIF orientation, which a PNG may keep after its pixels.
    """

    size: tuple[int, int]
    band_count: int
    dtype: np.dtype[Any]
    colours: int
    has_alpha: bool
    read: Callable[[], np.ndarray]
    may_be_mistagged: bool = True
    is_premultiplied: bool = False
    orientation: Callable[[], int] = lambda: 1
    no_data: float = 0
    black: int | None = None

    def shown_bands(self, bands: Sequence[int] | None) -> list[int]:
        """The positions of the bands that become the picture's colours."""
        if bands:
            return band_positions(bands, self.band_count)
        if not self.colours:
            raise LeaflightError(f"{self.band_count} bands, of which training chose none with --data.bands")
        return list(range(self.colours))

    def picture(self, bands: Sequence[int] | None, range_of: Callable[[np.ndarray], Range]) -> Image.Image:
        """The 8-bit image, as stored. Where bands are chosen, none is transparency."""
        shown = self.shown_bands(bands)
        values = self.read()
        layers = values[..., shown]
        if layers.dtype != np.uint8:
            layers = to_eight_bits(layers, range_of(layers))
        if self.has_alpha and not bands:
            # Alpha has a range of its own: it is 65,535 where 12-bit colours are opaque.
            alpha = values[..., self.colours]
            layers = np.dstack([layers, to_eight_bits(alpha, guessed_range(alpha))])
            if self.is_premultiplied and self.dtype == np.uint8:
                mode = "RGBa" if self.colours == 3 else "La"
                return Image.frombytes(mode, self.size, layers.tobytes()).convert(mode.upper())
        return Image.fromarray(layers[..., 0] if layers.shape[2] == 1 else layers)


def band_positions(bands: Sequence[int], count: int) -> list[int]:
    """Where bands that are numbered from 1 lie among `count`. Grey stands for red, green and blue alike."""
    if max(bands) > (3 if count == 1 else count):
        raise LeaflightError(f"no band {max(bands)}: it has {count}")
    return [min(band, count) - 1 for band in bands]


def is_cut_out(alpha: np.ndarray) -> bool:
    """Whether a band looks like transparency, rather than like a measurement such as infrared."""
    return bool(np.count_nonzero(alpha == guessed_range(alpha)[1]) >= LEAST_OPAQUE * np.count_nonzero(alpha))


def positive(raster: Raster) -> Raster:
    """The image with 0 as black, if it is stored with 0 as white. Alpha is left as it is."""
    if (black := raster.black) is None:
        return raster

    def read() -> np.ndarray:
        stored = raster.read()
        values = black - stored
        if raster.has_alpha:
            values[..., raster.colours] = stored[..., raster.colours]
        return values

    return replace(raster, read=read, no_data=black - float(raster.no_data), black=None)
