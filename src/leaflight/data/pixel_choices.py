"""What a sample of the training images says of a set's size, bands and scale."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from leaflight.data.manifest import Manifest
from leaflight.data.opening import opened
from leaflight.data.preprocessing import Preprocessing
from leaflight.data.rasters import Raster
from leaflight.data.scale import Extremes, Range, set_range
from leaflight.data.transparency import is_transparency
from leaflight.errors import LeaflightError, some
from leaflight.sizes import PHOTO_SIZE, TINY_SIDE

SIZE_SAMPLE = 128
# The share of a set that may be unlike the rest without changing how it is read.
STRAY_SHARE = 0.1
BAND_SAMPLE = 64
# The scale rests on the first count of images at least, and on up to the second while few values have been read.
SCALE_SAMPLE, MOST_SCALE_SAMPLE, MOST_SCALE_VALUES = 48, 2000, 30_000_000


def default_size(images: Manifest) -> int:
    """The images' own size if they are tiny, and else that of photos."""
    size = native_size(images)
    return size if size <= TINY_SIDE else PHOTO_SIZE


def native_size(images: Manifest) -> int:
    """The longer side that only strays exceed, in a random sample of the readable images. Only headers are read."""
    if isinstance(images.sources, np.ndarray):
        return int(max(images.sources.shape[1:3]))
    sides, failures = [], {}
    for row in np.random.default_rng(0).permutation(len(images)):
        try:
            with opened(images.sources[row]) as image:
                sides.append(max(image.size))
        except LeaflightError as error:
            failures[row] = f"{images.ids[row]} ({error})"
        if len(sides) == SIZE_SAMPLE:
            break
    if not sides:
        raise LeaflightError(
            f"No image can be read: {some(failures[row] for row in sorted(failures)) or 'there are none'}."
        )
    strays = max(1, int(STRAY_SHARE * len(sides))) if len(sides) > 2 else 0
    return sorted(sides)[-1 - strays]


def classes_in_turn(targets: np.ndarray, most: int) -> np.ndarray:
    """Up to `most` rows: a random image of each class, then a second of each, and so on, so that rare ones are seen."""
    rows, classes = np.nonzero(targets)
    order = np.random.default_rng(0).permutation(len(rows))
    order = order[np.argsort(classes[order], kind="stable")]
    rows, classes = rows[order], classes[order]
    # Images without a label are a class too.
    unlabelled = np.random.default_rng(0).permutation(np.flatnonzero(~targets.any(axis=1)))
    turns = np.concatenate([np.arange(len(rows)) - np.searchsorted(classes, classes), np.arange(len(unlabelled))])
    rows = np.concatenate([rows, unlabelled])[np.argsort(turns, kind="stable")]
    return rows[np.sort(np.unique(rows, return_index=True)[1])][:most]


def fitted(asked: Preprocessing, images: Manifest) -> Preprocessing:
    """A preprocessing with the bands and the range that were left open chosen from these training images."""
    targets = np.ones((len(images), 1), bool) if images.targets is None else images.targets
    sample = _Sample(images, classes_in_turn(targets, MOST_SCALE_SAMPLE))
    headers = list(sample.headers())
    if not headers:
        return replace(asked, guess_range=False)  # Decoding says what is wrong with each.
    bands = _bands(headers, asked.bands)
    is_deep = any(header.is_deep for header in headers)
    if asked.value_range and not is_deep and not sample.value_range(bands):
        raise LeaflightError("--data.value_range is for images of more than 8 bits, and these have 8. Leave it unset.")
    value_range = asked.value_range or (sample.value_range(bands) if is_deep else None)
    return replace(asked, bands=bands, value_range=value_range, guess_range=False)


