"""The layer that gives a backbone pixels with the statistics that it expects."""

import numpy as np
import torch
from torch import Tensor, nn

from leaflight.data.imageset import ImageSet
from leaflight.errors import LeaflightError


class Normalisation(nn.Module):
    """Subtracts a mean and divides by a deviation: the backbone's own, or with `side` a mean for each pixel."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: nn.Module, side: int | None = None) -> None:
        super().__init__()
        mean, std = (0.0, 1.0) if side else (getattr(backbone, name, 0.5) for name in ("mean", "std"))
        self.register_buffer("mean", torch.as_tensor(mean).view(-1, 1, 1).expand(3, side or 1, side or 1).clone())
        self.register_buffer("std", torch.as_tensor(std).view(-1, 1, 1).expand(3, 1, 1).clone())

    def forward(self, images: Tensor) -> Tensor:
        if images.ndim != 4 or images.shape[1] not in (1, 3):
            raise LeaflightError(f"Images must be N x 3 x H x W, not {tuple(images.shape)}.")
        return (images.to(self.mean.dtype) - self.mean) / self.std

    def centre_on(self, images: ImageSet) -> None:
        """Take each pixel's mean from these images."""
        chunks = np.array_split(np.arange(len(images)), len(images) // 64 + 1)
        total = sum(images.pixels(rows).sum(axis=0, dtype=np.float64) for rows in chunks)
        self.mean.copy_(torch.as_tensor(total / len(images) / 255).permute(2, 0, 1))
