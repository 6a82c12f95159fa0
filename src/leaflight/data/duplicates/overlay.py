"""Laying one image over another, to see whether they show the same."""

from enum import IntEnum
from typing import NamedTuple

import cv2
import numpy as np

# The limits lie between what was measured on altered copies and on distinct photos of waste, leaves, pets, faces and
# solar cells. Texture is the spread of fine detail in a patch, in levels of 0 to 255.
PATCH = 8
LEAST_TEXTURE = 0.1
CLEAR_TEXTURE = 0.6
LEAST_PATCHES = 8
LEAST_PATCH_SHARE = 0.12
# Correlations that a share of the patches must reach. Wafers from one ingot, for one, pass only as a scene.
SCENE = {0.75: 0.6}
COPY = {0.9: 0.45, 0.5: 0.85}
OUTLINE = {0.85: 0.3, 0.75: 0.7, 0.5: 0.85}
# Where the shapes and colours are known to agree.
ALIGNED_COPY = {0.75: 0.5}
# A camera that takes a second picture moves by less than this, as a turn in radians or as a zoom.
LEAST_EDIT = 0.04
GRID = 6
WORKING_SIDE = 96
# Smaller images have too few landmarks, and too little detail to tell a copy from a lookalike.
LEAST_SIDE = 48
# Takes the mean out of a patch's row, several times faster than `mean` does for so few numbers.
_CENTRING = np.eye(PATCH, dtype=np.float32) - 1 / PATCH
_GRID_POINTS = np.mgrid[:GRID, :GRID].reshape(2, -1).T.astype(np.float32) + 1


class Likeness(IntEnum):
    """What two images are to each other."""

    NONE = 0
    OUTLINE = 1  # Alike but for fine detail: noisy frames of one scene, or two parts of one make.
    SCENE = 2
    COPY = 3


class Overlay(NamedTuple):
    """A grey square, with what every comparison needs of it."""

    grey: np.ndarray
    flattened: np.ndarray
    picture: np.ndarray

    @classmethod
    def of(cls, grey: np.ndarray) -> "Overlay":
        return cls(grey, _flattened(grey), _picture(grey))


def likeness(first: Overlay, second: Overlay, guess: np.ndarray) -> Likeness:
    """Compare two grey squares where they overlap. `guess` takes the first's pixels roughly to the second's."""
    if (matrix := _refined(first.flattened, second.flattened, guess)) is None:
        return Likeness.NONE
    correlations = _correlations(first.grey, second.grey, matrix, (first.picture, second.picture))
    if correlations is None or not _reach(correlations, SCENE):
        coarse = _coarse_correlations(first.grey, second.grey, matrix)
        return Likeness.OUTLINE if coarse is not None and _reach(coarse, OUTLINE) else Likeness.NONE
    return Likeness.COPY if _is_edit(matrix) and _reach(correlations, COPY) else Likeness.SCENE


def aligned_likeness(first: np.ndarray, second: np.ndarray) -> Likeness:
    """Compare two grey squares that look alike as they lie. Two parts of one make have other faint marks."""
    correlations = _correlations(first, second, np.eye(2, 3))
    return Likeness.COPY if correlations is None or _reach(correlations, ALIGNED_COPY) else Likeness.OUTLINE


