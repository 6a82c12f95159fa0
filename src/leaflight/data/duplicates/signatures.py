"""A few bytes for each image, by which it is known again after being resized, recompressed, mirrored or turned."""

import numpy as np
from scipy import fft
from scipy.spatial import KDTree

from leaflight.data.duplicates.stack import Stack, brightness, shrink
from leaflight.data.imageset import ImageSet

SIDE = 8
LENGTH = SIDE**2 + 2
THUMBNAIL_SIDE = 32
CANDIDATES = 8
SEARCHED_SIDE = 4
# Between unit vectors. Saving a photo again moves it by under 0.04, and a tiny image at half its size by about 0.1.
USUAL_DISTANCE = 0.03
MOST_DISTANCE = 0.1
MOST_COLOUR_DIFFERENCE = 6
LOOKALIKE_SAMPLE = 500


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
        rows.append(np.rint(np.hstack([layout, small.mean(axis=(1, 2)) - 128])).astype(np.int8))
    return np.concatenate(rows)


class Lookup:
    """Finds images among the known ones, by their signatures."""

    def __init__(self, known: np.ndarray) -> None:
        self.known = known[known[:, :-3].any(axis=1)]  # Blank images have nothing to be known by.
        self.tree = KDTree(_searched(_layouts(self.known)))

    def holds(self, asked: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Which images are known ones. `others` are not, and show how near distinct images of this kind can come."""
        radius = USUAL_DISTANCE
        if len(others):
            sample = self.distances(others[:: len(others) // LOOKALIKE_SAMPLE + 1]).clip(max=1)
            closest, usual = np.quantile(sample, [0.02, 0.5])
            radius = np.clip(0.6 * closest, min(USUAL_DISTANCE, usual / 2), MOST_DISTANCE)
        return self.distances(asked) < radius

    def distances(self, asked: np.ndarray) -> np.ndarray:
        """How far each image, in any of its eight views, is from the nearest known one. Infinite if none is near."""
        nearest, layouts = np.full(len(asked), np.inf), _layouts(asked)
        signs = (-1) ** np.arange(SIDE)
        for view in range(8 if len(self.known) else 0):
            seen = layouts * (signs[:, None] if view & 1 else 1) * (signs if view & 2 else 1)
            seen = seen.swapaxes(1, 2) if view & 4 else seen
            found = self.tree.query(_searched(seen), CANDIDATES, eps=1, distance_upper_bound=2 * MOST_DISTANCE)[1]
            for column in found.T:
                rows = np.flatnonzero(column < len(self.known))
                known = self.known[column[rows]]
                rows_apart = np.sqrt(np.square(seen[rows] - _layouts(known)).sum(axis=(1, 2)))
                alike = np.abs(known[:, -3:].astype(int) - asked[rows, -3:]).max(axis=1) <= MOST_COLOUR_DIFFERENCE
                nearest[rows] = np.minimum(nearest[rows], np.where(alike, rows_apart, np.inf))
        return nearest


def _layouts(rows: np.ndarray) -> np.ndarray:
    layouts = np.pad(rows[:, :-3].astype(np.float32), ((0, 0), (1, 0)))
    return (layouts / np.maximum(np.linalg.norm(layouts, axis=1, keepdims=True), 1)).reshape(-1, SIDE, SIDE)


def _searched(layouts: np.ndarray) -> np.ndarray:
    return layouts[:, :SEARCHED_SIDE, :SEARCHED_SIDE].reshape(-1, SEARCHED_SIDE**2)
