"""Decide from the pixels whether mirroring an image keeps its class."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F

from leaflight.data.imageset import ImageSet
from leaflight.data.options import DataOptions
from leaflight.sizes import TINY_SIDE

SAMPLE = 512
# Mean difference between channels, of 255, below which a set counts as grey.
LEAST_COLOUR = 4
# The share of an image in one tone, above which it counts as a mark on a plain ground.
MOST_PLAIN = 0.5
# The share of a class's lopsidedness that its images have in common, above which the class has a direction.
MOST_SHARED = 0.1


@dataclass(frozen=True)
class Flips:
    """Which flips keep an image's class, and the reason for the choice of `mirror`."""

    mirror: bool
    upside_down: bool
    reason: str

    def __str__(self) -> str:
        turned = "; turned upside down" if self.upside_down else ""
        return f"{'mirrored' if self.mirror else 'not mirrored'}, {self.reason}{turned}"


def choose_flips(options: DataOptions, images: Callable[[], ImageSet], classes: Sequence[str]) -> Flips:
    as_notebook = options.augment == "notebook"
    upside_down = as_notebook if options.upside_down is None else options.upside_down
    if options.mirror is not None:
        return Flips(options.mirror, upside_down, "as --data.mirror says")
    if as_notebook:
        return Flips(True, upside_down, "as in the notebook")
    return Flips(safe_to_mirror(images()), upside_down, "as the pixels suggest")


def safe_to_mirror(images: ImageSet) -> bool:
    """Whether left and right may be swapped.

    Writing is never mirrored: that rules out images that are tiny, grey, or marks on a plain ground. Photos are
    mirrored unless some class leans one way, as arrows and road signs do.
    """
    rows = np.sort(np.random.default_rng(0).permutation(len(images))[:SAMPLE])
    side = images.pixels(rows[:1]).shape[1]
    if side <= TINY_SIDE:
        return False
    step = side // 32
    sample = np.concatenate([images.pixels(chunk)[:, ::step, ::step].copy() for chunk in np.array_split(rows, 16)])
    pixels = torch.from_numpy(sample).float()
    grey = pixels.mean(dim=3)
    tones = grey.flatten(1)
    plain = ((tones - tones.median(dim=1, keepdim=True).values).abs() < 8).float().mean(dim=1).median()
    if (pixels - grey[..., None]).abs().mean() < LEAST_COLOUR or plain > MOST_PLAIN:
        return False
    thumbnails = F.adaptive_avg_pool2d(pixels.permute(0, 3, 1, 2), 8)
    assert images.manifest.targets is not None
    classes = torch.from_numpy(images.manifest.targets[rows]).T
    return not _has_direction(thumbnails - thumbnails.flip(3), classes)


def _has_direction(lopsidedness: torch.Tensor, classes: torch.Tensor) -> bool:
    """Whether the images of a class differ from their flipped selves in the same way, beyond chance."""
    directions = F.normalize(lopsidedness.flatten(1), dim=1)
    counts = classes.sum(dim=1)
    pairs = (counts * (counts - 1)).float()
    # The sum of the cosines between all pairs of a class, without forming the pairs.
    agreement = (classes.float() @ directions).square().sum(dim=1) - classes.float() @ directions.square().sum(dim=1)
    # Many small classes can show together what none shows alone.
    pairs, agreement = torch.cat([pairs, pairs.sum()[None]]), torch.cat([agreement, agreement.sum()[None]])
    return bool((agreement > MOST_SHARED * pairs + 2 * pairs.sqrt()).any())
