"""Decide from the pixels whether mirroring an image keeps its class."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from leaflight.data import lopsidedness
from leaflight.data.imageset import ImageSet
from leaflight.data.layouts.names import words
from leaflight.data.options import DataOptions
from leaflight.data.pixel_choices import classes_in_turn
from leaflight.data.quarter_turns import turned_pair
from leaflight.sizes import TINY_SIDE

SAMPLE, LEAST_PER_CLASS, MOST_CLASSES = 256, 5, 200
# The classes that look most directional in that sample are looked at again, with more of their images.
SUSPECTS, SUSPECT_SAMPLE = 6, 128
CHUNK_PIXELS = 32 * 224**2
# Mean difference between channels, of 255, below which a set counts as grey.
LEAST_COLOUR = 4
# The share of an image in one tone, above which it counts as a mark on a plain ground.
MOST_PLAIN = 0.5
# The mean cosines from which a class leans one way, and two lean opposite ways. Lighting and the habits of a
# photographer give less than these, however many images show them: up to 0.17 in the layout of leaves.
LEAST_COSINES = {"shapes": (0.06, 0.015), "coloured shapes": (0.08, 0.02), "layout": (0.4, 0.1)}
MIRRORED_WORDS = (("left", "right"), ("clockwise", "anticlockwise"), ("clockwise", "counterclockwise"), ("cw", "ccw"))


@dataclass(frozen=True)
class Flips:
    """Which flips keep an image's class, and the reason for the choice of `mirror`."""

    mirror: bool
    reason: str
    upside_down: bool = False

    def __str__(self) -> str:
        turned = "; turned upside down" if self.upside_down else ""
        return f"{'mirrored' if self.mirror else 'not mirrored'}, as {self.reason}{turned}"


def choose_flips(options: DataOptions, images: Callable[[], ImageSet], classes: Sequence[str]) -> Flips:
    """The flips of augmentation and of test-time views. The training `images` are fetched only if they decide."""
    as_notebook = options.augment == "notebook"
    if options.mirror is not None:
        flips = Flips(options.mirror, "--data.mirror says")
    elif as_notebook:
        flips = Flips(True, "the notebook's augmentation does")
    else:
        flips = _from_pixels(images(), classes)
    return replace(flips, upside_down=as_notebook if options.upside_down is None else options.upside_down)


def _from_pixels(images: ImageSet, classes: Sequence[str]) -> Flips:
    """Writing is never mirrored, which rules out tiny, grey and plain images. Photos are, unless a class leans."""
    if images.preprocessing.size <= TINY_SIDE:
        return Flips(False, "tiny images may be characters")
    targets = np.asarray(images.manifest.targets)
    largest = np.sort(np.argsort(-targets.sum(axis=0), kind="stable")[:MOST_CLASSES])
    targets, names = targets[:, largest], [classes[column] for column in largest]
    rows = classes_in_turn(targets, max(SAMPLE, LEAST_PER_CLASS * len(names)))
    measures = _measure(images, rows)
    if measures["colour"].mean() < LEAST_COLOUR:
        return Flips(False, "grey images may be writing or scans")
    if np.median(measures["plain"]) > MOST_PLAIN:
        return Flips(False, "marks on a plain ground may be characters")

    suspicion = np.max([_Agreement.of(measures[kind], targets[rows]).suspicion for kind in LEAST_COSINES], axis=0)
    suspects = np.argsort(-suspicion)[:SUSPECTS]
    unseen = np.setdiff1d(np.flatnonzero(targets[:, suspects].any(axis=1)), rows)
    if len(unseen):
        further = unseen[classes_in_turn(targets[np.ix_(unseen, suspects)], SUSPECT_SAMPLE)]
        measures = {name: np.concatenate([measures[name], more]) for name, more in _measure(images, further).items()}
        rows = np.concatenate([rows, further])
    for kind, least_cosines in LEAST_COSINES.items():
        if reason := _Agreement.of(measures[kind], targets[rows]).direction(names, *least_cosines):
            return Flips(False, reason)
    if pair := turned_pair(measures["stance"], measures["looks"], targets[rows]):
        return Flips(False, f"{names[pair[0]]} and {names[pair[1]]} are a quarter turn apart")
    # The labels may know what the pixels hardly show, such as which eye or hand is pictured.
    said = {word for name in classes for word in words(name)}
    if sides := next((pair for pair in MIRRORED_WORDS if said.issuperset(pair)), None):
        return Flips(False, f"the classes tell {sides[0]} from {sides[1]}")
    return Flips(True, "no class leans left or right")