def describe(preprocessing: Preprocessing) -> list[str]:
    """A line each on the bands and the scale, where a set has any."""
    lines = []
    if bands := preprocessing.bands:
        shown = f"{some(bands)} as red, green and blue" if len(bands) == 3 else f"{bands[0]} as grey"
        lines.append(f"Bands:   {shown}; none is taken for transparency (--data.bands)")
    if value_range := preprocessing.value_range:
        black, white = value_range
        lines.append(f"Scale:   {black:.8g} is black and {white:.8g} white, in images over 8 bits (--data.value_range)")
    return lines


@dataclass(frozen=True)
class _Header:
    """How an image is stored.

    Attributes:
        has_measured_band: Whether it has more bands than its grey or colours, which are not transparency.
        needs_choice: Whether they are too many to show, with nothing to say which matter.
    """

    image_id: str
    band_count: int
    is_deep: bool = False
    is_cut_out: bool = False
    has_measured_band: bool = False
    needs_choice: bool = False


@dataclass(frozen=True)
class _Sample:
    images: Manifest
    rows: np.ndarray

    def headers(self) -> Iterator[_Header]:
        for row in self.rows[:BAND_SAMPLE]:
            image_id = self.images.ids[row]
            with suppress(LeaflightError), opened(self.images.sources[row]) as image:
                if isinstance(image, Raster):
                    yield _raster_header(image_id, image)
                elif image.mode in ("LA", "RGBA"):
                    cut_out = is_transparency(np.asarray(image), may_be_mistagged=False)
                    yield _Header(image_id, len(image.mode), is_cut_out=cut_out, has_measured_band=not cut_out)
                else:
                    has_alpha = image.has_transparency_data
                    yield _Header(image_id, 4 if has_alpha else 1 if image.mode == "L" else 3, is_cut_out=has_alpha)

    def value_range(self, bands: tuple[int, ...] | None) -> Range | None:
        least = max(SCALE_SAMPLE, 0 if self.images.targets is None else self.images.targets.shape[1])
        deep, values_read, ordinary = [], 0, 0
        for count, row in enumerate(self.rows):
            if count >= least and values_read > MOST_SCALE_VALUES:
                break
            with suppress(LeaflightError), opened(self.images.sources[row]) as image:
                if isinstance(image, Raster) and image.dtype != np.uint8:
                    shown = image.shown_bands(bands)
                    deep.append(Extremes.of(image.read()[..., shown], image.no_data))
                    values_read += math.prod(image.size) * image.band_count
                else:
                    ordinary += 1
        return set_range(deep, beside_bytes=ordinary > STRAY_SHARE * (ordinary + len(deep)))


def _raster_header(image_id: str, image: Raster) -> _Header:
    count = image.band_count
    cut_out = image.has_alpha and is_transparency(image.read(), may_be_mistagged=image.may_be_mistagged)
    is_whole = cut_out or count == image.colours
    needs_choice = count > 4 or (count == 4 and image.colours != 3)
    return _Header(image_id, count, image.dtype != np.uint8, cut_out, not is_whole and not needs_choice, needs_choice)


def _bands(headers: list[_Header], asked: tuple[int, ...] | None) -> tuple[int, ...] | None:
    if asked:
        if max(asked) > (most := max(header.band_count for header in headers)):
            raise LeaflightError(f"--data.bands asks for band {max(asked)}, but the images have {most}.")
        return asked
    undecided = [header for header in headers if header.needs_choice]
    if len(undecided) > 1 or len(undecided) == len(headers):
        raise LeaflightError(
            f"The images have {undecided[0].band_count} bands, as in {undecided[0].image_id}, and a model sees one or "
            "three. Choose them with --data.bands, counting from 1: [3,2,1] as red, green and blue, or [1] as grey."
        )
    measured = [header.band_count for header in headers if header.has_measured_band]
    # A band can saturate in some images and so look like a cut-out there, whereas a cut-out is one in all of them.
    if not measured or 2 * len(measured) < sum(header.is_cut_out for header in headers):
        return None
    return (1, 2, 2) if max(measured) == 2 else (1, 2, 3)
