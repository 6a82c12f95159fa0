"""Pretrained features of images, for exploration and baselines."""

import numpy as np
from lightning import Fabric
from torch import Tensor
from tqdm.auto import tqdm

from leaflight.data.imageset import ImageSet
from leaflight.data.loaders import map_batches
from leaflight.inference.loop import set_loader
from leaflight.models.backbones import PHOTO_BACKBONE
from leaflight.models.classifier import ImageClassifier
from leaflight.sizes import TINY_SIDE


def choose_network(size: int, backbone: str | None, pretrained: bool) -> tuple[ImageClassifier | None, str]:
    """The feature network, if one is of use, and a sentence that says which or why not."""
    if not pretrained:
        return None, "Pretrained features are left out, as --model.pretrained is false."
    if backbone is None and size <= TINY_SIDE:
        return None, "Pretrained features are left out, as the images are tiny. --model.backbone adds them."
    backbone = backbone or PHOTO_BACKBONE
    if not (network := feature_network(backbone, size)).is_pretrained:
        return None, f"Pretrained features are left out, as {backbone} has no published weights."
    return network, f"The pretrained features are those of {backbone}."


def feature_network(backbone: str, image_size: int) -> ImageClassifier:
    """A backbone with its published weights, on the best single device."""
    # The classes are a formality: only the backbone and its normalisation are used.
    model = ImageClassifier("binary", ["no", "yes"], backbone, image_size=image_size)
    return model.to(Fabric(devices=1).device).eval()


def network_features(images: ImageSet, network: ImageClassifier) -> np.ndarray:
    """N x F float32 features, with a progress bar in a terminal."""
    with tqdm(total=len(images), desc="Features", unit=" images", leave=False, disable=None) as bar:

        def features(batch: list[Tensor]) -> list[Tensor]:
            bar.update(len(batch[0]))
            return [network.features(batch[0].to(network.device))]

        return map_batches(features, set_loader(None, images, network), range(len(images)))[0].numpy()
