"""What a trained model makes of a made-up image, by which a reloaded one is known to compute the same.

Class names and saved arguments cannot show that: a constructor may change its arguments, and layers may be swapped.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from leaflight.inference.loop import on_device
from leaflight.models.callbacks.own_inputs import EXTRA_INPUTS
from leaflight.models.classifier import ImageClassifier
from leaflight.models.modes import evaluating

# As shares of the output's length. A GPU rounds float32 convolutions far more coarsely than a CPU.
TOLERANCE, COARSE_TOLERANCE = 0.005, 0.05


def take_probes(model: ImageClassifier, data: Any) -> dict[str, Any]:
    """The outputs of the network, and of any batch hooks that prediction needs. A random one is left out."""
    if model.temperature.dtype != torch.float32 or model.temperature.device.type == "xla":
        return {}
    probes: dict[str, Any] = {"tolerance": _tolerance(model), "weights": _weight_sum(model)}
    outputs: dict[str, Callable[[], Tensor]] = {"network": lambda: _network_output(model)}
    if any("." in name for name in model.data_spec.own_inputs):
        outputs["inputs"] = lambda: _hooks_output(model, data)
    for name, output in outputs.items():
        with suppress(Exception):  # The user's code need not accept a made-up batch.
            if _agree(first := output(), output(), TOLERANCE / 100):
                probes[name] = first
    return probes


def same_network(model: ImageClassifier, probes: dict[str, Any]) -> bool:
    """Whether a model computes what the trained one did. Weights that someone has since edited cannot be judged."""
    if "network" not in probes or abs(_weight_sum(model) - probes["weights"]) > 1e-5 * probes["weights"]:
        return True
    return _agree(probes["network"], _network_output(model), max(probes["tolerance"], _tolerance(model)))


def same_inputs(model: ImageClassifier, data: Any, probes: dict[str, Any]) -> bool:
    """Whether the batch hooks change an image as they did in training."""
    if "inputs" not in probes or model.temperature.dtype != torch.float32:
        return True
    return _agree(probes["inputs"], _hooks_output(model, data), max(probes["tolerance"], _tolerance(model)))


def _tolerance(model: ImageClassifier) -> float:
    backend: Any = torch.backends.mkldnn
    is_exact = backend.matmul.fp32_precision in ("none", "ieee") and not torch.is_autocast_enabled("cpu")
    return TOLERANCE if is_exact and model.temperature.device.type == "cpu" else COARSE_TOLERANCE


def _image(model: ImageClassifier) -> Tensor:
    grain = torch.rand(1, 3, 7, 7, generator=torch.Generator().manual_seed(0))
    return (F.interpolate(grain, size=model.image_size, mode="bilinear") * 255).round().byte()


def _network_output(model: ImageClassifier) -> Tensor:
    run = model.features if EXTRA_INPUTS in model.data_spec.own_inputs else model
    recipe, model.recipe = model.recipe, replace(model.recipe, bfloat16=False)
    try:
        with evaluating(model):
            return run(_image(model).to(model.temperature.device) / 255).float().cpu()
    finally:
        model.recipe = recipe


def _hooks_output(model: ImageClassifier, data: Any) -> Tensor:
    batch = on_device(model, data, [_image(model), torch.full((1,), -1)])
    return F.adaptive_avg_pool2d(model.unpack(batch)[0][0].float().cpu(), 7)


def _weight_sum(model: ImageClassifier) -> float:
    return sum(float(weight.detach().abs().sum().cpu()) for weight in model.parameters())


def _agree(expected: Tensor, found: Tensor, tolerance: float) -> bool:
    return expected.shape == found.shape and bool((expected - found).norm() <= tolerance * (expected.norm() + 0.1))