def _measure(images: ImageSet, rows: np.ndarray) -> dict[str, np.ndarray]:
    chunks = []
    step = max(1, min(32, CHUNK_PIXELS // images.preprocessing.size**2))
    for start in range(0, len(rows), step):
        pixels = torch.from_numpy(images.pixels(rows[start : start + step])).permute(0, 3, 1, 2)
        # Not averaged, which would make a fine texture look plain.
        sparse = pixels[..., :: pixels.shape[2] // 32, :: pixels.shape[3] // 32].float().flatten(2)
        grey = sparse.mean(dim=1)
        small = F.interpolate(pixels, lopsidedness.SIDE, mode="bilinear", antialias=True).contiguous().float()
        chunks.append(
            {
                "colour": (sparse - grey[:, None]).abs().mean(dim=(1, 2)),
                "plain": ((grey - grey.median(dim=1, keepdim=True).values).abs() < 8).float().mean(dim=1),
                "shapes": lopsidedness.of_shapes(small),
                # Without light and shade, a painted sign stands out from a cluttered scene.
                "coloured shapes": lopsidedness.of_shapes(small - small.mean(dim=1, keepdim=True)),
                "layout": lopsidedness.of_layout(small),
                "stance": lopsidedness.stance(small),
                "looks": lopsidedness.looks(small),
            }
        )
    return {name: torch.cat([chunk[name] for chunk in chunks]).float().numpy() for name in chunks[0]}


class _Agreement(NamedTuple):
    """Over the pairs of images from each two classes: the sum of their cosines, its variance by chance, and the count.

    Where mirroring means nothing, each image is as likely as its mirror image, so each cosine has a random sign.
    """

    sums: np.ndarray
    variances: np.ndarray
    pairs: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, targets: np.ndarray) -> "_Agreement":
        directions = features / (np.sqrt(np.square(features).mean(axis=0)) + 1e-6)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-6
        cosines, members = directions @ directions.T, targets.astype(np.float32)
        np.fill_diagonal(cosines, 0)
        counts = members.sum(axis=0)
        tables = (
            members.T @ cosines @ members,
            members.T @ cosines**2 @ members,
            np.outer(counts, counts) - members.T @ members,
        )
        once = 1 - np.eye(len(counts)) / 2  # Within a class, each pair was counted in both orders.
        return cls(*(table * once for table in tables))

    @property
    def opposition(self) -> np.ndarray:
        """For each two classes, by how many standard deviations the one is the mirror image of the other."""
        own_sums, own_variances = self.sums.diagonal(), self.variances.diagonal()
        across = _deviations(-self.sums, self.variances)
        # As one class, with the second mirrored, few images have twice the pairs to show it.
        merged = _deviations(
            own_sums + own_sums[:, None] - self.sums, own_variances + own_variances[:, None] + self.variances
        )
        return np.minimum(merged, 1.5 * across) * (1 - np.eye(len(across)))

    @property
    def suspicion(self) -> np.ndarray:
        return np.maximum(self.opposition.max(axis=1), _deviations(self.sums, self.variances).diagonal())

    def direction(self, names: Sequence[str], least_lean: float, least_opposition: float) -> str | None:
        """What shows, beyond chance, that left and right matter."""
        opposition = self.opposition * (-self.sums > least_opposition * self.pairs)
        if opposition.max() > _chance(math.comb(len(names), 2)):
            first, second = sorted(np.unravel_index(opposition.argmax(), opposition.shape))
            return f"{names[first]} and {names[second]} lean opposite ways"
        # Many small classes can show together what none shows alone.
        sums, variances, pairs = (np.append(table.diagonal(), table.trace()) for table in self)
        leans = _deviations(sums, variances) * (sums > least_lean * pairs)
        if leans.max() > _chance(len(leans)):
            return f"{[*names, 'each class'][leans.argmax()]} leans one way"
        return None


def _deviations(sums: np.ndarray, variances: np.ndarray) -> np.ndarray:
    return sums / np.sqrt(variances + 1e-9)


def _chance(tests: int) -> float:
    """The deviations that the largest of so many tests seldom reaches. Sums of cosines have an exponential tail."""
    return 3.8 + 0.5 * math.log(max(1, tests))
