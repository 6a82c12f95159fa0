"""Repeat-factor sampling: each image is repeated as often as its rarest label calls for."""

import numpy as np

from leaflight import LeaflightError


class RepeatFactor:
    """Shows an image `(threshold / share) ** power` times an epoch, and at least once.

    `share` is the share of training images that have the image's rarest label.

    Args:
        threshold: The share of images below which a label counts as rare. By default that of the commonest label.
        power: From 0, which repeats nothing, to 1, which repeats a label up to the threshold.
    """

    def __init__(self, threshold: float | None = None, power: float = 0.5) -> None:
        if threshold is not None and not 0 < threshold <= 1:
            raise LeaflightError(f"threshold is a share of the images, above 0 and at most 1, not {threshold}.")
        if not 0 <= power <= 1:
            raise LeaflightError(f"power must be from 0 to 1, not {power}.")
        self.threshold, self.power = threshold, power

    def factors(self, targets: np.ndarray) -> np.ndarray:
        """How often each row of a boolean N x C matrix is drawn in an epoch, on average."""
        counts = targets.sum(axis=0)
        enough = counts.max() if self.threshold is None else self.threshold * len(targets)
        by_label = (enough / counts.clip(min=1)) ** self.power
        return np.max(np.broadcast_to(by_label, targets.shape), axis=1, where=targets, initial=1.0)

    def __call__(self, targets: np.ndarray, random: np.random.Generator) -> np.ndarray:
        fractions, whole = np.modf(self.factors(targets))
        # Rounding each row by chance would vary the epoch's length. Evenly spaced draws keep both it and the odds.
        order = random.permutation(len(targets))
        edges = fractions[order].cumsum()
        count = round(edges[-1])
        draws = (np.arange(count) + random.random()) * edges[-1] / max(count, 1)
        return np.concatenate([np.arange(len(targets)).repeat(whole.astype(int)), order[edges.searchsorted(draws)]])
