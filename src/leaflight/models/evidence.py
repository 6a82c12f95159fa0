"""Quick measurements on a sample of the training images, which say what kind of network they need."""

import numpy as np
import torch

from leaflight.data.batches import as_tensor
from leaflight.data.imageset import ImageSet
from leaflight.data.pixel_choices import classes_in_turn
from leaflight.labels import LabelSpace
from leaflight.models.backbone_pass import BackbonePass
from leaflight.models.linear_probe import fit_probe
from leaflight.models.normalisation import Normalisation

# Below this side there is no texture for pretrained features to know.
LEAST_PHOTO_SIDE = 20
PIXEL_SAMPLE = 1000
# The share of an image in its commonest tone, above which it is a mark on a ground. Handwritten digits have 0.8.
MOST_PLAIN = 0.65
TONE_WIDTH = 8
LEAST_PIXEL_ACCURACY = 0.9
FEATURE_SAMPLE, FEATURE_SIDE = 384, 112
# All the images, a larger size and some training then remove much of the error that is left.
LEAST_FEATURE_ACCURACY = 0.85


def needs_no_pretraining(images: ImageSet) -> str | None:
    """Why a small network will learn these tiny images from scratch, if it will."""
    if images.preprocessing.size < LEAST_PHOTO_SIDE:
        return "the images are too small to have texture"
    rows, targets = _sample(images, PIXEL_SAMPLE)
    pixels = torch.from_numpy(images.pixels(rows)).float()
    grey = pixels.mean(dim=3).flatten(1)
    plain = ((grey - grey.median(dim=1, keepdim=True).values).abs() < TONE_WIDTH).float().mean(dim=1)
    if plain.median() > MOST_PLAIN:
        return "the images are marks on a plain ground"
    distances = torch.cdist(pixels.flatten(1), pixels.flatten(1)).fill_diagonal_(torch.inf)
    # A copy says nothing of how easy the classes are.
    distances[distances < 0.05 * distances.median()] = torch.inf
    if (targets[distances.argmin(dim=1).numpy()] == targets).all(axis=1).mean() >= LEAST_PIXEL_ACCURACY:
        return "the pixels alone tell the classes apart"
    return None


@torch.no_grad()
def is_easy_for_frozen_features(images: ImageSet, labels: LabelSpace) -> bool:
    """Whether a probe of DINOv2 gets most of a sample right, at a small size. It takes a few seconds on a CPU."""
    from leaflight.models.dinov2 import DinoV2  # Slow to import.

    rows, targets = _sample(images, FEATURE_SAMPLE)
    with torch.random.fork_rng(devices=[]):
        backbone = DinoV2(image_size=images.preprocessing.size, pretrained=True, side=FEATURE_SIDE).eval()
    normalise, run = Normalisation(backbone), BackbonePass(backbone)
    batches = (as_tensor(images.pixels(part)) / 255 for part in np.array_split(rows, -(-len(rows) // 32)))
    features = torch.cat([run(backbone, normalise(batch), None) for batch in batches])
    logits = fit_probe(features, torch.from_numpy(targets), labels, backbone.emphases).left_out
    return bool(
        (labels.decide(labels.activate(logits).numpy()) == targets).all(axis=1).mean() >= LEAST_FEATURE_ACCURACY
    )


def _sample(images: ImageSet, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Equally many of each class, so that a common one does not make the task look easy."""
    targets = np.asarray(images.manifest.targets)
    rows = classes_in_turn(targets, min(most, max(len(targets) // 2, 100)))
    return rows, targets[rows]
