"""timm's networks as backbones."""

from dataclasses import replace
from typing import Any

import timm
from torch import Tensor, nn
from torch.nn import functional as F

from leaflight.errors import LeaflightError
from leaflight.models import timm_sources
from leaflight.models.pointwise import use_pointwise
from leaflight.models.timm_recipes import recipes, resizing_recipe
from leaflight.options import require_range
from leaflight.sizes import TINY_SIDE

# Pretrained networks halve an image five times, so a smaller one would vanish on the way.
LEAST_SIDE = 64
# The families whose networks are tested to train alike with CUDA graphs.
REPLAYABLE_FAMILIES = ("convnext", "densenet", "efficientnet", "mobilenetv3", "regnet", "resnet", "vision_transformer")


class TimmBackbone(nn.Module):
    """One of timm's networks without its classifier, with the statistics and the recipe that suit its weights.

    The options are `create_model`'s, and `side`, to which images are resized first. For a name with a source, a
    checkpoint adds the `architecture` that it stood for.
    """

    def __init__(self, name: str, image_size: int, pretrained: bool, options: dict[str, Any]) -> None:
        super().__init__()
        arguments = dict(options)
        stored, self.working_side = arguments.pop("architecture", None), arguments.pop("side", None)
        require_range("--model.backbone_options.side", self.working_side, 1)
        if stored and not pretrained:
            architecture, _, tag = stored.partition(".")
            source = replace(timm_sources.find(architecture, pretrained=False), tag=tag)
        else:
            source = timm_sources.find(name, pretrained=pretrained)
        if source.fixed_size:
            arguments.setdefault("img_size", self.working_side or max(image_size, LEAST_SIDE))
        self.network = _create(source, pretrained, arguments)
        use_pointwise(self.network)
        if ":" in name:
            self.saved_options = {
                **source.arguments,
                **options,
                **arguments,
                "architecture": f"{source.architecture}.{source.tag}",
            }
        self.mean, self.std = self.network.pretrained_cfg["mean"], self.network.pretrained_cfg["std"]
        self.any_size = not source.fixed_size or bool(arguments.get("dynamic_img_size") or self.working_side)
        family = timm.models.model_entrypoint(source.architecture).__module__.rpartition(".")[2]
        self.recipe, self.scratch_recipe = recipes(family, source.architecture, source.tag)
        if self.working_side:
            self.recipe = resizing_recipe(self.recipe, is_tiny=image_size <= TINY_SIDE)
        self.replayable = type(self.network).__module__.rpartition(".")[2] in REPLAYABLE_FAMILIES

    def forward(self, images: Tensor) -> Tensor:
        return self.network(self.resized(images))

    def resized(self, images: Tensor) -> Tensor:
        """Images at the side that the network works at."""
        if not (side := self.working_side):
            return F.interpolate(images, LEAST_SIDE, mode="bilinear") if images.shape[-1] < LEAST_SIDE else images
        if images.shape[-2:] == (side, side):
            return images
        return F.interpolate(images, side, mode="bicubic" if images.shape[-1] < side else "bilinear")

    def stages(self) -> list[list[nn.Parameter]]:
        """The weights of each stage, from the first. The stem belongs to the first, and the final layers to none."""
        names = [stage["module"] for stage in getattr(self.network, "feature_info", [])]
        modules = dict(self.network.named_modules())
        if not names or not all(name and name in modules for name in names):
            # Some families' stages name no module, but all say how their weights are grouped.
            matcher = self.network.group_matcher(coarse=True)
            stem, *groups = timm.models.group_parameters(self.network, matcher, return_values=True).values()
            return [stem + groups[0], *groups[1:-1]] if len(groups) > 1 else [stem]
        stages: list[list[nn.Parameter]] = [[]]
        for name, module in modules.items():
            stages[-1] += module.parameters(recurse=name in names)
            if name in names:
                stages.append([])
        return stages[:-1]


def _create(source: timm_sources.Source, pretrained: bool, arguments: dict[str, Any]) -> Any:
    is_supplied = "pretrained_cfg_overlay" in arguments or "pretrained_cfg" in arguments
    weights = source.weight_options() if pretrained and not is_supplied else {}
    try:
        return timm.create_model(source.name, pretrained=pretrained, num_classes=0, **weights, **arguments)
    except (TypeError, AssertionError) as error:
        raise LeaflightError(f"The backbone {source.name!r} cannot be built with {arguments}: {error}.") from error
    except Exception as error:
        if not pretrained:
            raise
        raise timm_sources.unavailable(source.name, error) from error
