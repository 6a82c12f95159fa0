"""Joining rows into groups, and judging whether the groups leave enough to split."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

# A group with this share of a class, or of all images, leaves too little of it for the other side of a split.
DOMINANT_SHARE = 0.8


def components(count: int, pairs: np.ndarray) -> np.ndarray:
    """A number for each of `count` rows, which rows share that a chain of these N x 2 pairs connects."""
    links = sparse.coo_array((np.ones(len(pairs), dtype=bool), tuple(pairs.T)), shape=(count, count))
    return connected_components(links, directed=False)[1]


def joined(count: int, groupings: Sequence[Sequence[object] | np.ndarray]) -> np.ndarray:
    """A number for each row, which rows share that have the same name in any of the groupings. None joins nothing."""
    pairs = [np.empty((0, 2), dtype=np.intp)]
    for names in groupings:
        numbers = pd.factorize(names if isinstance(names, np.ndarray) else np.array(names, dtype=object))[0]
        rows = np.flatnonzero(numbers >= 0)
        firsts = rows[np.unique(numbers[rows], return_index=True)[1]]
        pairs.append(np.column_stack([rows, firsts[numbers[rows]]]))
    return components(count, np.concatenate(pairs))


def label_counts(targets: np.ndarray, groups: np.ndarray) -> sparse.csr_array:
    """How often each group has each label. Having no label counts as one more."""
    class_count = targets.shape[1]
    rows, labels = np.divmod(np.flatnonzero(targets), class_count)
    bare_rows = np.flatnonzero(np.bincount(rows, minlength=len(targets)) == 0)
    rows, labels = np.append(rows, bare_rows), np.append(labels, np.full(len(bare_rows), class_count))
    counts = sparse.csr_array((np.ones(len(rows), dtype=int), (groups[rows], labels)))
    counts.sum_duplicates()  # SciPy 1.13.0 does not do so by itself.
    return counts


def confined(targets: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, float]:
    """The groups that hold nearly all of some class, and the share of all labels that those classes have."""
    counts = label_counts(targets, groups).tocoo()
    totals = counts.sum(axis=0)
    dominant = (counts.data > DOMINANT_SHARE * totals[counts.col]) & (counts.data > 1)
    return np.unique(counts.row[dominant]), float(totals[counts.col[dominant]].sum() / totals.sum())
