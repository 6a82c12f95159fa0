"""Test-time augmentation."""

from torch import Tensor
from torch.nn import functional as F

from leaflight.data.contract import as_floats


def views(images: Tensor, mirror: bool, upside_down: bool) -> list[Tensor]:
    """Views for test-time augmentation: the flips that keep the class, or else small shifts."""
    flipped = [images, images.flip(3)] if mirror else [images]
    if upside_down:
        flipped += [view.flip(2) for view in flipped]
    if len(flipped) > 1:
        return flipped
    height, width = images.shape[2:]
    step = max(1, height // 28)
    padded = F.pad(as_floats(images), [step] * 4, mode="replicate")
    corners = [(step, step), (0, step), (2 * step, step), (step, 0), (step, 2 * step)]
    return [padded[:, :, top : top + height, left : left + width] for top, left in corners]
