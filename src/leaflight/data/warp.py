"""One bilinear warp of a batch."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F


def to_device(values: Tensor, device: torch.device) -> Tensor:
    """Copy without waiting, except to MPS, which could read a temporary's memory after it was freed."""
    return values.to(device, non_blocking=device.type != "mps")


def warp(images: Tensor, matrices: Tensor, edges: str) -> Tensor:
    """Resample each image, to floats, through its 2 x 3 map from output to input coordinates from -1 to 1."""
    if images.device.type == "cpu" and images.dtype == torch.uint8:
        return opencv_warp(images, matrices, edges).float()
    images, matrices = images.float(), to_device(matrices, images.device)
    # On XLA `grid_sample` would send every batch back to the host, and on MPS it lacks some edge modes.
    if images.device.type in ("xla", "mps"):
        return gather_warp(images, matrices, edges)
    grid = F.affine_grid(matrices, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode=edges, align_corners=False)


def opencv_warp(images: Tensor, matrices: Tensor, edges: str) -> Tensor:
    """`warp` from bytes to bytes, which on a CPU is several times faster."""
    import cv2  # Prediction never needs it.

    height, width = images.shape[2:]
    to_pixels = np.array([[width / 2, 0, (width - 1) / 2], [0, height / 2, (height - 1) / 2], [0, 0, 1]])
    maps = to_pixels[:2, :2] @ matrices.numpy() @ np.linalg.inv(to_pixels)
    # OpenCV is slow at reflecting pixel by pixel, so each image first gets a margin as wide as its warp reaches.
    reaches = (matrices.abs().sum(dim=2).amax(dim=1).numpy() - 1).clip(0) * max(height, width) / 2
    margins = np.ceil(reaches + 1).astype(int) * (edges == "reflection")
    maps[:, :, 2] += to_pixels[:2, 2] + margins[:, None]
    border = {"reflection": cv2.BORDER_REFLECT, "border": cv2.BORDER_REPLICATE, "zeros": cv2.BORDER_CONSTANT}[edges]
    sources = images.permute(0, 2, 3, 1).contiguous().numpy()
    results = np.empty_like(sources)
    for source, matrix, margin, result in zip(sources, maps, margins.tolist(), results, strict=True):
        widened = cv2.copyMakeBorder(source, margin, margin, margin, margin, border) if margin else source
        cv2.warpAffine(widened, matrix, (width, height), result, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, border)
    return torch.from_numpy(results).permute(0, 3, 1, 2)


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
            # Whole numbers before they are multiplied: with `bf16-true`, XLA's floats are exact only up to 256.
            index = row.long().clamp(max=height - 1) * width + column.long().clamp(max=width - 1)
            pixels = flat.gather(2, index[:, None].expand(count, channels, -1))
            result = result + pixels * (row_weight * column_weight)[:, None]
    return result.view_as(images)
