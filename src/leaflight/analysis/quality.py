"""Blurry, dark and blank images."""

from collections.abc import Iterable

import cv2
import numpy as np
import pandas as pd

# Brightness and contrast are in levels of 0 to 255.
MOST_BLANK_CONTRAST = 2
MOST_DARK_HIGHLIGHT = 50
HIGHLIGHT_SHARE = 0.01
# What is sharp depends on the subject and the size, so the limit is a share of the set's median.
MOST_BLURRY_SHARPNESS = 0.25
TILES = 4


def measure_quality(images: Iterable[np.ndarray]) -> pd.DataFrame:
    """Each image's `highlight`, `contrast` and `sharpness`, and its `flaw`: blank, dark, blurry or empty text."""
    table = pd.DataFrame(map(_measure, images), columns=["highlight", "contrast", "sharpness"])
    blank = table["contrast"] <= MOST_BLANK_CONTRAST
    flaws = {
        "blank": blank,
        "dark": table["highlight"] <= MOST_DARK_HIGHLIGHT,
        "blurry": table["sharpness"] < MOST_BLURRY_SHARPNESS * table["sharpness"][~blank].median(),
    }
    return table.assign(flaw=np.select(list(flaws.values()), list(flaws), default=""))


def _measure(pixels: np.ndarray) -> tuple[int, float, float]:
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    # The highlights, not the mean: a white digit on black is not a dark image.
    brighter = cv2.calcHist([grey], [0], None, [256], [0, 256]).ravel()[::-1].cumsum()
    highlight = 255 - int(np.searchsorted(brighter, HIGHLIGHT_SHARE * grey.size))
    contrast = float(cv2.meanStdDev(grey)[1][0, 0])
    # The sharpest tile, since a good photo may have a soft background.
    energy = cv2.resize(cv2.Laplacian(grey, cv2.CV_32F) ** 2, (TILES, TILES), interpolation=cv2.INTER_AREA)
    return highlight, contrast, float(np.sqrt(energy.max())) / max(contrast, 1)
