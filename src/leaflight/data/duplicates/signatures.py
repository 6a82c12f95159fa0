"""A few bytes for each image, by which it is known again after being resized, recompressed, mirrored or turned."""

import numpy as np
from scipy import fft
from scipy.spatial import KDTree

from leaflight.data.duplicates.stack import Stack, brightness, shrink
from leaflight.data.imageset import ImageSet
from leaflight.sizes import TINY_SIDE

SIDE = 8
LENGTH = SIDE**2 + 2
THUMBNAIL_SIDE = 32
CANDIDATES = 8
SEARCHED_SIDE = 4
# Between unit vectors. Saving a photo again moves it by under 0.04, and a tiny image at half its size by about 0.1.
MOST_DISTANCE, MOST_PHOTO_DISTANCE = 0.1, 0.045
# A copy is far nearer to its original than to any other image. A mere lookalike is about as near to several.
MOST_RATIO = 0.4
# Mean colours may differ by a few levels for nothing, and each further level adds to the distance.
MOST_COLOUR_DIFFERENCE, DISTANCE_OF_A_LEVEL = 3, 0.01


def signatures(images: ImageSet) -> np.ndarray:
    """An int8 row for each image: its lowest frequencies, scaled to fill the range, and then its mean colour."""
    rows = [np.empty((0, LENGTH), np.int8)]
    for batch in Stack.of([images]).batches():
        small = shrink(batch, THUMBNAIL_SIDE)
        frequencies = np.zeros((len(batch), SIDE, SIDE), np.float32)
        lowest = fft.dctn(brightness(small).astype(np.float32), axes=(1, 2), norm="ortho")[:, :SIDE, :SIDE]
        frequencies[:, : lowest.shape[1], : lowest.shape[2]] = lowest
        layout = frequencies.reshape(len(batch), -1)[:, 1:]
        layout *= 127 / np.maximum(np.abs(layout).max(axis=1, keepdims=True), 1)
        # One axis at a time is several times faster than both at once.
        colours = small.sum(axis=1, dtype=np.uint16).swapaxes(1, 2).sum(axis=2) / small.shape[1] ** 2
        rows.append(np.rint(np.hstack([layout, colours - 128])).astype(np.int8))
    return np.concatenate(rows)


def originals(asked: np.ndarray, first: np.ndarray, second: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Which images, stored at about this size, have the signature of one of the `first`, and of the `second`."""
    most = MOST_DISTANCE if size <= TINY_SIDE else MOST_PHOTO_DISTANCE
    to_first, to_second = _distances(asked, first), _distances(asked, second)
    return to_first < np.minimum(most, MOST_RATIO * to_second), to_second < np.minimum(most, MOST_RATIO * to_first)


def _distances(asked: np.ndarray, known: np.ndarray) -> np.ndarray:
    """How far each image, in any of its eight views, is from the nearest known one. Infinite if none is near."""
    known = known[known[:, :-3].any(axis=1)]  # Blank images have nothing to be known by.
    tree, nearest, layouts = KDTree(_searched(_layouts(known))), np.full(len(asked), np.inf), _layouts(asked)
    signs = (-1) ** np.arange(SIDE)
    for view in range(8 if len(known) and len(asked) else 0):
        seen = layouts * (signs[:, None] if view & 1 else 1) * (signs if view & 2 else 1)
        seen = seen.swapaxes(1, 2) if view & 4 else seen
        found = tree.query(_searched(seen), CANDIDATES, eps=1, distance_upper_bound=MOST_DISTANCE / MOST_RATIO)[1]
        for column in found.T:
            rows = np.flatnonzero(column < len(known))
            near = known[column[rows]]
            apart = np.sqrt(np.square(seen[rows] - _layouts(near)).sum(axis=(1, 2)))
            tints = np.abs(near[:, -3:].astype(int) - asked[rows, -3:]).max(axis=1) - MOST_COLOUR_DIFFERENCE
            nearest[rows] = np.minimum(nearest[rows], apart + DISTANCE_OF_A_LEVEL * tints.clip(min=0))
    return nearest


def _layouts(rows: np.ndarray) -> np.ndarray:
    layouts = np.pad(rows[:, :-3].astype(np.float32), ((0, 0), (1, 0)))
    return (layouts / np.maximum(np.linalg.norm(layouts, axis=1, keepdims=True), 1)).reshape(-1, SIDE, SIDE)


def _searched(layouts: np.ndarray) -> np.ndarray:
    return layouts[:, :SEARCHED_SIDE, :SEARCHED_SIDE].reshape(-1, SEARCHED_SIDE**2)
