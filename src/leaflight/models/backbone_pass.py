"""One pass through a backbone, in the precision and memory format that suit the device."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from leaflight.errors import LeaflightError
from leaflight.models import hardware
from leaflight.models.modes import evaluating


class BackbonePass:
    """Turns normalised images into N x F features.

    Attributes:
        replay: Runs in the backbone's place while a callback has set it.
        stored: The same, for a whole fit.
    """

    def __init__(self, backbone: nn.Module) -> None:
        self.replay: Callable[[nn.Module, Tensor], Tensor] | None = None
        self.stored: Callable[[nn.Module, Tensor], Tensor] | None = None
        self._norms_with_activation = [
            name
            for name, module in backbone.named_modules()
            if isinstance(module, nn.BatchNorm2d) and hasattr(module, "act") and hasattr(module, "drop")
        ]

    def __call__(self, backbone: nn.Module, images: Tensor, bfloat16: bool | None) -> Tensor:
        self._keep_activations(backbone)
        images = images.contiguous(memory_format=hardware.memory_format(images.device))
        with hardware.mixed_precision(images, bfloat16):
            shortcut = self.replay or self.stored
            features = backbone(images) if shortcut is None else shortcut(backbone, images)
        features = features.to(images.dtype)
        return features.mean(dim=(2, 3)) if features.ndim == 4 else features

    def _keep_activations(self, backbone: nn.Module) -> None:
        """timm puts some activations inside batch norms, where torch's `sync_batchnorm` leaves them unused.

        Lightning converts the norms before training and back after it, and has no hook for either.
        """
        for name in self._norms_with_activation:
            norm: Any = backbone.get_submodule(name)
            if isinstance(norm, nn.BatchNorm2d) or not hasattr(norm, "act") or hasattr(norm, "activation_hook"):
                return
            if not type(norm).__module__.startswith("timm."):
                norm.activation_hook = norm.register_forward_hook(_activated)


def _activated(norm: Any, inputs: object, output: Tensor) -> Tensor:
    return norm.act(norm.drop(output))


def feature_count(backbone: nn.Module, size: int) -> int:
    """How many features a backbone gives for images of this side."""
    if isinstance(count := getattr(backbone, "feature_count", None), int):
        return count
    weight = next(backbone.parameters(), torch.empty(0))
    try:
        with evaluating(backbone):
            return backbone(weight.new_zeros(1, 3, size, size)).shape[1]
    except (RuntimeError, AssertionError) as error:
        raise LeaflightError(f"The backbone cannot take images of {size} pixels: {error}") from error
