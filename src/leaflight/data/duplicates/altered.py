"""Finding cropped, turned, mirrored and recoloured copies, and other pictures of the very same scene."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from joblib import cpu_count

from leaflight.data.duplicates.landmarks import Projection, landmarks, propose
from leaflight.data.duplicates.overlay import LEAST_SIDE, WORKING_SIDE, Likeness, likeness
from leaflight.data.duplicates.stack import Stack, brightness, shrink

PROJECTION_SAMPLE = 64
PAIRS_A_TASK = 16


def altered_pairs(images: Stack) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of positions that are copies, and pairs that at least show one scene."""
    if images.size < LEAST_SIDE or len(images) < 2:
        return np.empty((0, 2), dtype=np.intp), np.empty((0, 2), dtype=np.intp)
    sample = images.take(np.arange(0, len(images), len(images) // PROJECTION_SAMPLE + 1))
    project = Projection(np.concatenate([landmarks(grey)[1] for piece in sample.pieces() for grey in _greys(piece)]))

    def describe(piece: Stack) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        return [(frames, *project(looks)) for frames, looks in map(landmarks, _greys(piece))]

    def compare(start: int) -> list[Likeness]:
        pairs, matrices = (each[start : start + PAIRS_A_TASK] for each in (proposals.pairs, proposals.matrices))
        return list(map(likeness, _greys(images.take(pairs[:, 0])), _greys(images.take(pairs[:, 1])), matrices))

    with ThreadPoolExecutor(cpu_count()) as pool:
        described = (each for piece in pool.map(describe, images.pieces()) for each in piece)
        proposals = propose(described, min(images.size, WORKING_SIDE))
        tasks = pool.map(compare, range(0, len(proposals.pairs), PAIRS_A_TASK))
        found = np.array([each for task in tasks for each in task], dtype=int)
    return proposals.pairs[found == Likeness.COPY], proposals.pairs[found >= Likeness.SCENE]


def _greys(images: Stack) -> np.ndarray:
    return np.concatenate([shrink(brightness(batch), WORKING_SIDE) for batch in images.batches()])
