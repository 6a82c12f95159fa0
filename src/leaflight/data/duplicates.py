"""Finding images that are the same picture: identical, or resized or recompressed copies.

Tiny thumbnails propose a few candidates for each image, and a closer look at each pair decides.
"""

import zlib
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from scipy import fft, sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from leaflight.data.imageset import ImageSet
from leaflight.errors import LeaflightError

BATCH_BYTES = 2**22

COARSE_SIDE = 8
CANDIDATES = 4
MOST_LAYOUT_DISTANCE = 0.15
MOST_COARSE_DIFFERENCE = 12

FINE_SIDE = 32
MOST_FINE_DIFFERENCE = 32


def duplicate_groups(*sets: ImageSet) -> np.ndarray:
    """A group number for each row of the sets, taken one after another. Copies of one picture share a number."""
    if len({images.preprocessing.size for images in sets}) > 1:
        raise LeaflightError("Sets can be searched for duplicates together only if they have one image size.")
    if not sum(map(len, sets)):
        return np.empty(0, dtype=np.intp)
    originals, original_of_row, thumbnails = _distinct_images(sets)
    pairs = _candidate_pairs(thumbnails)
    batches = zip(_batches(sets, originals[pairs[:, 0]]), _batches(sets, originals[pairs[:, 1]]), strict=True)
    pairs = pairs[np.concatenate([np.empty(0, dtype=bool), *(_are_copies(*batch) for batch in batches)])]
    links = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(originals), len(originals)))
    return connected_components(links, directed=False)[1][original_of_row]


def _batches(sets: Sequence[ImageSet], rows: np.ndarray) -> Iterator[np.ndarray]:
    """The pixels of the given rows of the concatenated sets, a few megabytes at a time."""
    size = sets[0].preprocessing.size
    starts = np.cumsum([0, *map(len, sets)])
    step = max(1, BATCH_BYTES // (size * size * 3))
    for offset in range(0, len(rows), step):
        chosen = rows[offset : offset + step]
        owners = np.searchsorted(starts, chosen, side="right") - 1
        batch = np.empty((len(chosen), size, size, 3), np.uint8)
        for owner in np.unique(owners):
            batch[owners == owner] = sets[owner].pixels(chosen[owners == owner] - starts[owner])
        yield batch


def _shrink(batch: np.ndarray, side: int) -> np.ndarray:
    """Average a batch down to at most `side`. Stacked into one tall image, it takes one call."""
    count, size = batch.shape[:2]
    side = min(side, size)
    tall = cv2.resize(batch.reshape(count * size, size, 3), (side, count * side), interpolation=cv2.INTER_AREA)
    return tall.reshape(count, side, side, 3)


def _distinct_images(sets: Sequence[ImageSet]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first row of each distinct image, each row's position among those, and their thumbnails."""
    shrunken, checksums = [], []
    for batch in _batches(sets, np.arange(sum(map(len, sets)))):
        shrunken.append(_shrink(batch, COARSE_SIDE))
        checksums += [zlib.crc32(image) for image in batch]
    thumbnails = np.concatenate(shrunken)
    # A checksum alone would collide by chance in a large set.
    keys = np.hstack([np.array(checksums, np.uint32)[:, None].view(np.uint8), thumbnails.reshape(len(thumbnails), -1)])
    _, originals, original_of_row = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), True, True)
    return originals, original_of_row, thumbnails[originals]


def _candidate_pairs(thumbnails: np.ndarray) -> np.ndarray:
    """Each image with its nearest few in the layout of light and dark, if their colours agree too."""
    grey = thumbnails.mean(axis=3, dtype=np.float32)
    layouts = fft.dctn(grey, axes=(1, 2), norm="ortho")[:, :4, :4].reshape(len(grey), -1)
    layouts[:, 0] = 1
    layouts /= np.linalg.norm(layouts, axis=1, keepdims=True)
    _, nearest = KDTree(layouts).query(layouts, CANDIDATES + 1, eps=1, distance_upper_bound=MOST_LAYOUT_DISTANCE)
    pairs = []
    for neighbours in nearest.T:
        rows = np.flatnonzero((neighbours < len(layouts)) & (neighbours != np.arange(len(layouts))))
        alike = _largest_difference(thumbnails[rows], thumbnails[neighbours[rows]]) <= MOST_COARSE_DIFFERENCE
        pairs.append(np.column_stack([rows, neighbours[rows]])[alike])
    return np.unique(np.sort(np.concatenate(pairs), axis=1), axis=0)


def _largest_difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (np.maximum(first, second) - np.minimum(first, second)).max(axis=(1, 2, 3))


def _are_copies(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return _largest_difference(_shrink(first, FINE_SIDE), _shrink(second, FINE_SIDE)) <= MOST_FINE_DIFFERENCE
