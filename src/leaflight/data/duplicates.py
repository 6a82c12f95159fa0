"""Finding images that are the same picture: identical, or resized or recompressed copies.

Tiny thumbnails propose a few candidates for each image, and a closer look at each pair decides.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from xxhash import xxh3_64_intdigest

from leaflight.data.imageset import ImageSet
from leaflight.errors import LeaflightError

BATCH_BYTES = 2**22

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

# More near copies than both of these are a kind of picture, such as a whole class, rather than one picture.
MOST_COPIES = 10
MOST_COPIES_SHARE = 0.02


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
    groups = connected_components(links, directed=False)[1]
    is_chain = np.bincount(groups)[groups] > max(MOST_COPIES, MOST_COPIES_SHARE * len(groups))
    groups[is_chain] = len(groups) + np.arange(is_chain.sum())
    return np.unique(groups, return_inverse=True)[1][original_of_row]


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
    count, size, _, *channels = batch.shape
    side = min(side, size)
    tall = cv2.resize(batch.reshape(count * size, size, *channels), (side, count * side), interpolation=cv2.INTER_AREA)
    return tall.reshape(count, side, side, *channels)


def _distinct_images(sets: Sequence[ImageSet]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first row of each distinct image, each row's position among those, and their thumbnails."""
    shrunken, checksums = [], []
    for batch in _batches(sets, np.arange(sum(map(len, sets)))):
        shrunken.append(_shrink(batch, COARSE_SIDE))
        checksums += [xxh3_64_intdigest(image.data) for image in batch]
    _, originals, original_of_row = np.unique(np.array(checksums, np.uint64), return_index=True, return_inverse=True)
    return originals, original_of_row, np.concatenate(shrunken)[originals]


def _candidate_pairs(thumbnails: np.ndarray) -> np.ndarray:
    """Each image with its nearest few in the layout of light and dark, if their colours agree too."""
    frequencies = fft.dctn(_brightness(thumbnails).astype(np.float32), axes=(1, 2), norm="ortho")
    layouts = frequencies[:, :4, :4].reshape(len(thumbnails), -1)[:, 1:]
    contrasts = np.linalg.norm(layouts, axis=1)
    # Blank images have nothing to be known by, and would all fall on one spot of the tree.
    rows = np.flatnonzero(contrasts >= LEAST_LAYOUT_CONTRAST)
    if not len(rows):
        return np.empty((0, 2), dtype=np.intp)
    layouts = layouts[rows] / contrasts[rows, None]
    tree = KDTree(layouts)
    _, nearest = tree.query(layouts, CANDIDATES + 1, eps=2, distance_upper_bound=MOST_LAYOUT_DISTANCE)
    pairs = []
    for neighbours in nearest.T:
        found = (neighbours < len(rows)) & (neighbours != np.arange(len(rows)))
        first, second = rows[found], rows[neighbours[found]]
        alike = _largest_difference(thumbnails[first], thumbnails[second]) <= MOST_COLOUR_DIFFERENCE
        pairs.append(np.column_stack([first, second])[alike])
    return np.unique(np.sort(np.concatenate(pairs), axis=1), axis=0)


def _brightness(batch: np.ndarray) -> np.ndarray:
    """Luma, which compression keeps far better than colour."""
    return cv2.cvtColor(batch.reshape(-1, *batch.shape[2:]), cv2.COLOR_RGB2GRAY).reshape(batch.shape[:3])


def _largest_difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (np.maximum(first, second) - np.minimum(first, second)).max(axis=tuple(range(1, first.ndim)))


def _are_copies(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    first, second = _brightness(first), _brightness(second)
    passed = np.ones(len(first), dtype=bool)
    for agree in (_shapes_agree, _textures_agree, _grains_agree):
        if passed.any():
            passed[passed] = agree(first[passed], second[passed])
    return passed


def _shapes_agree(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether no spot differs much. An average would miss a stroke of a digit, or a small object."""
    first, second = _shrink(first, SHAPE_SIDE), _shrink(second, SHAPE_SIDE)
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
    small = _shrink(batch, TEXTURE_SIDE).astype(np.float32)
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
