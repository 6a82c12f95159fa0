"""Small copies of a set's images, for methods that need the whole set in memory."""

import cv2
import numpy as np

from leaflight.data.imageset import ImageSet


def thumbnails(images: ImageSet, side: int) -> np.ndarray:
    """N x side x side x 3 uint8 pixels, averaged down. Smaller images keep their size."""
    return np.stack([thumbnail(images.pixels([row])[0], side) for row in range(len(images))])


def thumbnail(pixels: np.ndarray, side: int) -> np.ndarray:
    """One square image, averaged down to at most this side."""
    return cv2.resize(pixels, (min(side, len(pixels)),) * 2, interpolation=cv2.INTER_AREA)
