"""The one way from an image to the square of pixels that a model sees, in training and in prediction alike."""

import statistics
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import numpy as np
from joblib import cpu_count
from PIL import Image, ImageColor
from tqdm.auto import tqdm

from leaflight.data.decode import Box, decode_file, flatten, from_array, open_image, reduce_scale, short_reasons
from leaflight.data.isolation import METHODS, WORKING_SIDE, isolate_subject
from leaflight.data.manifest import Manifest
from leaflight.errors import LeaflightError, some

Resize = Literal["stretch", "pad", "crop"]
Sources = Sequence[Path] | np.ndarray

MAX_SIZE = 4096
SIZE_SAMPLE = 64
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
    """

    size: int = 224
    resize: Resize = "stretch"
    background: str = "white"
    isolate: str | None = None

    def __post_init__(self) -> None:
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

    def __call__(self, source: Path | bytes | Image.Image | np.ndarray) -> np.ndarray:
        """The pixels of one image.

        Raises:
            LeaflightError: With a short reason, if the image is missing, empty, truncated, unsupported or too large.
        """
        if isinstance(source, np.ndarray):
            source = from_array(source)
        if isinstance(source, Image.Image):
            with short_reasons():
                return self._to_square(flatten(source, self.background))
        file = bytes(source) if isinstance(source, bytes | bytearray | memoryview) else Path(source)
        with open_image(file) as image:
            # The margin leaves the last step to the antialiasing filter, as for other formats.
            least_side = self.size * 5 // 4
            if self.isolate:
                least_side = max(least_side, self._isolation_side * min(image.size) // max(image.size))
            box = reduce_scale(image, least_side)
            with _huge_image_turn if image.width * image.height > HUGE_PIXELS else nullcontext():
                return self._to_square(decode_file(image, file, self.background), box)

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


def native_size(manifest: Manifest) -> int:
    """The median longer side of up to 64 readable images, spread evenly over the set. Only headers are read."""
    if isinstance(manifest.sources, np.ndarray):
        return int(max(manifest.sources.shape[1:3]))
    stride = max(1, len(manifest) // SIZE_SAMPLE)
    sides, failures = [], []
    for row in sorted(range(len(manifest)), key=lambda row: row % stride):
        try:
            with open_image(Path(manifest.sources[row])) as image:
                sides.append(max(image.size))
        except LeaflightError as error:
            failures.append(f"{manifest.ids[row]} ({error})")
        if len(sides) == SIZE_SAMPLE:
            break
    if not sides:
        raise LeaflightError(f"No image can be read: {some(failures) or 'there are none'}.")
    return statistics.median_high(sides)
