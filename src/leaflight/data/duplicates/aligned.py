"""Finding copies that show the whole picture: resized, recompressed, mirrored or turned by quarters.

Tiny thumbnails propose a few candidates for each image, and a closer look at each pair decides.
"""

import numpy as np
from joblib import cpu_count
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.spatial import KDTree

from leaflight.data.duplicates.overlay import WORKING_SIDE, Likeness, aligned_likeness
from leaflight.data.duplicates.stack import Stack, brightness, shrink, turned

# Differences are in levels of 0 to 255. The limits lie between what was measured on photos shrunk as far as 64 pixels
# at JPEG quality 50, and on the most alike of 42,000 handwritten digits.
COARSE_SIDE = 8
CANDIDATES = 4
LEAST_LAYOUT_CONTRAST = 2
MOST_LAYOUT_DISTANCE = 0.15
MOST_COLOUR_DIFFERENCE = 20

SHAPE_SIDE = 32
MOST_SHAPE_DIFFERENCE = 0.2  # As a share of the range from the darkest to the brightest.
ROUNDING_DIFFERENCE = 4

TEXTURE_SIDE = 64
PATCH_SIDE = 4
LEAST_TEXTURE = 0.4
LEAST_TEXTURE_CORRELATION = 0.5

LEAST_GRAIN = 3
LEAST_GRAIN_AGREEMENT = 6  # Unrelated grain scores 0, give or take 1.3, at any image size.


def aligned_pairs(images: Stack, thumbnails: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of positions that look alike, and the `Likeness` of each. `thumbnails` are at `COARSE_SIDE`."""
    found, verdicts = [np.empty((0, 2), dtype=np.intp)], list[Likeness]()
    # An image that leans no way has no sure standard view, so all are also compared as they are.
    for is_turned, views in enumerate((np.zeros(len(images), dtype=int), _standard_views(thumbnails))):
        pairs = _candidate_pairs(turned(thumbnails, views))
        pairs = pairs[views[pairs[:, 0]] != views[pairs[:, 1]]] if is_turned else pairs
        for start in range(0, len(pairs), images.batch_size):
            batch = pairs[start : start + images.batch_size]
            first, second = (brightness(turned(images.take(rows).pixels(), views[rows])) for rows in batch.T)
            alike = np.flatnonzero(_look_alike(first, second))
            found.append(batch[alike])
            verdicts += [aligned_likeness(*shrink(np.stack([first[row], second[row]]), WORKING_SIDE)) for row in alike]
    return np.concatenate(found), np.array(verdicts, dtype=int)


def _standard_views(thumbnails: np.ndarray) -> np.ndarray:
    """The view in which each image is brightest at the top left, and leans more to the top than to the left."""
    grey = brightness(thumbnails).astype(np.float32)
    ramp = np.linspace(1, -1, grey.shape[1])
    top, left = grey.sum(axis=2) @ ramp, grey.sum(axis=1) @ ramp
    return (top < 0) + 2 * (left < 0) + 4 * (np.abs(left) > np.abs(top))


def _candidate_pairs(thumbnails: np.ndarray) -> np.ndarray:
    """Each image with its nearest few in the layout of light and dark, if their colours agree too."""
    frequencies = fft.dctn(brightness(thumbnails).astype(np.float32), axes=(1, 2), norm="ortho")
    layouts = frequencies[:, :4, :4].reshape(len(thumbnails), -1)[:, 1:]
    contrasts = np.linalg.norm(layouts, axis=1)
    # Blank images have nothing to be known by, and would all fall on one spot of the tree.
    rows = np.flatnonzero(contrasts >= LEAST_LAYOUT_CONTRAST)
    if not len(rows):
        return np.empty((0, 2), dtype=np.intp)
    layouts = layouts[rows] / contrasts[rows, None]
    tree = KDTree(layouts)
    _, nearest = tree.query(
        layouts, CANDIDATES + 1, eps=2, distance_upper_bound=MOST_LAYOUT_DISTANCE, workers=cpu_count()
    )
    pairs = []
    for neighbours in nearest.T:
        found = (neighbours < len(rows)) & (neighbours != np.arange(len(rows)))
        first, second = rows[found], rows[neighbours[found]]
        alike = _largest_difference(thumbnails[first], thumbnails[second]) <= MOST_COLOUR_DIFFERENCE
        pairs.append(np.column_stack([first, second])[alike])
    return np.unique(np.sort(np.concatenate(pairs), axis=1), axis=0)


def _largest_difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (np.maximum(first, second) - np.minimum(first, second)).max(axis=tuple(range(1, first.ndim)))


def _look_alike(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    passed = np.ones(len(first), dtype=bool)
    for agree in (_shapes_agree, _textures_agree, _grains_agree):
        if passed.any():
            passed[passed] = agree(first[passed], second[passed])
    return passed


def _shapes_agree(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether no spot differs much. An average would miss a stroke of a digit, or a small object."""
    first, second = shrink(first, SHAPE_SIDE), shrink(second, SHAPE_SIDE)
    return _largest_difference(first, second) <= ROUNDING_DIFFERENCE + MOST_SHAPE_DIFFERENCE * np.ptp(
        first, axis=(1, 2)
    )


def _textures_agree(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether the patches that have texture in both images have the same. Each counts once, however faint."""
    first, second = _patches(first), _patches(second)
    spreads = np.stack([first.std(axis=2), second.std(axis=2)])
    textured = spreads.min(axis=0) >= LEAST_TEXTURE
    correlations = (first * second).mean(axis=2) / np.where(textured, spreads.prod(axis=0), np.inf)
    return correlations.sum(axis=1) > LEAST_TEXTURE_CORRELATION * textured.sum(axis=1)


def _patches(batch: np.ndarray) -> np.ndarray:
    """Small squares, each flattened and less its mean."""
    small = shrink(batch, TEXTURE_SIDE).astype(np.float32)
    side = min(PATCH_SIDE, small.shape[1])
    patches = sliding_window_view(small, (side, side), axis=(1, 2))[:, ::side, ::side].reshape(len(small), -1, side**2)
    return patches - patches.mean(axis=2, keepdims=True)


def _grains_agree(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether the finest detail matches, unless one image lacks it. A copy can lose grain, but gets none of its own."""
    first, second = _grain(first), _grain(second)
    is_grainy = np.minimum(*((np.abs(grain) >= LEAST_GRAIN).mean(axis=(1, 2)) for grain in (first, second))) > 0.5
    agreement = (np.sign(first) * np.sign(second)).sum(axis=(1, 2)) / first.shape[1]
    return ~is_grainy | (agreement > LEAST_GRAIN_AGREEMENT)


def _grain(batch: np.ndarray) -> np.ndarray:
    """The difference along both axes at once, which cancels gradients and straight edges."""
    return np.diff(np.diff(batch.astype(np.int16), axis=1), axis=2)
