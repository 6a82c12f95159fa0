"""The convolutional network for tiny images."""

from torch import nn


class SmallConvNet(nn.Sequential):
    """Five convolutions for images of up to about 64 pixels, trained from scratch.

    Args:
        image_size: The images' side.
        pretrained: Ignored: there are no such weights.
        width: The channels of the first layer; later ones have two and four times as many.
    """

    from_scratch = replayable = True

    def __init__(self, *, image_size: int, pretrained: bool, width: int = 32) -> None:
        def layer(inputs: int, outputs: int, *, pool: bool) -> list[nn.Module]:
            # Pooling before the norm and the activation leaves them a quarter of the work.
            pooling = [nn.MaxPool2d(2, ceil_mode=True)] if pool else []
            return [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), *pooling, nn.BatchNorm2d(outputs), nn.ReLU()]

        super().__init__(
            *layer(3, width, pool=image_size > 16),
            *layer(width, 2 * width, pool=True),
            *layer(2 * width, 2 * width, pool=image_size > 40),
            *layer(2 * width, 4 * width, pool=True),
            *layer(4 * width, 4 * width, pool=False),
        )
