"""How an image differs from its mirror image, as vectors that mirroring reverses, and from its quarter turn."""

import torch
import torch.nn.functional as F
from torch import Tensor

# Edges are found between pixels and pooled into 32 x 32 cells.
SIDE, CELL = 97, 3
# Steps down and across between the cells that are compared. Coarser levels need only the longer ones.
SHORT_STEPS = ((0, 1), (1, 0), (1, 1))
LONG_STEPS = ((0, 2), (2, 0), (2, 2), (1, 2), (2, 1))
LEVELS = 3
# Below 1, so that one bold edge does not drown out the rest.
CONTRAST_POWER = 0.75
COHERENCE_POWER = 6
# What mirroring does to each of the maps of `_edge_maps`.
PARITY = (1, -1, 1, -1, 1)


def of_layout(images: Tensor) -> Tensor:
    """Where light and colour lie in N x 3 x H x W images. It shows things that are always in the same place."""
    thumbnails = F.adaptive_avg_pool2d(images, 8)
    return (thumbnails - thumbnails.flip(3))[..., :4].flatten(1)


def of_shapes(images: Tensor) -> Tensor:
    """Which edges lie beside which, anywhere in N x 3 x `SIDE` x `SIDE` images and in any colours.

    Counting orientations would not do, as both arrows have the same. At the tip of one that points right, though,
    a falling edge lies above a rising one, and in its mirror image below.
    """
    maps = _edge_maps(images)
    maps = maps - maps.mean(dim=(2, 3), keepdim=True)
    maps = F.normalize(maps.flatten(1), dim=1).view_as(maps)
    mirrored = torch.outer(maps.new_tensor(PARITY), maps.new_tensor(PARITY))
    differences = []
    for level in range(LEVELS):
        for down, across in LONG_STEPS if level else SHORT_STEPS + LONG_STEPS:
            pairs = _pairs(maps, down, across)
            opposite = _pairs(maps, down, -across) if down and across else pairs.mT if across else pairs
            differences.append((pairs - mirrored * opposite).flatten(1))
        maps = F.avg_pool2d(maps, 2)
    return torch.cat(differences, dim=1)


def stance(images: Tensor) -> Tensor:
    """From -1, where all the edges of an image are level, to 1, where all are upright."""
    totals = _edge_maps(images).sum(dim=(2, 3))
    return totals[:, 0] / (totals[:, -1] + 1e-6)


def looks(images: Tensor) -> Tensor:
    """Tone, colour, contrast and grain, which no turn changes. They are of the middle, as a turn may leave bars."""
    middle = images[..., SIDE // 4 : -(SIDE // 4), SIDE // 4 : -(SIDE // 4)]
    grey = middle.mean(dim=1)
    grain = grey.diff(dim=1).abs().mean(dim=(1, 2)) + grey.diff(dim=2).abs().mean(dim=(1, 2))
    tints = middle - grey[:, None]
    spreads = torch.stack([grey.std(dim=(1, 2)), tints.abs().mean(dim=(1, 2, 3)), grain], dim=1)
    return torch.column_stack([grey.mean(dim=(1, 2)), tints.mean(dim=(2, 3)), spreads.log1p()])


def _edge_maps(images: Tensor) -> Tensor:
    """Each cell's edge strength, times harmonics of its orientation. They ignore which side is the lighter."""
    falling, rising = images[..., 1:, 1:] - images[..., :-1, :-1], images[..., 1:, :-1] - images[..., :-1, 1:]
    dx, dy = falling - rising, falling + rising
    xx, yy, xy = (F.avg_pool2d(product.sum(dim=1), CELL) for product in (dx * dx, dy * dy, dx * dy))
    energy = torch.hypot(xx - yy, 2 * xy) + 1e-3
    cosine, sine = (xx - yy) / energy, 2 * xy / energy
    coherence = energy / (xx + yy + 1)  # Near 1 on an outline, and low in fur or grass.
    harmonics = (cosine, sine, cosine**2 - sine**2, 2 * cosine * sine, torch.ones_like(sine))
    return torch.stack(harmonics, dim=1) * (energy**CONTRAST_POWER * coherence**COHERENCE_POWER)[:, None]


def _pairs(maps: Tensor, down: int, across: int) -> Tensor:
    """The correlation of each map with each other one a step away."""
    side, left, right = maps.shape[2], max(0, -across), max(0, across)
    here, there = maps[..., : side - down, left : side - right], maps[..., down:, right : side - left]
    return here.flatten(2) @ there.flatten(2).mT
