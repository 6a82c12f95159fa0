"""Build a backbone by name: a plugin's, or else one of timm's."""

from typing import Any, Protocol

from torch import nn

from leaflight import plugins
from leaflight.models.recipe import FROM_SCRATCH, Recipe
from leaflight.sizes import TINY_SIDE

PHOTO_BACKBONE = "convnext_tiny.fb_in22k"
TINY_BACKBONE = "small_cnn"


class BackboneFactory(Protocol):
    """What an entry point in `leaflight.backbones` is. Further keyword arguments come from `backbone_options`.

    The module maps normalised N x 3 x H x W images to N x F features, or to an N x F x h x w map that is then averaged.
    It may have these attributes:

    - `mean` and `std`: three numbers each, for pixels from 0 to 1. Without them both are 0.5.
    - `from_scratch`: True if it never has pretrained weights.
    - `recipe`: the `Recipe` that suits its published weights.
    - `scratch_recipe`: the one that suits random weights.
    - `any_size`: True if the same layers serve images of any size.
    - `working_side`: the side to which it resizes images, if it does.
    - `feature_count`: F, which spares a trial pass.
    - `replayable`: True if a training pass always launches the same kernels, so that a CUDA graph can replay it.
    - `saved_options`: plain values that a checkpoint keeps as `backbone_options`, to build the module again offline.
    - `initialise_head(head)`: sets the first weights of the final `nn.Linear`.
    """

    def __call__(self, *, image_size: int, pretrained: bool) -> nn.Module:
        """Build the module. With `pretrained` false it must need no network, as checkpoints are opened that way."""
        ...


def default_backbone(image_size: int) -> str:
    """The network that suits any data of this size and any options. `default_plan` often knows a better one."""
    return TINY_BACKBONE if image_size <= TINY_SIDE else PHOTO_BACKBONE


def create_backbone(name: str, image_size: int, pretrained: bool, options: dict[str, Any]) -> nn.Module:
    """The backbone of this name."""
    if plugins.package_of(plugins.BACKBONES, name):
        return plugins.create(plugins.BACKBONES, name, image_size=image_size, pretrained=pretrained, **options)
    from leaflight.models.timm_backbone import TimmBackbone  # Slow to import, and tiny images never need it.

    return TimmBackbone(name, image_size, pretrained, options)


def serves_any_size(name: str) -> bool:
    """Whether it is known, without building it, that the backbone of this name does not depend on the images' size."""
    if plugins.package_of(plugins.BACKBONES, name) or ":" in name:
        return False
    from leaflight.models.timm_sources import find

    return not find(name, pretrained=False).fixed_size


def recipe_of(backbone: nn.Module, pretrained: bool) -> Recipe:
    """The recipe that a backbone brings, or else a general one."""
    name, general = ("recipe", Recipe()) if pretrained else ("scratch_recipe", FROM_SCRATCH)
    return getattr(backbone, name, general)


def without_sources(name: str | None, options: dict[str, Any] | None) -> dict[str, Any] | None:
    """A timm backbone's options can name files and addresses to load weights from, which a checkpoint must not."""
    if not options or (name and plugins.package_of(plugins.BACKBONES, name)):
        return options
    return {key: value for key, value in options.items() if not key.startswith(("pretrained", "checkpoint", "cache"))}
