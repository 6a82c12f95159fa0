"""Which images are one picture, or pictures of one scene, going by their pixels alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from xxhash import xxh3_64_intdigest

from leaflight.data.duplicates.aligned import COARSE_SIDE, aligned_pairs
from leaflight.data.duplicates.altered import altered_pairs
from leaflight.data.duplicates.overlay import LEAST_SIDE, WORKING_SIDE, Likeness
from leaflight.data.duplicates.stack import Stack, shrink
from leaflight.data.imageset import ImageSet
from leaflight.data.pixel_choices import native_size
from leaflight.errors import LeaflightError
from leaflight.linking import components, confined

# A longer chain of copies is a clip, whose ends may have little in common.
MOST_COPIES = 30
# No more images than this stay together, even if they are a whole class.
FEW = 10
# Where more of the images that agree only in outline have other labels, the fine detail is what matters.
MOST_DIFFERING_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Relatives:
    """Four numbers for each image, which ever more images share.

    Attributes:
        identical: Images with the same pixels.
        copies: Copies of one picture: saved again, resized, mirrored, turned or cropped.
        scenes: Copies, and other frames or exposures of the same view, as far as that leaves something to split.
        lookalikes: The same, also where they make up a whole class or most of the set.
    """

    identical: np.ndarray
    copies: np.ndarray
    scenes: np.ndarray
    lookalikes: np.ndarray


def find_relatives(sets: Sequence[ImageSet]) -> Relatives:
    """The relatives among the images of these sets, taken one after another."""
    if len({images.preprocessing.size for images in sets}) > 1:
        raise LeaflightError("Sets can be searched for duplicates together only if they have one image size.")
    if not (sets := [images for images in sets if len(images)]):
        return Relatives(*[np.empty(0, dtype=np.intp)] * 4)
    stack, shrunken, checksums = Stack.of(_in_detail(sets)), [], []
    for batch in stack.batches():
        shrunken.append(shrink(batch, COARSE_SIDE))
        checksums += [xxh3_64_intdigest(image.data) for image in batch]
    _, originals, identical = np.unique(np.array(checksums, np.uint64), return_index=True, return_inverse=True)
    distinct, count = stack.take(originals), len(originals)
    found = aligned_pairs(distinct, np.concatenate(shrunken)[originals]), altered_pairs(distinct)
    pairs, likeness = map(np.concatenate, zip(*found, strict=True))
    targets, outlines = _targets(sets)[originals], pairs[likeness == Likeness.OUTLINE]
    differing = (targets[outlines[:, 0]] != targets[outlines[:, 1]]).any(axis=1).sum()
    least = Likeness.OUTLINE if differing <= MOST_DIFFERING_SHARE * len(outlines) else Likeness.SCENE
    copies, lookalikes = (components(count, pairs[likeness >= each]) for each in (Likeness.COPY, least))
    is_chain = (np.bincount(copies)[copies] > MOST_COPIES) | _is_a_kind(copies, targets)
    copies = np.where(is_chain, count + np.arange(count), copies)
    scenes = np.where(_is_a_kind(lookalikes, targets), count + copies, lookalikes)
    copies, scenes = (np.unique(each, return_inverse=True)[1] for each in (copies, scenes))
    return Relatives(identical, copies[identical], scenes[identical], lookalikes[identical])


def duplicate_groups(*sets: ImageSet) -> np.ndarray:
    """A group number for each row of the sets, taken one after another. Copies and frames of a scene share one."""
    return find_relatives(sets).scenes


def _in_detail(sets: list[ImageSet]) -> list[ImageSet]:
    """The sets, decoded again if training shrinks them further than the search can bear."""
    preprocessing = sets[0].preprocessing
    if preprocessing.size >= WORKING_SIDE:
        return sets
    side = min(native_size(sets[0].manifest), WORKING_SIDE)
    if side <= preprocessing.size or side < LEAST_SIDE:
        return sets
    larger = [ImageSet.load(images.manifest, replace(preprocessing, size=side, isolate=None)) for images in sets]
    return sets if any(images.failures for images in larger) else larger


def _targets(sets: list[ImageSet]) -> np.ndarray:
    """Those of all the images. An unlabelled one has no class."""
    known = [images.manifest.targets for images in sets]
    width = max((each.shape[1] for each in known if each is not None), default=0)
    blanks = (np.zeros((len(images), width), bool) for images in sets)
    return np.concatenate([blank if each is None else each for each, blank in zip(known, blanks, strict=True)])


def _is_a_kind(groups: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Whether each image's group is a kind of picture, such as an empty conveyor belt, that both sides need."""
    sizes, (dominant, confined_share) = np.bincount(groups)[groups], confined(targets, groups)
    is_class = np.isin(groups, dominant) & targets.any(axis=1)
    return ((is_class | (sizes > len(groups) / 2)) & (sizes > FEW)) | (is_class & (confined_share >= 0.5))
