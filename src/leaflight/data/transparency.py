"""Whether a band that is marked as alpha is transparency, or a measurement such as infrared."""

import numpy as np

from leaflight.data.rasters import is_cut_out
from leaflight.data.scale import guessed_range

# Matting and lossy coding leave values this near to clear and to opaque, as a share of the range.
MARGIN = 0.02
LEAST_TRANSLUCENT = 0.5
# How often the average row or column turns between rising and falling: never in a fade, and once in a glow.
LEAST_TURNS = 2
MOST_SIDE = 512


def is_transparency(values: np.ndarray, *, may_be_mistagged: bool) -> bool:
    """Whether the last band of H x W x C values is.

    Where a format means its mark, it takes more to doubt it: the band must be a picture of its own, beside one in the
    colours. Icons and shadows are mostly clear, fades are smooth, and smoke is of one colour.
    """
    if is_cut_out(values[..., -1]):
        return True
    if may_be_mistagged:
        return False
    sparse = values[:: 1 + len(values) // MOST_SIDE, :: 1 + values.shape[1] // MOST_SIDE].astype(np.float32)
    alpha, tones = sparse[..., -1], sparse[..., :-1].sum(axis=2)
    translucent = (alpha > MARGIN * alpha.max()) & (alpha < (1 - MARGIN) * guessed_range(values[..., -1])[1])
    return bool(translucent.mean() < LEAST_TRANSLUCENT or min(_turns(alpha), _turns(tones)) < LEAST_TURNS)


def _turns(band: np.ndarray) -> float:
    turns = 0
    for lines in (band, band.T):
        slopes = np.sign(np.diff(lines))
        line, place = np.nonzero(slopes)
        turns += int(np.count_nonzero((np.diff(slopes[line, place]) != 0) & (np.diff(line) == 0)))
    return turns / sum(band.shape)
