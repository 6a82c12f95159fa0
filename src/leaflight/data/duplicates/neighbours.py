"""Near neighbours among many vectors, in n log n time however they lie."""

from collections.abc import Iterator

import numpy as np

LEAF_SIZE = 512


def near_pairs(vectors: np.ndarray, owners: np.ndarray, count: int, trees: int) -> np.ndarray:
    """Distinct pairs of rows, the lower first: each row with about its `count` nearest that have another owner.

    Each tree halves the vectors along random directions until a leaf is small enough to compare them all. A k-d tree
    would visit most of its leaves in this many dimensions.
    """
    random, total = np.random.default_rng(0), len(vectors)
    found = np.empty(0, dtype=np.int64)
    for _ in range(trees if total > LEAF_SIZE else 1):
        keys = [found]
        for rows in _leaves(vectors, np.arange(total), random):
            nearest = rows[_nearest(vectors[rows].astype(np.float32), owners[rows], count)]
            pairs = np.minimum(rows[:, None], nearest) * total + np.maximum(rows[:, None], nearest)
            keys.append(pairs[owners[nearest] != owners[rows, None]])
        found = np.sort(np.concatenate(keys))
        found = found[np.diff(found, prepend=-1) > 0]
    return np.column_stack(np.divmod(found, max(total, 1)))


def _nearest(leaf: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray:
    """The positions of each vector's nearest. For so few, taking the least again and again beats a partition."""
    closeness = leaf @ leaf.T.copy()
    closeness -= np.square(leaf).sum(axis=1) / 2
    closeness[owners[:, None] == owners] = -np.inf
    nearest = np.empty((len(leaf), count), dtype=np.intp)
    for place in range(count if len(leaf) else 0):
        nearest[:, place] = closeness.argmax(axis=1)
        closeness[np.arange(len(leaf)), nearest[:, place]] = -np.inf
    return nearest


def _leaves(vectors: np.ndarray, rows: np.ndarray, random: np.random.Generator) -> Iterator[np.ndarray]:
    if len(rows) <= LEAF_SIZE:
        yield rows
        return
    # The line between two of the vectors tends to follow their spread, and so parts fewer neighbours.
    first, second = vectors[random.choice(rows, 2, replace=False)].astype(np.float32)
    order = np.argpartition(np.einsum("nd,d->n", vectors[rows], first - second), len(rows) // 2)
    for half in np.array_split(rows[order], 2):
        yield from _leaves(vectors, half, random)
