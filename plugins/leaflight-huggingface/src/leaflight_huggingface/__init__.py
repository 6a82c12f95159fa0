"""Hugging Face vision models as leaflight backbones."""

import inspect
import json
from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, ImageProcessingMixin

from leaflight import LeaflightError, Recipe

Pooling = Literal["first", "mean", "both"]
# These settings can name code on the hub, or describe a head that is not built.
NOT_ARCHITECTURE = ("_", "auto_map", "attn_implementation", "experts_implementation", "id2label", "label2id")


class HuggingFaceBackbone(nn.Module):
    """A vision model that transformers itself implements. No code from the hub is run.

    Args:
        image_size: The images' side.
        pretrained: Whether to load the model's weights.
        model: A name on the hub, or a folder. Of a model for images and text, such as CLIP, the vision part is taken.
        revision: The hub's branch, tag or commit.
        pooling: A transformer's features: its `first` token, the `mean` of its tokens, or `both` side by side.
        mean: Each channel's mean, for pixels from 0 to 1. By default that of the model's image processor.
        std: Each channel's standard deviation, likewise.
        architecture: The model's configuration. A checkpoint keeps it, so that it opens without the hub.
    """

    @torch.inference_mode(False)
    def __init__(
        self,
        *,
        image_size: int,
        pretrained: bool,
        model: str = "facebook/dinov2-small",
        revision: str = "main",
        pooling: Pooling = "both",
        mean: list[float] | None = None,
        std: list[float] | None = None,
        architecture: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        if pooling not in get_args(Pooling):
            raise LeaflightError(f"pooling must be one of {', '.join(get_args(Pooling))}, not {pooling!r}.")
        try:
            self.network = _network(model, revision, pretrained, architecture)
            processor = (
                {} if mean and std else ImageProcessingMixin.get_image_processor_dict(model, revision=revision)[0]
            )
        except (OSError, ValueError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise LeaflightError(f"The Hugging Face model {model!r} cannot be loaded: {reason}") from error
        parameters = inspect.signature(self.network.forward).parameters
        self.mean, self.std = mean or processor.get("image_mean"), std or processor.get("image_std")
        if "pixel_values" not in parameters or not (self.mean and self.std):
            raise LeaflightError(f"{model!r} is not a vision model, or states no `mean` and `std` for its pixels.")
        self.pooling = pooling
        # A transformer forgets what it knew at a convolutional network's rate.
        self.recipe = Recipe() if hasattr(self.network.config, "hidden_sizes") else Recipe(lr=5e-5)
        self.call_options = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in parameters else {}
        self.saved_options = {
            "model": model,
            "revision": revision,
            "pooling": pooling,
            "mean": self.mean,
            "std": self.std,
            "architecture": _architecture(json.loads(self.network.config.to_json_string(use_diff=False))),
        }
        self._freeze_unused(image_size)
        self.train()

    def forward(self, images: Tensor) -> Tensor:
        states = self.network(pixel_values=images, return_dict=True, **self.call_options).last_hidden_state
        if states.ndim == 4:
            return states
        first, mean = states[:, 0], states.mean(dim=1)
        return torch.cat([first, mean], dim=1) if self.pooling == "both" else first if self.pooling == "first" else mean

    @torch.enable_grad()
    def _freeze_unused(self, image_size: int) -> None:
        """Poolers and mask tokens do not reach the features, and several processes would wait for their gradients."""
        weights = [weight for weight in self.parameters() if weight.requires_grad]
        features = self.eval()(torch.zeros(1, 3, image_size, image_size))
        for weight, slope in zip(weights, torch.autograd.grad(features.sum(), weights, allow_unused=True), strict=True):
            weight.requires_grad_(slope is not None)


def _network(model: str, revision: str, pretrained: bool, architecture: dict[str, Any] | None) -> Any:
    if architecture:
        config = AutoConfig.for_model(**_architecture(architecture))
    else:
        config = AutoConfig.from_pretrained(model, revision=revision, trust_remote_code=False)
        config = getattr(config, "vision_config", config)
    options: dict[str, Any] = {"dtype": torch.float32, "trust_remote_code": False}
    if pretrained:
        return AutoModel.from_pretrained(model, config=config, revision=revision, **options)
    return AutoModel.from_config(config, **options)


def _architecture(config: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _architecture(value) if isinstance(value, dict) else value
        for name, value in config.items()
        if not name.startswith(NOT_ARCHITECTURE)
    }
