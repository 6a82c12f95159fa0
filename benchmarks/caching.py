"""Time the way from files to a split: caching camera-size JPEGs, and how the cost grows with the number of images.

    python benchmarks/caching.py [--photos FOLDER] [--photo_count 120] [--counts "[20000, 200000]"]

Every file is written to a temporary folder, the cache included. Needs Linux or macOS, for the memory figures.
"""

import itertools
import multiprocessing
import os
import resource
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
from joblib import cpu_count
from jsonargparse import auto_cli

from leaflight.data.cache import cache_usage, clear_cache
from leaflight.data.duplicates import duplicate_groups
from leaflight.data.imageset import ImageSet
from leaflight.data.manifest import Manifest
from leaflight.data.preprocessing import Preprocessing
from leaflight.data.split import assign_parts

CAMERA_SIZE = (4000, 2672)
SMALL_SIDE = 32
CLASS_COUNT = 10
Result = TypeVar("Result")


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def load(paths: list[Path], size: int) -> ImageSet:
    images = ImageSet.load(Manifest([path.name for path in paths], paths), Preprocessing(size), progress=False)
    if images.failures:
        sys.exit(f"Cannot time unreadable images: {images.failures[:3]}")
    return images


def write_scene(path: Path, size: tuple[int, int], random: np.random.Generator) -> Path:
    """Smooth shapes under sensor noise, which at camera size takes about a megabyte, as real photos do."""
    shapes = cv2.resize(random.integers(0, 240, (8, 8, 3), dtype=np.uint8), size, interpolation=cv2.INTER_CUBIC)
    noise = random.integers(0, 16, (size[1], size[0], 3), dtype=np.uint8)
    cv2.imwrite(str(path), cv2.add(shapes, noise), [cv2.IMWRITE_JPEG_QUALITY, 80])
    return path


def compare_with_plain_loop(folder: Path, photos: Path | None, count: int, repeats: int) -> tuple[float, float]:
    """The images a second of a plain loop, and of a cold cache."""
    os.environ["LEAFLIGHT_CACHE"] = str(folder / "cache")
    if photos:
        originals = sorted(path for path in photos.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    else:
        originals = [write_scene(folder / "original.jpg", CAMERA_SIZE, np.random.default_rng(0))]
    paths = [folder / f"photo{number}.jpg" for number in range(count)]
    for original, path in zip(itertools.cycle(originals), paths):
        shutil.copyfile(original, path)

    def plain_loop() -> None:
        for path in paths:
            cv2.resize(np.asarray(cv2.imread(str(path))), (224, 224))

    plain_rates, cached_rates = [], []
    for _ in range(repeats):
        clear_cache()
        plain_rates.append(count / timed(plain_loop)[1])
        cached_rates.append(count / timed(lambda: load(paths, 224))[1])
    return statistics.median(plain_rates), statistics.median(cached_rates)


def measure_scaling(paths: list[Path]) -> str:
    cold = timed(lambda: load(paths, SMALL_SIDE))[1]
    images, warm = timed(lambda: load(paths, SMALL_SIDE))
    groups, duplicates = timed(lambda: duplicate_groups(images))
    targets = np.eye(CLASS_COUNT, dtype=bool)[np.arange(len(paths)) % CLASS_COUNT]
    split = timed(lambda: assign_parts(targets, (0.8, 0.2), groups=[groups], seed=0))[1]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    mapped = sum(entry.bytes for entry in cache_usage())
    seconds = "".join(f"{figure:10.2f} s" for figure in (cold, warm, duplicates, split))
    return f"{len(paths):12,}{seconds}{peak / 1e6:9,.0f} MB{mapped / 1e6:9,.0f} MB"


def main(
    photos: Path | None = None, photo_count: int = 120, repeats: int = 3, counts: tuple[int, ...] = (20_000, 200_000)
) -> None:
    """Print caching speed beside a plain loop, then time and memory for each number of small images.

    Args:
        photos: A folder of camera-size JPEGs, in place of a generated one.
        photo_count: How many photos to cache. Too few are made up by copies.
        repeats: How often to time the photos.
        counts: The numbers of small images.
    """
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        plain, cached = compare_with_plain_loop(folder, photos, photo_count, repeats)
        print(f"{photo_count} camera-size JPEGs to 224 px, {cpu_count()} cores, median of {repeats}")
        print(f"  cv2.imread and resize {plain:7.1f} images/s")
        print(f"  leaflight, cold cache {cached:7.1f} images/s: {cached / plain:.1f}x (target 4x)")

        random = np.random.default_rng(0)
        paths = [write_scene(folder / f"{number}.jpg", (SMALL_SIDE,) * 2, random) for number in range(max(counts))]
        print(f"\nJPEGs of {SMALL_SIDE} px. Peak memory includes the mapped cache, which the system can drop.")
        headings = ("images", "cold load", "warm load", "duplicates", "split", "peak memory", "cache")
        print("".join(f"{heading:>12}" for heading in headings))
        for count in counts:
            clear_cache()
            # A process for each count, and not a child of this one, whose peak memory it would inherit.
            with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
                print(process.submit(measure_scaling, paths[:count]).result())


if __name__ == "__main__":
    auto_cli(main)
