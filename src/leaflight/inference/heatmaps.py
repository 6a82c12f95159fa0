"""Where in an image a model sees a class: Grad-CAM, which suits any backbone, or the influence of a `local_layer`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from leaflight.data.contract import as_bytes, as_floats
from leaflight.models.classifier import ImageClassifier

BATCH_SIZE = 8
# A transformer's sequence starts with up to this many tokens that are not patches.
MOST_PREFIX_TOKENS = 8


def heat_maps(model: ImageClassifier, inputs: Sequence[Any], classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The uint8 N x H x W x 3 pixels that the network sees, and N x H x W maps of where it sees each one's class.

    `inputs` are the arguments of the model's `forward`, on its device, for one image or more.
    """
    starts = range(0, len(classes), BATCH_SIZE)
    chunks = ([each[start : start + BATCH_SIZE] for each in (classes, *inputs)] for start in starts)
    pixels, maps = zip(*(_heat_maps(model, *chunk) for chunk in chunks), strict=True)
    return np.concatenate(pixels), np.concatenate(maps)


def overlay(pixels: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """The images dimmed to grey where the model does not look, and tinted from red to yellow where it does."""
    heat = maps[..., None]
    tint = np.concatenate([np.ones_like(heat), heat**2, np.zeros_like(heat)], axis=-1) * 255
    return (pixels.mean(axis=-1, keepdims=True) * (0.7 - 0.3 * heat) + 0.6 * heat * tint).astype(np.uint8)


@torch.inference_mode(False)
@torch.enable_grad()
def _heat_maps(model: ImageClassifier, classes: np.ndarray, *inputs: Any) -> tuple[np.ndarray, np.ndarray]:
    seen: list[Tensor] = []
    outputs: list[Tensor] = []

    def start(module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        # Gradients start here, so that neither frozen weights nor a transform without a gradient can stop them.
        seen.append(inputs[0].detach().clone().requires_grad_())
        return seen[-1]

    def keep(module: nn.Module, inputs: object, output: object) -> None:
        found = _as_map(output) if isinstance(output, Tensor) and output.requires_grad else None
        # The last maps of the tiniest images have too few cells to point at anything.
        least_side = 5 if 16 < model.image_size <= 32 else 2
        if isinstance(output, Tensor) and found is not None and found.shape[-1] >= least_side:
            outputs.append(output)

    local = getattr(model.backbone, "local_layer", None)
    hooks = [module.register_forward_hook(keep) for module in ([local] if local else model.backbone.modules())]
    hooks.append(model.normalisation.register_forward_pre_hook(start))
    try:
        logits = model(*(each.clone() if isinstance(each, Tensor) else each for each in inputs)).float()
    finally:
        for hook in hooks:
            hook.remove()
    images = seen[0] if seen else inputs[0]
    pixels = _viewable(images.detach())
    if not logits.requires_grad:
        return pixels, np.zeros(pixels.shape[:3], np.float32)
    if model.labels.exclusive:
        logits = logits - logits.mean(dim=1, keepdim=True)  # What raises every class alike favours none.
    chosen = logits[torch.arange(len(images)), torch.as_tensor(classes)].sum()
    heat = _influence(chosen, outputs[0]) if local and outputs else None
    # The last map that the score depends on. In a transformer that reads its class token, the final patches are unused.
    for output in reversed(outputs if heat is None else []):
        (gradient,) = torch.autograd.grad(chosen, output, retain_graph=True, materialize_grads=True)
        slopes, activations = _as_map(gradient), _as_map(output.detach())
        if slopes is not None and activations is not None and slopes.any():
            heat = (slopes.float().mean(dim=(2, 3), keepdim=True) * activations).sum(dim=1, keepdim=True)
            break
    if heat is None:  # A network with no maps, such as an MLP, can only show which pixels sway it.
        slopes = torch.autograd.grad(chosen, images, materialize_grads=True)[0] if seen else torch.zeros_like(images)
        heat = slopes.abs().sum(dim=1, keepdim=True)
    heat = F.interpolate(heat.float(), size=pixels.shape[1:3], mode="bilinear")[:, 0]
    # Measured from the map's mean, since a norm after the map makes its level arbitrary.
    heat = (heat - heat.mean(dim=(1, 2), keepdim=True)).relu()
    return pixels, (heat / heat.amax(dim=(1, 2), keepdim=True).clamp(min=1e-20)).cpu().numpy()


def _influence(score: Tensor, tokens: Tensor) -> Tensor:
    """How strongly each place sways a score, either way."""
    sizes: Any = _as_map(torch.autograd.grad(score, tokens)[0] * tokens.detach())
    # Single patches are noisy.
    return F.avg_pool2d(sizes.float().norm(dim=1, keepdim=True), 3, stride=1, padding=1, count_include_pad=False)


def _viewable(images: Tensor) -> np.ndarray:
    """Bytes of the first three channels, stretched into range if the user's code took them out of it."""
    images = as_floats(images)[:, : 3 if images.shape[1] > 2 else 1]
    low, high = images.min().clamp(max=0), images.max().clamp(min=1)
    return as_bytes((images - low) / (high - low)).numpy()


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
