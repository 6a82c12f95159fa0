"""The batch contract: where a batch keeps its images and targets, and the form that images have on the device."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from leaflight.errors import LeaflightError, some

IMAGE_KEYS = ("image", "images", "pixel_values", "x", "img", "input", "inputs")
TARGET_KEYS = ("label", "labels", "target", "targets", "y")


def keys_of(batch: Any) -> tuple[Any, Any]:
    """The positions, or in a mapping the keys, of the images and of the targets. What is not there is None."""
    if isinstance(batch, Mapping):
        images, targets = (next((key for key in keys if key in batch), None) for keys in (IMAGE_KEYS, TARGET_KEYS))
        return images, targets
    if isinstance(batch, Sequence) and batch:
        return 0, 1 if len(batch) > 1 else None
    return None, None


@cache
def extra_arguments(forward: Callable[..., Any]) -> list[str]:
    """The names of the inputs that a model's `forward` takes after the images. One with a default is a setting."""
    others = list(inspect.signature(forward).parameters.values())[2:]
    positional = (each for each in others if each.kind is each.POSITIONAL_OR_KEYWORD)
    return [each.name for each in positional if each.default is each.empty or each.default is None]


def split_batch(batch: Any, extra_names: Sequence[str] = ()) -> tuple[list[Any], Tensor | None]:
    """A batch's images followed by its inputs of these names, and its targets. Any other item is left out.

    A sequence is images, targets, then the further inputs in order. A mapping has them under their names.
    """
    if isinstance(batch, Tensor):
        return [batch], None
    images, targets = keys_of(batch)
    if images is None or not isinstance(batch[images], Tensor):
        found = f"the keys {some(batch)}" if isinstance(batch, Mapping) else f"a {type(batch).__name__} without them"
        raise LeaflightError(
            f"A batch must start with a tensor of images, or hold one under {some(IMAGE_KEYS, 9)}; this has {found}. "
            "For another form, override ImageClassifier.unpack."
        )
    if isinstance(batch, Mapping):
        extras = [batch[name] for name in extra_names if name in batch]
    else:
        extras = list(batch[2 : 2 + len(extra_names)])
    return [batch[images], *extras], None if targets is None else batch[targets]


def with_items(batch: Any, items: Mapping[Any, Any]) -> Any:
    """A batch of the same form in which these positions or keys hold other values."""
    if isinstance(batch, Mapping):
        return {**batch, **items}
    values = [items.get(position, value) for position, value in enumerate(batch)]
    return type(batch)(*values) if hasattr(batch, "_fields") else type(batch)(values)


def as_floats(images: Tensor) -> Tensor:
    """Pixels from 0 to 1."""
    return images / 255 if images.dtype == torch.uint8 else images


def as_bytes(images: Tensor) -> Tensor:
    """N x 3 x H x W or grey images as uint8 N x H x W x 3 on the CPU."""
    levels = (as_floats(images).float() * 255).round().clamp(0, 255).byte()
    return levels.expand(-1, 3, -1, -1).permute(0, 2, 3, 1).contiguous().cpu()
