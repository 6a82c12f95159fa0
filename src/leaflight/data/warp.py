"""One bilinear warp of a batch."""

import torch
from torch import Tensor
from torch.nn import functional as F


def warp(images: Tensor, matrices: Tensor, edges: str) -> Tensor:
    """Resample each image through its 2 x 3 map from output to input coordinates, which run from -1 to 1."""
    # On XLA `grid_sample` would send every batch back to the host, and on MPS it lacks some edge modes.
    if images.device.type in ("xla", "mps"):
        return gather_warp(images, matrices, edges)
    grid = F.affine_grid(matrices, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode=edges, align_corners=False)


def gather_warp(images: Tensor, matrices: Tensor, edges: str) -> Tensor:
    """`warp` in arithmetic and `gather` alone, which every device has."""
    count, channels, height, width = images.shape
    across, down = ((torch.arange(side, device=images.device) * 2 + 1) / side - 1 for side in (width, height))
    grid = matrices[:, :, 0, None, None] * across + matrices[:, :, 1, None, None] * down[:, None]
    grid = (grid + matrices[:, :, 2, None, None]).flatten(2)
    if edges == "reflection":
        grid = ((grid - 1) - 4 * ((grid - 1) / 4).floor() - 2).abs() - 1
    x, y = ((((grid[:, axis] + 1) * side - 1) / 2).clamp(0, side - 1) for axis, side in enumerate((width, height)))
    left, top, flat = x.floor(), y.floor(), images.flatten(2)
    result = torch.zeros_like(flat)
    for row, row_weight in ((top, top + 1 - y), (top + 1, y - top)):
        for column, column_weight in ((left, left + 1 - x), (left + 1, x - left)):
            index = (row.clamp(max=height - 1) * width + column.clamp(max=width - 1)).long()
            pixels = flat.gather(2, index[:, None].expand(count, channels, -1))
            result = result + pixels * (row_weight * column_weight)[:, None]
    return result.view_as(images)
