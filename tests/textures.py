"""Pictures with detail at every scale, as photos have, and the copies that people make of them."""

import numpy as np
from PIL import Image, ImageEnhance, ImageOps


def texture(seed, size=(128, 128)):
    random, total = np.random.default_rng(seed), np.full((size[1], size[0], 3), 128.0)
    for cell, strength in ((32, 0.45), (12, 0.35), (5, 0.25)):
        coarse = random.integers(0, 256, (size[1] // cell + 1, size[0] // cell + 1, 3), dtype=np.uint8)
        total += strength * (np.asarray(Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)) - 128.0)
    return Image.fromarray(total.clip(0, 255).astype(np.uint8))


def versions(image):
    """The picture, then mirrored, turned by a quarter, tilted, cropped, and all at once and brighter."""
    width, height = image.size
    box = (0.15 * width, 0.05 * height, 0.95 * width, 0.85 * height)
    tilted = image.rotate(14, Image.Resampling.BILINEAR)
    everything = ImageEnhance.Brightness(ImageOps.mirror(tilted).crop(box)).enhance(1.15)
    return [image, ImageOps.mirror(image), image.rotate(90, expand=True), tilted, image.crop(box), everything]


def frames(seed, count, step=3, side=96):
    """A clip that pans across a scene."""
    scene = texture(seed, (side + step * count, side))
    return [scene.crop((step * number, 0, step * number + side, side)) for number in range(count)]
