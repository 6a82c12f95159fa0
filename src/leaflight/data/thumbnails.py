"""Small copies of a set's images, for methods that need the whole set in memory."""

import cv2
import numpy as np

from leaflight.data.imageset import ImageSet


def thumbnails(images: ImageSet, side: int) -> np.ndarray:
    """N x side x side x 3 uint8 pixels, averaged down. Smaller images keep their size."""
    side = min(side, images.preprocessing.size)
    return np.stack(
        [cv2.resize(images.pixels([row])[0], (side, side), interpolation=cv2.INTER_AREA) for row in range(len(images))]
    )
