"""Grad-CAM: where in an image a model sees a class. It needs no knowledge of the backbone's layers."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from leaflight.data.batches import as_tensor
from leaflight.models.classifier import ImageClassifier

BATCH_SIZE = 8
# A transformer's sequence starts with up to this many tokens that are not patches.
MOST_PREFIX_TOKENS = 8


def heat_maps(model: ImageClassifier, pixels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """N x H x W maps from 0 to 1, for uint8 N x H x W x 3 pixels and a class number for each image."""
    maps = [
        _heat_maps(model, pixels[start : start + BATCH_SIZE], classes[start : start + BATCH_SIZE])
        for start in range(0, len(pixels), BATCH_SIZE)
    ]
    return np.concatenate(maps) if maps else np.empty(pixels.shape[:3], np.float32)


def overlay(pixels: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """The images dimmed to grey where the model does not look, and tinted from red to yellow where it does."""
    heat = maps[..., None]
    tint = np.concatenate([np.ones_like(heat), heat**2, np.zeros_like(heat)], axis=-1) * 255
    return (pixels.mean(axis=-1, keepdims=True) * (0.7 - 0.3 * heat) + 0.6 * heat * tint).astype(np.uint8)


@torch.inference_mode(False)
@torch.enable_grad()
def _heat_maps(model: ImageClassifier, pixels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    images = (as_tensor(pixels).to(model.mean.device) / 255).requires_grad_()
    outputs: list[Tensor] = []
    # The last maps of the tiniest images have too few cells to point at anything.
    least_side = 5 if 16 < pixels.shape[1] <= 32 else 2

    def keep(module: nn.Module, inputs: object, output: object) -> None:
        found = _as_map(output) if isinstance(output, Tensor) and output.requires_grad else None
        if isinstance(output, Tensor) and found is not None and found.shape[-1] >= least_side:
            outputs.append(output)

    hooks = [module.register_forward_hook(keep) for module in model.backbone.modules()]
    try:
        logits = model(images).float()
    finally:
        for hook in hooks:
            hook.remove()
    if model.labels.exclusive:
        logits = logits - logits.mean(dim=1, keepdim=True)  # What raises every class alike favours none.
    chosen = logits[torch.arange(len(images)), torch.as_tensor(classes)].sum()
    heat = None
    # The last map that the score depends on. In a transformer that reads its class token, the final patches are unused.
    for output in reversed(outputs):
        (gradient,) = torch.autograd.grad(chosen, output, retain_graph=True, materialize_grads=True)
        slopes, activations = _as_map(gradient), _as_map(output.detach())
        if slopes is not None and activations is not None and slopes.any():
            heat = (slopes.float().mean(dim=(2, 3), keepdim=True) * activations).sum(dim=1, keepdim=True)
            break
    if heat is None:  # A network with no maps, such as an MLP, can only show which pixels sway it.
        heat = torch.autograd.grad(chosen, images)[0].abs().sum(dim=1, keepdim=True)
    heat = F.interpolate(heat, size=pixels.shape[1:3], mode="bilinear")[:, 0]
    # Measured from the map's mean, since a norm after the map makes its level arbitrary.
    heat = (heat - heat.mean(dim=(1, 2), keepdim=True)).relu()
    return (heat / heat.amax(dim=(1, 2), keepdim=True).clamp(min=1e-20)).cpu().numpy()


def _as_map(output: Tensor) -> Tensor | None:
    """An output as N x C x h x h, whether it has its channels first or last or is a sequence of tokens."""
    if output.ndim == 4 and output.shape[2] == output.shape[3] > 1:
        return output
    if output.ndim == 4 and output.shape[1] == output.shape[2] > 1:
        return output.permute(0, 3, 1, 2)
    if (
        output.ndim == 3
        and (side := math.isqrt(output.shape[1])) > 1
        and output.shape[1] - side**2 <= MOST_PREFIX_TOKENS
    ):
        return output[:, -(side**2) :].transpose(1, 2).unflatten(2, (side, side))
    return None
