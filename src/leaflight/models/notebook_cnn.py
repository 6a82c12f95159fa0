"""The convolutional network of the Plant Pathology notebook."""

import math
from dataclasses import replace
from itertools import pairwise

from torch import nn

from leaflight.errors import LeaflightError
from leaflight.models.recipe import FROM_SCRATCH

# Each block's two channel counts, as multiples of the width, and its kernel.
BLOCKS = ((1, 4, 5), (1, 4, 3), (4, 16, 5), (4, 16, 3))
DENSE_WIDTHS = (300, 200, 100)
# The convolutions are unpadded, so a smaller image runs out before the last of them.
LEAST_SIDE = 81


class NotebookCNN(nn.Sequential):
    """Four blocks of two unpadded convolutions, then three dense layers.

    Args:
        image_size: The images' side: 81 pixels or more.
        pretrained: Ignored: there are no such weights.
        width: The channels of the first convolution; later ones have up to 16 times as many.
        dropout: The share of units left out after each block and each dense layer.
    """

    from_scratch = replayable = True
    scratch_recipe = replace(FROM_SCRATCH, lr=4e-3)
    mean, std = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)

    def __init__(self, *, image_size: int, pretrained: bool, width: int = 32, dropout: float = 0.25) -> None:
        if image_size < LEAST_SIDE:
            raise LeaflightError(
                f"notebook_cnn needs images of {LEAST_SIDE} pixels or more, not {image_size}. Raise --data.image_size."
            )
        layers: list[nn.Module] = []
        channels, side = 3, image_size
        for *multiples, kernel in BLOCKS:
            for multiple in multiples:
                norm = nn.BatchNorm2d(multiple * width)
                norm.weight.requires_grad_(False)  # The notebook's norms shift, but do not scale.
                layers += [nn.Conv2d(channels, multiple * width, kernel), nn.ReLU(), norm]
                channels, side = multiple * width, side - kernel + 1
            layers += [nn.MaxPool2d(2, ceil_mode=True), nn.Dropout(dropout)]
            side = math.ceil(side / 2)
        layers.append(nn.Flatten())
        for inputs, outputs in pairwise([channels * side**2, *DENSE_WIDTHS]):
            layers += [nn.Linear(inputs, outputs), nn.ReLU(), nn.BatchNorm1d(outputs), nn.Dropout(dropout)]
        super().__init__(*layers)
