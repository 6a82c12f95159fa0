"""Red, green and blue by class."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
import pandas as pd

CHANNELS = ("red", "green", "blue")
LEVELS = np.arange(256)


@dataclass(frozen=True, eq=False)
class Colours:
    """Counts of pixels at each level.

    Attributes:
        histograms: C x 3 x 256, for the images that have each class.
        rest: The same for the images that lack it.
    """

    classes: tuple[str, ...]
    histograms: np.ndarray
    rest: np.ndarray

    @classmethod
    def count(cls, images: Iterable[np.ndarray], targets: np.ndarray, classes: tuple[str, ...]) -> "Colours":
        """Count every pixel of the images, which have one row of targets each."""
        histograms, total = np.zeros((len(classes), 3, 256), np.int64), np.zeros((3, 256), np.int64)
        for pixels, present in zip(images, targets, strict=True):
            counts = [cv2.calcHist([pixels], [channel], None, [256], [0, 256]) for channel in range(3)]
            histogram = np.array(counts, np.int64).reshape(3, 256)
            histograms[present] += histogram
            total += histogram
        return cls(classes, histograms, total - histograms)

    @property
    def table(self) -> pd.DataFrame:
        """By class: `mean_red` to `median_blue`, then `rest_mean_red` and so on. NaN where there is no image."""
        columns = {}
        for prefix, histograms in (("", self.histograms), ("rest_", self.rest)):
            totals = histograms.sum(axis=2)
            means = histograms @ LEVELS / totals.clip(min=1)
            medians = (2 * histograms.cumsum(axis=2) >= totals[..., None]).argmax(axis=2)
            for statistic, values in (("mean", means), ("median", medians)):
                for channel, column in zip(CHANNELS, np.where(totals, values, np.nan).T, strict=True):
                    columns[f"{prefix}{statistic}_{channel}"] = column
        return pd.DataFrame(columns, index=list(self.classes))
