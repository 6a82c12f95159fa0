"""Build a backbone by name: a plugin's, or else one of timm's."""

from typing import Any, Protocol

from torch import Tensor, nn
from torch.nn import functional as F

from leaflight import plugins
from leaflight.errors import LeaflightError
from leaflight.models.pointwise import use_pointwise

timm = plugins.import_hiding("timm", hidden="wandb")

# Pretrained networks halve an image five times, so a smaller one would vanish on the way.
LEAST_TIMM_SIDE = 64
# The modules of timm whose networks are tested to train alike with CUDA graphs.
REPLAYABLE_FAMILIES = ("convnext", "densenet", "efficientnet", "mobilenetv3", "regnet", "resnet", "vision_transformer")


class BackboneFactory(Protocol):
    """What an entry point in `leaflight.backbones` is. Further keyword arguments come from `backbone_options`.

    The module maps normalised N x 3 x H x W images to N x F features, or to an N x F x h x w map that is then averaged.
    It may have these attributes:

    - `mean` and `std`: three numbers each, for pixels from 0 to 1. Without them both are 0.5.
    - `from_scratch`: True if it never has pretrained weights, and so needs a higher rate and more epochs.
    - `any_size`: True if it serves images of any size, so that it need not be built again when that changes.
    - `replayable`: True if a training pass always launches the same kernels, so that a CUDA graph can replay it.
    - `saved_options`: plain values that a checkpoint keeps as `backbone_options`, to build the module again offline.
    - `initialise_head(head)`: sets the first weights of the final `nn.Linear`.
    """

    def __call__(self, *, image_size: int, pretrained: bool) -> nn.Module:
        """Build the module. With `pretrained` false it must need no network, as checkpoints are opened that way."""
        ...


def create_backbone(name: str, image_size: int, pretrained: bool, options: dict[str, Any]) -> nn.Module:
    """The backbone of this name."""
    if plugins.package_of(plugins.BACKBONES, name):
        return plugins.create(plugins.BACKBONES, name, image_size=image_size, pretrained=pretrained, **options)
    if not timm.is_model(name):
        raise plugins.unknown_name(plugins.BACKBONES, name, timm.list_models())
    return TimmBackbone(name, image_size, pretrained, options)


class TimmBackbone(nn.Module):
    """One of timm's networks without its classifier, with the statistics that its weights expect."""

    def __init__(self, name: str, image_size: int, pretrained: bool, options: dict[str, Any]) -> None:
        super().__init__()
        try:
            config = timm.get_pretrained_cfg(name)
        except RuntimeError as error:
            raise plugins.unknown_name(plugins.BACKBONES, name, timm.list_pretrained()) from error
        self.any_size = config is None or not config.fixed_input_size
        if not self.any_size:
            options = {"img_size": max(image_size, LEAST_TIMM_SIDE), **options}
        try:
            self.network: Any = timm.create_model(name, pretrained=pretrained, num_classes=0, **options)
        except TypeError as error:
            raise LeaflightError(f"The backbone {name!r} does not take these options, {options}: {error}.") from error
        except Exception as error:
            if not pretrained:
                raise
            raise LeaflightError(
                f"The pretrained weights of {name!r} cannot be had: {str(error).strip().splitlines()[0]}\n"
                "Check the connection to huggingface.co, choose another --model.backbone, "
                "or start from random weights with --model.pretrained false."
            ) from error
        use_pointwise(self.network)
        self.mean, self.std = self.network.pretrained_cfg["mean"], self.network.pretrained_cfg["std"]
        self.replayable = type(self.network).__module__.rpartition(".")[2] in REPLAYABLE_FAMILIES

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[-1] < LEAST_TIMM_SIDE:
            images = F.interpolate(images, size=LEAST_TIMM_SIDE, mode="bilinear")
        return self.network(images)

    def freeze_stages(self, count: int) -> None:
        """Stop training everything up to the end of the network's `count`-th stage."""
        stages = [stage["module"] for stage in getattr(self.network, "feature_info", [])]
        if count > len(stages):
            raise LeaflightError(f"--model.freeze is {count}, but this backbone has {len(stages)} stages.")
        for name, module in self.network.named_modules():
            for parameter in module.parameters(recurse=name == stages[count - 1]):
                parameter.requires_grad_(False)
            if name == stages[count - 1]:
                return
