"""Pairs of images that may show one scene, going by SIFT landmarks, which survive cropping, turning and mirroring."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from leaflight.data.duplicates.neighbours import near_pairs

LANDMARKS = 32
DIMENSIONS = 32
NEIGHBOURS = 4
TREES = 3
# How far two landmarks' accounts of one change may differ: in turn and zoom together, and in image sides.
MOST_TURN_DIFFERENCE = 0.3
MOST_SHIFT_DIFFERENCE = 0.08
MOST_ZOOM = 2.2
WINDOW = 6
LEAST_SUPPORT = 2
CANDIDATES = 6
# In a mirror, a descriptor's rows of cells and its directions both run backwards.
_MIRRORED = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()


@dataclass(frozen=True, eq=False)
class Proposals:
    """Pairs of rows, the likeliest first, with 2 x 3 matrices from the first image's pixels to the second's."""

    pairs: np.ndarray
    matrices: np.ndarray


def landmarks(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each landmark's place from the centre and its size with its direction, as two complex numbers; and its look."""
    # The contrast is far below the usual, since pale objects on white paper must have landmarks too.
    sift = cv2.SIFT.create(LANDMARKS, 3, 0.004, 10, 1.6, True)
    points, looks = sift.detectAndCompute(grey, None)
    if not points:
        return np.empty((0, 2), np.complex64), np.empty((0, 128), np.float32)
    x, y, size, angle = np.array([(*point.pt, point.size, point.angle) for point in points]).T
    places = (x + 1j * y - (1 + 1j) * (len(grey) - 1) / 2) / len(grey)
    frames = np.column_stack([places, size * np.exp(1j * np.radians(angle))]).astype(np.complex64)
    return frames, np.sqrt(looks / np.maximum(looks.sum(axis=1, keepdims=True), 1))


class Projection:
    """Shortens descriptors to their principal components, each of which a mirror either keeps or negates."""

    def __init__(self, sample: np.ndarray) -> None:
        sample = sample.astype(np.float64)  # So that the number of threads cannot change a split.
        even, odd = (sample + sample[:, _MIRRORED]) / 2, (sample - sample[:, _MIRRORED]) / 2
        self.mean = even.sum(axis=0) / max(len(even), 1)
        axes = [np.linalg.eigh(half.T @ half)[1][:, ::-1][:, : DIMENSIONS // 2] for half in (odd, even - self.mean)]
        self.axes = np.hstack(axes)

    def __call__(self, looks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Short descriptors that are alike for a landmark and its mirror image, and which ones that took a mirror."""
        short = (looks - self.mean) @ self.axes
        mirrored = short[:, 0] < 0
        short[mirrored, : DIMENSIONS // 2] *= -1
        return np.rint(short * 160).clip(-127, 127).astype(np.int8), mirrored


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Those of many images, with the image that owns each."""

    owners: np.ndarray
    frames: np.ndarray
    looks: np.ndarray
    mirrored: np.ndarray

    @classmethod
    def gather(cls, described: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> "Landmarks":
        """From each image's frames, short descriptors and mirror flags in turn."""
        columns = list(zip(*described, strict=True))
        return cls(np.repeat(np.arange(len(columns[0])), list(map(len, columns[0]))), *map(np.concatenate, columns))


def propose(found: Landmarks, groups: np.ndarray, side: int) -> Proposals:
    """Pairs of images from different groups, in which several matching landmarks tell of the same change."""
    owners, frames, mirrored = found.owners, found.frames, found.mirrored
    matches = near_pairs(found.looks, groups[owners], NEIGHBOURS, TREES)
    flips = mirrored[matches[:, 0]] != mirrored[matches[:, 1]]
    keys = (owners[matches[:, 0]] * len(groups) + owners[matches[:, 1]]) * 2 + flips
    order = np.argsort(keys, kind="stable")
    repeated = np.diff(keys[order]) == 0
    order = order[np.append(repeated, False)[: len(order)] | np.append(False, repeated)[: len(order)]]
    matches, flips, keys = matches[order], flips[order], keys[order]

    # As complex numbers, the change is: second = turn * first + shift.
    first, second = frames[matches[:, 0]], frames[matches[:, 1]]
    first = np.where(flips[:, None], -first.conj(), first)
    turns = second[:, 1] / first[:, 1]
    support, turns, centres = _agreement(keys, first[:, 0], second[:, 0], turns)
    shifts = centres[1] - turns * centres[0]
    rows = np.flatnonzero((support >= LEAST_SUPPORT) & (np.abs(np.log(np.abs(turns))) < np.log(MOST_ZOOM)))
    rows = rows[np.argsort(-support[rows], kind="stable")]
    rows = rows[np.sort(np.unique(keys[rows] // 2, return_index=True)[1])]
    pairs = owners[matches[rows]]
    rows = rows[_among_the_best(pairs)]
    return Proposals(owners[matches[rows]], _matrices(turns[rows], shifts[rows], flips[rows], side))


def _agreement(
    keys: np.ndarray, first: np.ndarray, second: np.ndarray, turns: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How many nearby matches of its pair agree with each match, their mean turn, and their mean places."""
    support, sums = np.zeros(len(keys), np.int8), np.stack([turns, first, second])
    own = sums.copy()
    for step in range(1, WINDOW + 1):
        rows = np.flatnonzero(keys[step:] == keys[: max(len(keys) - step, 0)])
        others = rows + step
        apart = first[others] - first[rows]
        error = second[others] - second[rows] - apart * (turns[rows] + turns[others]) / 2
        agree = np.abs(turns[others] / turns[rows] - 1) < MOST_TURN_DIFFERENCE
        # SIFT describes some places twice, which is no second witness.
        agree &= (np.abs(error) < MOST_SHIFT_DIFFERENCE) & (np.abs(apart) > 0.02)
        for one, other in ((rows[agree], others[agree]), (others[agree], rows[agree])):
            support[one] += 1
            sums[:, one] += own[:, other]
    means = sums / (support + 1)
    return support, means[0], means[1:]


def _among_the_best(pairs: np.ndarray) -> np.ndarray:
    """Which of these ranked pairs are among the first few of either image."""
    images = pairs.ravel()
    order = np.argsort(images, kind="stable")
    ranks = np.empty(len(images), dtype=np.intp)
    ranks[order] = np.arange(len(images)) - np.searchsorted(images[order], images[order])
    return ranks.reshape(-1, 2).min(axis=1) < CANDIDATES


def _matrices(turns: np.ndarray, shifts: np.ndarray, flips: np.ndarray, side: int) -> np.ndarray:
    centre = (1 + 1j) * (side - 1) / 2
    across, down = np.where(flips, -turns, turns), 1j * turns
    columns = np.column_stack([across, down, centre + shifts * side - (across + down) * centre.real])
    return np.stack([columns.real, columns.imag], axis=1)
