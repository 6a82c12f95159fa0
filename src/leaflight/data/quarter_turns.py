"""Find classes that are one subject at different quarter turns, of which a mirror swaps the two that lie sideways.

Which way up a photo is barely shows in its edges. Whether it stands or lies does.
"""

import numpy as np
from scipy.stats import chi2

LEAST_IMAGES = 5
# Classes show the same subject if no measure of their looks differs by so many standard errors.
ALIKE = 3.5
# How often chance may part the stances of such classes so far, over all the comparisons.
CHANCE = 0.01


def turned_pair(stances: np.ndarray, looks: np.ndarray, targets: np.ndarray) -> tuple[int, int] | None:
    """A class that stands and one that lies, among three or more that look alike. With two, a mirror swaps none.

    Args:
        stances: For each image, a number that a quarter turn reverses.
        looks: For each image, measures that a quarter turn keeps.
        targets: Images x classes, true where an image has a class.
    """
    columns = np.flatnonzero(targets.sum(axis=0) >= LEAST_IMAGES)
    if len(columns) < 3:
        return None
    members = [np.column_stack([stances, looks])[targets[:, column] > 0] for column in columns]
    means = np.array([rows.mean(axis=0) for rows in members])
    # Pooled, as that of a few images can be near 0 by chance.
    variance = np.concatenate([rows - rows.mean(axis=0) for rows in members]).var(axis=0, ddof=len(members)) + 1e-9
    counts = np.array([len(rows) for rows in members])
    gaps = np.abs(means[:, None] - means) / np.sqrt((1 / counts[:, None] + 1 / counts)[..., None] * variance)
    groups = np.unique(gaps[..., 1:].max(axis=2) < ALIKE, axis=0)
    groups = groups[groups.sum(axis=1) >= 3]
    for group in groups:
        stance, weights = means[group, 0], counts[group] / variance[0]
        spread = weights @ (stance - np.average(stance, weights=weights)) ** 2
        deviations = stance * np.sqrt(weights)
        if min(deviations.max(), -deviations.min()) > 2 and chi2.sf(spread, len(stance) - 1) < CHANCE / len(groups):
            first, second = sorted(columns[group][[deviations.argmax(), deviations.argmin()]])
            return first, second
    return None
