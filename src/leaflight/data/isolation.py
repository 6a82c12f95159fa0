"""Separating a photo's subject from its background. No method needs weights, so a checkpoint predicts offline."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

Colour = tuple[int, ...]

# Subjects are sought at this longer side at most, so that an outline does not depend on the model's size.
WORKING_SIDE = 512
# Below this, there are too few pixels to tell a subject from its background.
LEAST_SIDE = 16

CANNY_THRESHOLDS = (10, 200)
CLOSING_STEPS = 10
FEATHER = 0.004  # As a share of the longer side.

CUT_SIDE = 128
CUT_ROUNDS = 3
# The deviations of sharpness that being at the centre is worth, against being at the edge.
CENTRE_WEIGHT = 3
# The quantiles of promise that divide sure background, likely background, likely subject and sure subject.
SEED_QUANTILES = (0.25, 0.68, 0.94)
SEEDS = np.array([cv2.GC_BGD, cv2.GC_PR_BGD, cv2.GC_PR_FGD, cv2.GC_FGD], np.uint8)


def isolate_subject(pixels: np.ndarray, method: str, background: Colour) -> np.ndarray:
    """Apply one of `METHODS` to H x W x 3 uint8 RGB. An image in which no subject is found stays as it is."""
    if min(pixels.shape[:2]) < LEAST_SIDE or not np.ptp(pixels, axis=(0, 1)).any():
        return pixels
    return METHODS[method](pixels, background)


def crop_rectangle(pixels: np.ndarray, background: Colour) -> np.ndarray:
    """Threshold, and cut out the rotated rectangle around the largest contour, turned upright."""
    small = _shrink(pixels, WORKING_SIDE)
    bright = cv2.threshold(_grey(small), 0, 1, cv2.THRESH_BINARY | cv2.THRESH_OTSU)[1]
    # A scan or a studio photo has a dark subject on a light ground.
    rim = np.concatenate([bright[0], bright[-1], bright[:, 0], bright[:, -1]])
    outline = _largest_outline(1 - bright if rim.mean() > 0.9 else bright)
    if outline is None:
        return pixels
    centre, (width, height), angle = cv2.minAreaRect(outline.astype(np.float32) * (len(pixels) / len(small)))
    # Of the four turns that make the rectangle upright, the smallest keeps the subject the right way up.
    quarter_turns = round(angle / 90)
    if quarter_turns % 2:
        width, height = height, width
    matrix = cv2.getRotationMatrix2D(centre, angle - 90 * quarter_turns, 1)
    matrix[:, 2] += np.subtract((width / 2, height / 2), centre)
    return cv2.warpAffine(pixels, matrix, (round(width) + 1, round(height) + 1), borderValue=background)


def edge_mask(pixels: np.ndarray) -> np.ndarray:
    """The largest filled contour of Canny edges, with its gaps closed."""
    square = np.ones((3, 3), np.uint8)
    edges = cv2.Canny(_grey(_shrink(pixels, WORKING_SIDE)), *CANNY_THRESHOLDS)
    region = _largest_region(cv2.morphologyEx(edges, cv2.MORPH_CLOSE, square))
    return cv2.morphologyEx(region, cv2.MORPH_CLOSE, square, iterations=CLOSING_STEPS)


def grabcut_mask(pixels: np.ndarray) -> np.ndarray:
    """What is sharp and central, grown to its natural border by GrabCut.

    Colour alone cannot tell a leaf from foliage, but a photographer focuses on the subject and centres it.
    """
    small = _shrink(pixels, CUT_SIDE)
    height, width = small.shape[:2]
    grey = _grey(_shrink(pixels, WORKING_SIDE)).astype(np.float32)
    # Relative to the local brightness, so that a subject in shade counts as much as a sunlit background.
    detail = np.abs(grey - cv2.GaussianBlur(grey, (0, 0), 1)) / (cv2.GaussianBlur(grey, (0, 0), 3) + 20)
    # The median keeps textured areas, and drops the lone edges that a background has too.
    sharpness = cv2.medianBlur(np.log(cv2.resize(detail, (width, height), interpolation=cv2.INTER_AREA) + 1e-3), 5)
    sharpness = cv2.GaussianBlur((sharpness - sharpness.mean()) / (sharpness.std() + 1e-6), (0, 0), 3)
    from_centre = np.hypot(np.linspace(-1, 1, height)[:, None], np.linspace(-1, 1, width))
    promise = sharpness - CENTRE_WEIGHT * from_centre
    mask = SEEDS[np.digitize(promise, np.quantile(promise, SEED_QUANTILES))]
    # GrabCut starts from k-means. OpenCV has a generator for each thread, so the pixels are always the same.
    cv2.setRNGSeed(0)
    cv2.grabCut(small, mask, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), CUT_ROUNDS, cv2.GC_INIT_WITH_MASK)
    subject = np.isin(mask, SEEDS[2:]).astype(np.uint8)
    # Opening parts the subject from the twigs and neighbours that it touches.
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (1 + 2 * (max(height, width) // 40),) * 2)
    return _largest_region(cv2.morphologyEx(subject, cv2.MORPH_OPEN, disc))


def remove_background(
    find_mask: Callable[[np.ndarray], np.ndarray], pixels: np.ndarray, background: Colour
) -> np.ndarray:
    """Blend what a mask of 0 and 1 covers onto a plain colour."""
    mask = find_mask(pixels)
    if not mask.any():
        return pixels
    height, width = pixels.shape[:2]
    weights = cv2.resize(mask.astype(np.float32), (width, height))
    weights = cv2.GaussianBlur(weights, (0, 0), FEATHER * max(height, width))
    return cv2.blendLinear(pixels, np.full_like(pixels, background), weights, 1 - weights)


METHODS: dict[str, Callable[[np.ndarray, Colour], np.ndarray]] = {
    "grabcut": partial(remove_background, grabcut_mask),
    "edges": partial(remove_background, edge_mask),
    "rectangle": crop_rectangle,
}
RECOMMENDED = "grabcut"


def _shrink(pixels: np.ndarray, longer_side: int) -> np.ndarray:
    height, width = pixels.shape[:2]
    scale = min(1, longer_side / max(height, width))
    shape = (max(1, round(width * scale)), max(1, round(height * scale)))
    return cv2.resize(pixels, shape, interpolation=cv2.INTER_AREA)


def _grey(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def _largest_outline(mask: np.ndarray) -> np.ndarray | None:
    outlines = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return max((outline for outline in outlines if cv2.contourArea(outline)), key=cv2.contourArea, default=None)


def _largest_region(mask: np.ndarray) -> np.ndarray:
    """The largest connected part with its holes filled, since spots of disease are part of a leaf."""
    outline, region = _largest_outline(mask), np.zeros_like(mask)
    return region if outline is None else cv2.drawContours(region, [outline], -1, (1,), cv2.FILLED)
