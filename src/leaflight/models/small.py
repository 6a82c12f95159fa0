"""The convolutional network for tiny images."""

import math
from dataclasses import replace

from torch import nn

from leaflight.models.recipe import FROM_SCRATCH


class SmallConvNet(nn.Sequential):
    """Five convolutions for images of up to about 64 pixels, trained from scratch.

    Args:
        image_size: The images' side.
        pretrained: Ignored: there are no such weights.
        width: The channels of the first layer; later ones have two and four times as many.
    """

    from_scratch = replayable = True
    # Smoothing spares it a sixth of its mistakes.
    scratch_recipe = replace(FROM_SCRATCH, optimizer="muon", lr=3e-2, label_smoothing=0.1, min_epochs=4)

    def __init__(self, *, image_size: int, pretrained: bool, width: int = 32) -> None:
        # Halving the image in the first convolution spares the work of a layer at full size.
        stride = 2 if image_size > 16 else 1
        side = math.ceil(image_size / stride)
        # Unpadded convolutions are cheaper, but would use up a smaller map, and shift a larger one's heat map.
        padding = 0 if 14 <= side <= 16 else 1
        super().__init__(
            *_layer(nn.Conv2d(3, width, 5, stride, padding=2, bias=False), pool=False),
            *_layer(nn.Conv2d(width, 2 * width, 3, padding=padding, bias=False), pool=True),
            *_layer(nn.Conv2d(2 * width, 2 * width, 3, padding=1, bias=False), pool=side >= 26),
            *_layer(nn.Conv2d(2 * width, 4 * width, 3, padding=padding, bias=False), pool=True),
            *_layer(nn.Conv2d(4 * width, 4 * width, 2 + padding, padding=padding, bias=False), pool=False),
        )


def _layer(convolution: nn.Conv2d, *, pool: bool) -> list[nn.Module]:
    # Pooling before the norm and the activation leaves them a quarter of the work.
    pooling = [nn.MaxPool2d(2, ceil_mode=True)] if pool else []
    return [convolution, *pooling, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(inplace=True)]
