"""Pretrained features of images, for exploration and baselines."""

import numpy as np
from lightning import Fabric

from leaflight.data.imageset import ImageSet
from leaflight.inference.network import map_images
from leaflight.models.classifier import ImageClassifier


def pretrained_features(images: ImageSet, backbone: str) -> np.ndarray:
    """N x F float32 features from a backbone's published weights, computed on the best single device."""
    device = Fabric(devices=1).device
    # The classes are a formality: only the backbone and its normalisation are used.
    model = ImageClassifier("binary", ["no", "yes"], backbone, image_size=images.preprocessing.size)
    return map_images(model.to(device).eval().features, images, device)
