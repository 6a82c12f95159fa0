"""Seeded, stratified splits that keep linked rows together."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from leaflight.errors import LeaflightError
from leaflight.linking import joined, label_counts

ROUNDING = 1e-6


def assign_parts(
    targets: np.ndarray, shares: Sequence[float], *, groups: Sequence[np.ndarray] = (), seed: int
) -> np.ndarray:
    """Give each row a part, so that every class is shared out like the whole.

    Unequal shares are a plain split, in which part 0 is for training and gets an image of every class. Equal shares
    are folds, which come out even in size.

    Args:
        targets: A boolean N x C matrix, for any task.
        shares: The size of each part, relative to the others. A part with a share of 0 stays empty, and no other does.
        groups: Arrays with a name or number for each row. Rows that share one, in any of the arrays, stay together.
        seed: The same seed gives the same parts.

    Returns:
        Each row's position in `shares`.
    """
    weights = np.asarray(shares, dtype=float)
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise LeaflightError(f"The shares of a split cannot be negative or all 0, but are {tuple(shares)}.")
    wanted = np.flatnonzero(weights)
    unit_of_row = joined(len(targets), groups)
    sizes = np.bincount(unit_of_row)
    if len(sizes) < len(wanted):
        reason = f", as groups and duplicates join them into {len(sizes):,}" if len(sizes) < len(targets) else ""
        raise LeaflightError(
            f"Cannot split {len(targets):,} images into {len(wanted)} parts{reason}. Add images, or use fewer parts"
            + (", or split the groups with --data.group_column none --data.group_duplicates false." if reason else ".")
        )
    counts = label_counts(targets, unit_of_row)
    parts = _share_out(counts, sizes, (weights[wanted] / weights.sum()).tolist(), np.random.default_rng(seed))
    _fill_empty_parts(parts, len(wanted), counts, sizes)
    return wanted[parts[unit_of_row]]


def _share_out(
    counts: sparse.csr_array, sizes: np.ndarray, shares: list[float], random: np.random.Generator
) -> np.ndarray:
    """Place the units one by one. Rare labels and large units go first, while there is still room to choose."""
    totals = counts.sum(axis=0)
    by_rarity = np.lexsort((random.random(len(totals)), totals))
    counts = counts[:, by_rarity].sorted_indices()
    order = np.lexsort((random.random(len(sizes)), -sizes, counts.indices[counts.indptr[:-1]]))
    counts = counts[order]

    # Plain lists, as NumPy is ten times slower on a handful of numbers at a time.
    tally = _Tally(shares, totals[by_rarity].tolist(), int(sizes.sum()))
    entries = list(zip(counts.indices.tolist(), counts.data.tolist(), strict=True))
    spans = itertools.pairwise(counts.indptr.tolist())
    parts = np.empty(len(sizes), dtype=np.intp)
    parts[order] = [
        tally.place(entries[start:end], size) for (start, end), size in zip(spans, sizes[order].tolist(), strict=True)
    ]
    return parts


class _Tally:
    """What each part holds so far, and so where the next unit belongs."""

    def __init__(self, shares: list[float], totals: list[int], row_count: int) -> None:
        self.shares = shares
        self.totals = totals
        self.row_count = row_count
        self.is_folds = max(shares) - min(shares) < ROUNDING
        self.unplaced = list(totals)
        self.held = [[0] * len(totals) for _ in shares]
        self.sizes = [0] * len(shares)

    def place(self, labels: list[tuple[int, int]], size: int) -> int:
        """Choose a part for a unit of `size` rows, given as (label, count) with the rarest label first."""
        part = self._choose(labels, size)
        self.sizes[part] += size
        for label, count in labels:
            self.held[part][label] += count
            self.unplaced[label] -= count
        return part

    def _choose(self, labels: list[tuple[int, int]], size: int) -> int:
        if not self.is_folds and any(
            count == self.unplaced[label] and not self.held[0][label] for label, count in labels
        ):
            return 0  # The last chance for training to see this class.
        rarest, count = labels[0]
        room = [share * self.totals[rarest] - held[rarest] for share, held in zip(self.shares, self.held, strict=True)]
        fitting = [part for part, left in enumerate(room) if left > count - ROUNDING]
        if not fitting and count == 1:
            # The rounding of each class goes to the part that is behind, so that it does not add up over classes.
            unfilled = (part for part, left in enumerate(room) if left > ROUNDING)
            return min(unfilled, key=lambda part: (self.sizes[part] + size / 2) / self.shares[part])
        return min(fitting or range(len(room)), key=lambda part: self._crowding(part, labels, size))

    def _crowding(self, part: int, labels: list[tuple[int, int]], size: int) -> float:
        """How much the unit would add to the chi-squared distance between the part and its share."""
        held = self.held[part]
        crowding = size * (self.sizes[part] + size / 2) / self.row_count
        for label, count in labels:
            crowding += count * (held[label] + count / 2) / self.totals[label]
        return crowding / self.shares[part]


def _fill_empty_parts(parts: np.ndarray, part_count: int, counts: sparse.csr_array, sizes: np.ndarray) -> None:
    """Move a small unit into each empty part, if possible one that takes no class away from part 0."""
    for empty in np.setdiff1d(np.arange(part_count), parts):
        in_training = counts[parts == 0].sum(axis=0)
        takes_class = np.logical_or.reduceat(counts.data == in_training[counts.indices], counts.indptr[:-1])
        is_alone = np.bincount(parts)[parts] == 1
        parts[np.lexsort((sizes, takes_class & (parts == 0), is_alone))[0]] = empty
