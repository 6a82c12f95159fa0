"""Finding cropped, turned, mirrored and recoloured copies, and other pictures of the very same scene."""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import chain

import numpy as np
from joblib import cpu_count

from leaflight.data.duplicates.landmarks import NEIGHBOURS, Landmarks, Projection, landmarks, propose
from leaflight.data.duplicates.overlay import LEAST_SIDE, WORKING_SIDE, Likeness, Overlay, likeness
from leaflight.data.duplicates.stack import Stack, brightness, shrink
from leaflight.linking import components

ROUNDS = 3
PROJECTION_SAMPLE = 64
PAIRS_A_TASK = 16
# An image is often in several pairs. This many, at 28 kB each, stay prepared for the next.
MOST_KEPT = 2048


def altered_pairs(images: Stack) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of positions that were compared, and the `Likeness` of each."""
    if images.size < LEAST_SIDE or len(images) < 2:
        return np.empty((0, 2), dtype=np.intp), np.empty(0, dtype=int)
    sample = images.take(np.arange(0, len(images), len(images) // PROJECTION_SAMPLE + 1))
    project = Projection(np.concatenate([landmarks(grey)[1] for piece in sample.pieces() for grey in _greys(piece)]))

    def describe(piece: Stack) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        return [(frames, *project(looks)) for frames, looks in map(landmarks, _greys(piece))]

    @lru_cache(MOST_KEPT)
    def prepared(row: int) -> Overlay:
        return Overlay.of(_greys(images.take(np.array([row])))[0])

    def compare(pairs: np.ndarray, matrices: np.ndarray) -> list[Likeness]:
        return list(map(likeness, map(prepared, pairs[:, 0]), map(prepared, pairs[:, 1]), matrices))

    groups, verdicts = np.arange(len(images)), dict[tuple[int, ...], Likeness]()
    with ThreadPoolExecutor(cpu_count()) as pool:
        found = Landmarks.gather(each for piece in pool.map(describe, images.pieces()) for each in piece)
        for _ in range(ROUNDS):
            proposals = propose(found, groups, min(images.size, WORKING_SIDE))
            new = [row for row, pair in enumerate(proposals.pairs.tolist()) if tuple(pair) not in verdicts]
            tasks = [new[start : start + PAIRS_A_TASK] for start in range(0, len(new), PAIRS_A_TASK)]
            results = pool.map(
                compare, [proposals.pairs[rows] for rows in tasks], [proposals.matrices[rows] for rows in tasks]
            )
            verdicts.update(zip(map(tuple, proposals.pairs[new].tolist()), chain.from_iterable(results), strict=True))
            pairs = np.array(list(verdicts), dtype=np.intp).reshape(-1, 2)
            likenesses = np.array(list(verdicts.values()), dtype=int)
            before, groups = groups, components(len(images), pairs[likenesses > Likeness.NONE])
            # Many near copies fill each other's lists of neighbours, and so hide the rest of their clip.
            if groups.max() == before.max() or np.bincount(groups).max() <= NEIGHBOURS:
                break
    return pairs, likenesses


def _greys(images: Stack) -> np.ndarray:
    return np.concatenate([shrink(brightness(batch), WORKING_SIDE) for batch in images.batches()])
