"""Random changes to whole batches, on the device that holds them."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.transforms import v2

from leaflight.data.contract import as_floats
from leaflight.data.warp import to_device, warp


@dataclass(eq=False)
class Augmentation(nn.Module):
    """Geometry in one warp, then light and colour, from uint8 or float N x 3 x H x W images to floats from 0 to 1.

    Each amount is the most that an image can change. Random numbers are drawn on the host and shapes never vary, so
    the device is neither waited for nor made to compile again.

    Args:
        rotation: Degrees, either way.
        shear: Degrees, either way.
        zoom: The smallest and largest magnification.
        shift: A share of the side, either way.
        brightness: The share by which pixels are scaled, either way.
        contrast: The same for contrast.
        mirror: Flip half of the images left to right.
        upside_down: Flip half of the images top to bottom.
        edges: What fills the corners: `reflection`, or `border` to repeat edge pixels.
    """

    rotation: float = 0.0
    shear: float = 0.0
    zoom: tuple[float, float] = (1.0, 1.0)
    shift: float = 0.0
    brightness: float = 0.0
    contrast: float = 0.0
    mirror: bool = False
    upside_down: bool = False
    edges: str = "reflection"

    def __post_init__(self) -> None:
        super().__init__()

    def forward(self, images: Tensor) -> Tensor:
        count, unit = len(images), 1 / 255 if images.dtype == torch.uint8 else 1
        contrast, brightness = (1 + _either_way(most, count, 1, 1, 1) for most in (self.contrast, self.brightness))
        gain, lift = to_device(unit * brightness * torch.stack([contrast, 1 - contrast]), images.device)
        # Half precision would move pixels by a visible amount.
        with torch.autocast(images.device.type, enabled=False):
            images = warp(images, self._matrices(count), self.edges)
        # Contrast about each image's mean, brightness and the unit are one multiplication and one addition.
        offset = lift * images.mean(dim=(1, 2, 3), keepdim=True)
        return images.mul_(gain).add_(offset).clamp_(0, 1)

    def _matrices(self, count: int) -> Tensor:
        """For each image, the map from output to input coordinates, which run from -1 to 1."""
        from kornia.geometry import get_affine_matrix2d  # Slow to import, and prediction never needs it.

        flips = torch.tensor([self.mirror, self.upside_down]) & (torch.rand(count, 2) < 0.5)
        matrices = get_affine_matrix2d(
            translations=_either_way(2 * self.shift, count, 2),
            center=torch.zeros(count, 2),
            scale=(1 - 2 * flips.float()) / torch.empty(count, 1).uniform_(*self.zoom),
            angle=_either_way(self.rotation, count),
            sx=_either_way(self.shear, count).deg2rad(),
        )
        return matrices[:, :2]


def _either_way(most: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(-most, most)


PRESETS: dict[str, dict[str, Any]] = {
    "photo": {"rotation": 15, "zoom": (1, 1.25), "shift": 0.04, "brightness": 0.15, "contrast": 0.15},
    "glyph": {"rotation": 12, "shear": 8, "zoom": (0.9, 1.1), "shift": 0.07, "edges": "border"},
    "notebook": {
        "rotation": 45,
        "shear": 0.25,
        "zoom": (0.8, 4 / 3),
        "shift": 0.25,
        "brightness": 0.5,
        "edges": "border",
    },
}


def preset(name: str, mirror: bool, upside_down: bool) -> Augmentation:
    """The augmentation of this name: `photo`, `glyph` for digits and characters, or the leaf `notebook`'s."""
    return Augmentation(**PRESETS[name], mirror=mirror, upside_down=upside_down)


@torch.no_grad()
def augmented(images: Tensor, augmentation: nn.Module | None) -> Tensor:
    """A batch of uint8 or float images after any module, or none."""
    if type(augmentation) is not Augmentation:
        images = as_floats(images)  # Only the stock module takes bytes, from which it is faster.
    return images if augmentation is None else augmentation.to(images.device)(images)


def mixer(mixup: float, cutmix: float) -> nn.Module | None:
    """MixUp, CutMix or either at random, for images with a matrix of targets. These serve multilabel tasks too."""
    choices = [kind(alpha=alpha) for kind, alpha in ((v2.MixUp, mixup), (v2.CutMix, cutmix)) if alpha]
    return v2.RandomChoice(choices) if choices else None