def _coarse_correlations(first: np.ndarray, second: np.ndarray, matrix: np.ndarray) -> np.ndarray | None:
    """Noise can drown the fine detail of a smooth scene, but averages out at half the size."""
    first, second = (cv2.resize(each, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for each in (first, second))
    halved = np.column_stack([matrix[:, :2], (matrix @ (0.5, 0.5, 1) - 0.5) / 2])
    return _correlations(first, second, halved)


def _correlations(
    first: np.ndarray, second: np.ndarray, matrix: np.ndarray, pictures: tuple[np.ndarray, np.ndarray] | None = None
) -> np.ndarray | None:
    """Those of the textured patches that both images show, in rising order. None if there are too few."""
    pictures = pictures or (_picture(first), _picture(second))
    shown = _warped(pictures[1], matrix, cv2.BORDER_CONSTANT) & pictures[0]
    whole = (_patches(shown) == 255).all(axis=1)
    details = np.stack([_detail(first.astype(np.float32)), _detail(_warped(second.astype(np.float32), matrix))])
    details = details[:, whole]
    spreads = details.std(axis=2)
    # Faint texture in one image alone is only noise or blur, but clear texture is something that the other lacks.
    textured = (spreads.min(axis=0) >= LEAST_TEXTURE) | (spreads.max(axis=0) >= CLEAR_TEXTURE)
    if textured.sum() < max(LEAST_PATCHES, LEAST_PATCH_SHARE * len(whole)):
        return None
    return np.sort((details.prod(axis=0).mean(axis=1) / (spreads.prod(axis=0) + 1e-6))[textured])


def _reach(correlations: np.ndarray, limits: dict[float, float]) -> bool:
    return all(correlations[int(len(correlations) * (1 - share))] >= least for share, least in limits.items())


def _is_edit(matrix: np.ndarray) -> bool:
    """Whether the change is a mirror, a turn or a zoom along both axes, rather than the next frame or exposure."""
    (across, shear), (turn, down) = matrix[:, :2]
    is_turned = min(abs(turn), abs(shear)) > LEAST_EDIT
    return bool(across * down < 0 or is_turned or min(abs(across - 1), abs(down - 1)) > LEAST_EDIT)


def _refined(first: np.ndarray, second: np.ndarray, matrix: np.ndarray) -> np.ndarray | None:
    """Follow a grid of points from one image to the other, and fit the change to those that agree."""
    side = len(first)
    grid = _GRID_POINTS * side / (GRID + 1)
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.05)
    for levels in (2, 0):
        points = grid[(np.abs(grid @ matrix[:, :2].T + matrix[:, 2] - side / 2) < side / 2 - 3).all(axis=1)]
        if len(points) < 8:
            return None
        moved, found, _ = cv2.calcOpticalFlowPyrLK(
            first, _warped(second, matrix), points, points.copy(), winSize=(15, 15), maxLevel=levels, criteria=stop
        )
        if (followed := found.ravel() > 0).sum() < 6:
            return None
        correction, agreeing = cv2.estimateAffine2D(
            points[followed], moved[followed], ransacReprojThreshold=1, maxIters=40, refineIters=2
        )
        if correction is None or agreeing.sum() < max(5, 0.3 * followed.sum()):
            return None
        matrix = matrix @ np.vstack([correction, (0, 0, 1)])
    return matrix


def _warped(image: np.ndarray, matrix: np.ndarray, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
    return cv2.warpAffine(image, matrix, image.shape, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=border)


def _flattened(grey: np.ndarray) -> np.ndarray:
    """The image with the same brightness and contrast everywhere, as optical flow assumes."""
    detail = grey - cv2.blur(grey.astype(np.float32), (11, 11))
    return np.clip(detail / (cv2.blur(np.abs(detail), (11, 11)) + 1) * 32 + 128, 0, 255).astype(np.uint8)


def _picture(grey: np.ndarray) -> np.ndarray:
    """255, except on any plain colour that reaches a corner, as that does which turning and padding add."""
    last = len(grey) - 1
    filled = np.zeros((last + 3, last + 3), np.uint8)
    for corner in ((0, 0), (0, last), (last, 0), (last, last)):
        cv2.floodFill(grey, filled, corner, (0,), (2,), (2,), cv2.FLOODFILL_MASK_ONLY | cv2.FLOODFILL_FIXED_RANGE | 4)
    return np.where(cv2.dilate(filled[1:-1, 1:-1], np.ones((5, 5), np.uint8)), np.uint8(0), np.uint8(255))


def _detail(values: np.ndarray) -> np.ndarray:
    """Each patch's fine detail, less its straight lines, which all parts from one factory have in common."""
    fine = cv2.GaussianBlur(values, (0, 0), 0.8) - cv2.GaussianBlur(values, (0, 0), 1.6)
    patches = _patches(fine)
    for _ in ("rows", "columns"):
        patches = (patches.reshape(-1, PATCH) @ _CENTRING).reshape(-1, PATCH, PATCH).swapaxes(1, 2)
    return patches.reshape(-1, PATCH**2)


def _patches(image: np.ndarray) -> np.ndarray:
    count = len(image) // PATCH
    squares = image[: count * PATCH, : count * PATCH].reshape(count, PATCH, count, PATCH)
    return squares.swapaxes(1, 2).reshape(count**2, -1)
