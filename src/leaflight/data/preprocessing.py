"""The one way from an image to the square of pixels that a model sees, in training and in prediction alike."""

import math
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from joblib import cpu_count
from PIL import Image, ImageColor
from tqdm.auto import tqdm

from leaflight.data.decode import Box, flatten, load, orientation_of, reduce_scale
from leaflight.data.isolation import METHODS, WORKING_SIDE, isolate_subject
from leaflight.data.opening import Source, opened
from leaflight.data.rasters import Raster, band_positions
from leaflight.data.scale import Range, byte_range, guessed_range
from leaflight.errors import LeaflightError, some

Resize = Literal["stretch", "pad", "crop"]
Sources = Sequence[Path] | np.ndarray

MAX_SIZE = 4096
# Images of more pixels than this take turns, or each thread could hold a gigabyte.
HUGE_PIXELS = 50_000_000
_huge_image_turn = threading.Lock()


@dataclass(frozen=True)
class Preprocessing:
    """How an image becomes `size` x `size` x 3 uint8 RGB pixels. It is stored in checkpoints and keys the cache.

    Attributes:
        size: The side of the square.
        resize: `"stretch"` fills the square with the whole image, `"pad"` keeps the whole image and its shape, and
            `"crop"` keeps the shape and the central square.
        background: The colour under transparency, of padding and around an isolated subject: any Pillow colour
            name, or `#rrggbb`.
        isolate: `"grabcut"` (recommended) and `"edges"` remove the background, and `"rectangle"` crops it away.
        value_range: The values that become black and white in an image of more than 8 bits.
        bands: The one or three bands to show, numbered from 1. None of an image's bands is then transparency.
        guess_range: Without a `value_range`, whether each image's own values decide it, or else their type. It is
            left out of comparisons, as it changes nothing in the 8-bit sets for which no range is measured.
        as_format_1: Whether files are read as the models in checkpoints of format 1 learned them: deep WhiteIsZero
            TIFFs as negatives, and the colour of PPM and JPEG 2000 at 8 bits.
    """

    size: int = 224
    resize: Resize = "stretch"
    background: str = "white"
    isolate: str | None = None
    value_range: Range | None = None
    bands: tuple[int, ...] | None = None
    guess_range: bool = field(default=True, compare=False)
    as_format_1: bool = field(default=False, compare=False)

    @classmethod
    def from_plain(cls, settings: Mapping[str, Any]) -> "Preprocessing":
        """The preprocessing that a checkpoint stores. Only those of format 1 say nothing of a range."""
        return cls(**{"as_format_1": "value_range" not in settings, **settings})

    def __post_init__(self) -> None:
        # Lists and NumPy's numbers would make equal settings differ, and a checkpoint unloadable.
        if self.value_range is not None:
            object.__setattr__(self, "value_range", _checked_range(self.value_range))
        if self.bands is not None:
            object.__setattr__(self, "bands", _checked_bands(self.bands))
        if not 1 <= self.size <= MAX_SIZE:
            raise LeaflightError(f"The image size must be from 1 to {MAX_SIZE:,}, not {self.size}.")
        if self.resize not in get_args(Resize):
            raise LeaflightError(f"resize must be one of {some(get_args(Resize))}, not {self.resize!r}.")
        if self.isolate is not None and self.isolate not in METHODS:
            raise LeaflightError(f"isolate must be one of {some(METHODS)}, not {self.isolate!r}.")
        try:
            ImageColor.getrgb(self.background)
        except ValueError as error:
            raise LeaflightError(
                f"The background must be a colour such as white, black or #808080, not {self.background!r}."
            ) from error

    def __call__(self, source: Source) -> np.ndarray:
        """The pixels of one image.

        Raises:
            LeaflightError: With a short reason, if the image is missing, empty, truncated, unsupported or too large.
        """
        is_file = not isinstance(source, np.ndarray | Image.Image)
        if not isinstance(source, np.ndarray | Image.Image):
            source = bytes(source) if isinstance(source, bytes | bytearray | memoryview) else Path(source)
        with opened(source, as_format_1=self.as_format_1) as image:
            box = None
            if is_file and not isinstance(image, Raster):
                # The margin leaves the last step to the antialiasing filter, as for other formats.
                least_side = self.size * 5 // 4
                if self.isolate:
                    least_side = max(least_side, self._isolation_side * min(image.size) // max(image.size))
                box = reduce_scale(image, least_side)
            with _huge_image_turn if math.prod(image.size) > HUGE_PIXELS else nullcontext():
                return self._to_square(self._picture(image), box)

    def range_of(self, values: np.ndarray) -> Range:
        """The values that become black and white, in values of more than 8 bits."""
        if self.value_range:
            return self.value_range
        if self.guess_range:
            return guessed_range(values)
        if values.dtype.kind in "iu" and values.itemsize == 2:
            return 0, np.iinfo(values.dtype).max
        if found := byte_range(np.nan_to_num(values, posinf=0, neginf=0)):
            return found
        raise LeaflightError(
            f"no scale for {values.dtype} values from {np.nanmin(values):g} to {np.nanmax(values):g}, "
            "as training had no --data.value_range"
        )

    def _picture(self, image: Image.Image | Raster) -> Image.Image:
        if isinstance(image, Raster):
            return flatten(image.picture(self.bands, self.range_of), self.background, image.orientation())
        load(image)
        picture = image
        if self.bands:
            is_two_bands = image.mode == "LA" and max(self.bands) <= 2
            layers = image.convert("LA" if is_two_bands else "RGBA" if image.has_transparency_data else "RGB").split()
            shown = [layers[position] for position in band_positions(self.bands, len(layers))]
            picture = Image.merge("RGB" if len(shown) == 3 else "L", shown)
        return flatten(picture, self.background, orientation_of(image))

    @property
    def _isolation_side(self) -> int:
        """The longer side at which a subject is isolated: with pixels to spare, as a crop keeps only a part."""
        return max(WORKING_SIDE, 2 * self.size)

    def _to_square(self, picture: Image.Image, box: Box | None = None) -> np.ndarray:
        if self.isolate:
            picture, box = picture.convert("RGB"), None
            picture.thumbnail((self._isolation_side,) * 2)
            colour = ImageColor.getrgb(self.background)[:3]
            picture = Image.fromarray(isolate_subject(np.asarray(picture), self.isolate, colour))
        left, top, right, bottom = box = box or (0, 0, *picture.size)
        width, height = right - left, bottom - top
        shape = (self.size, self.size)
        if self.resize == "crop":
            across, down = max(0, width - height) / 2, max(0, height - width) / 2
            box = (left + across, top + down, right - across, bottom - down)
        elif self.resize == "pad":
            scale = self.size / max(width, height)
            shape = (max(1, round(width * scale)), max(1, round(height * scale)))
        resized = picture.resize(shape, Image.Resampling.BICUBIC, box, reducing_gap=3)
        square = Image.new("RGB", (self.size, self.size), self.background)
        square.paste(resized, ((self.size - resized.width) // 2, (self.size - resized.height) // 2))
        return np.array(square)


def _checked_range(ends: Sequence[float]) -> Range:
    numbers = [float(end) for end in np.ravel(ends).tolist() if isinstance(end, Real) and math.isfinite(end)]
    if len(numbers) != 2 or np.size(ends) != 2 or numbers[0] >= numbers[1]:
        raise LeaflightError(f"--data.value_range must be a lower and a higher number, such as [0,4095], not {ends}.")
    return numbers[0], numbers[1]


def _checked_bands(bands: Sequence[int] | int) -> tuple[int, ...]:
    numbers = np.ravel(bands).tolist()
    if len(numbers) not in (1, 3) or not all(isinstance(band, Integral) and int(band) > 0 for band in numbers):
        raise LeaflightError(f"--data.bands must be one or three bands, counted from 1, such as [4,3,2], not {bands}.")
    return tuple(numbers)


def preprocess_all(sources: Sources, preprocessing: Preprocessing, *, progress: bool) -> Iterator[np.ndarray | str]:
    """Yield, in order, each image's pixels or the reason that it has none. Threads work a bounded way ahead."""

    def attempt(source: Path | np.ndarray) -> np.ndarray | str:
        try:
            return preprocessing(source)
        except LeaflightError as error:
            return str(error)

    def attempt_each(start: int) -> list[np.ndarray | str]:
        return [attempt(source) for source in sources[start : start + step]]

    threads = cpu_count()
    # Several images a task spare small ones the cost of a future each.
    step = max(1, min(len(sources) // (4 * threads), 2**20 // preprocessing.size**2, 32))
    starts = deque(range(0, len(sources), step))
    running: deque[Future[list[np.ndarray | str]]] = deque()
    with (
        ThreadPoolExecutor(threads) as pool,
        tqdm(
            total=len(sources), desc="Decoding", unit=" images", leave=False, disable=None if progress else True
        ) as bar,
    ):
        while starts or running:
            while starts and len(running) < 2 * threads:
                running.append(pool.submit(attempt_each, starts.popleft()))
            results = running.popleft().result()
            bar.update(len(results))
            yield from results
