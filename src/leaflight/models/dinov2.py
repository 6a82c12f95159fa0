"""DINOv2 as a backbone whose features come from several depths, and whose first blocks need to run only once."""

from dataclasses import replace
from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn

from leaflight.errors import LeaflightError, some
from leaflight.models import timm_sources
from leaflight.models.recipe import Recipe
from leaflight.models.timm_backbone import TimmBackbone
from leaflight.sizes import PHOTO_SIZE, TINY_SIDE

Size = Literal["small", "base"]
Tuning = Literal["head", "last_blocks", "deep"]
PATCH_SIDE = 14
# The blocks after which features are taken. Middle ones know textures and flaws, which the last has learnt to ignore.
TAPS = (6, 8, 10, 12)
# The class token, and the mean and the deviation of the patches' tokens. A small defect hardly moves the mean.
STATISTICS = 3
_PROBED = Recipe(probe=True, augment="none", head_lr_factor=0.3)
RECIPES: dict[Tuning, Recipe] = {
    "head": replace(_PROBED, freeze=12, min_epochs=1, max_epochs=1),
    "last_blocks": replace(_PROBED, freeze=8, lr=1.5e-4, steps=100, min_epochs=2, max_epochs=4),
    "deep": replace(_PROBED, freeze=4, augment="photo", lr=5e-5, steps=400, min_epochs=4),
}
# The share of the patches that the trained blocks see in a step. More steps on fewer patches learn as much.
KEPT_PATCHES: dict[Tuning, float] = {"head": 1.0, "last_blocks": 0.25, "deep": 0.5}


def timm_name(size: str) -> str:
    return f"vit_{size}_patch14_dinov2.lvd142m"


class DinoV2(TimmBackbone):
    """Meta's DINOv2, whose weights have the Apache 2.0 licence.

    Args:
        image_size: The images' side.
        pretrained: Whether it starts from its published weights.
        size: `small` or `base`, which is four times the work.
        side: The side that images are resized to, a multiple of 14. By default the nearest to theirs, or 224 if tiny.
        tuning: What trains: the `head` alone, the `last_blocks` too, or `deep`, which is most, with augmentation.
        folder: Where its `model.safetensors` is, on a machine with no network.

    Attributes:
        centre: What is subtracted from each feature. A probe sets it, and `spread`, which then divides it.
        emphases: The weightings of the features that a probe chooses among.
    """

    centre: Tensor
    spread: Tensor

    def __init__(
        self,
        *,
        image_size: int,
        pretrained: bool,
        size: Size = "small",
        side: int | None = None,
        tuning: Tuning = "last_blocks",
        folder: str | None = None,
    ) -> None:
        for name, value, choices in (("size", size, Size), ("tuning", tuning, Tuning)):
            if value not in get_args(choices):
                raise LeaflightError(f"The {name} of dinov2 is one of {some(get_args(choices))}, not {value!r}.")
        if side is None:
            side = PATCH_SIDE * round(image_size / PATCH_SIDE) if image_size > TINY_SIDE else PHOTO_SIZE
        if not isinstance(side, int) or side < 2 * PATCH_SIDE or side % PATCH_SIDE:
            raise LeaflightError(f"The side of dinov2 must be a multiple of {PATCH_SIDE} from 28, not {side!r}.")
        if pretrained and not folder and not timm_sources.fetch(timm_name(size)):
            raise LeaflightError(
                f"The pretrained weights of dinov2 cannot be had. Without a network, copy the {timm_sources.WEIGHTS} "
                f"of timm/{timm_name(size)} into a folder, and give --model.backbone_options.folder FOLDER."
            )
        weights = timm_sources.weights_in(folder) if folder and pretrained else {}
        super().__init__(timm_name(size), image_size, pretrained, {"side": side, "img_size": side, **weights})
        self.saved_options = {"size": size, "side": side, "tuning": tuning}
        self.recipe, self.kept_patches = RECIPES[tuning], KEPT_PATCHES[tuning]
        width = self.network.embed_dim
        # One norm serves every tap, so that it can have nothing to learn.
        self.network.norm = nn.LayerNorm(width, elementwise_affine=False)
        self.feature_count = len(TAPS) * STATISTICS * width
        self.register_buffer("centre", torch.zeros(self.feature_count))
        self.register_buffer("spread", torch.ones(self.feature_count))

    @property
    def emphases(self) -> list[Tensor]:
        """Every depth alike, or mostly the last, which suits everyday objects."""
        late = torch.tensor([[0.2] * STATISTICS] * (len(TAPS) - 1) + [[2.0, 1.0, 0.5]]).flatten()
        return [torch.ones(self.feature_count), late.repeat_interleave(self.network.embed_dim)]

    @property
    def local_layer(self) -> nn.Module:
        """The layer for heat maps. Later ones gather what they know of an object in the tokens of its background."""
        return self.network.blocks[1]

    def forward(self, images: Tensor) -> Tensor:
        return self.trained_part(self.frozen_part(images))

    def frozen_layers(self) -> list[nn.Module]:
        """The layers of `frozen_part`; none if it has weights to train."""
        depth = self._frozen_depth()
        return [self.network.patch_embed, *self.network.blocks[:depth]] if depth else []

    def frozen_part(self, images: Tensor) -> Tensor:
        """The work before the first block that trains: the features of its taps, then any tokens that are needed."""
        network, depth = self.network, self._frozen_depth()
        patches = network.patch_embed(self.resized(images))
        tokens = torch.cat([network.cls_token.expand(patches.shape[0], -1, -1), patches], dim=1) + network.pos_embed
        taps, tokens = self._through(tokens, range(depth))
        return torch.cat([*taps, tokens] if depth < TAPS[-1] else taps, dim=1)

    def trained_part(self, frozen: Tensor) -> Tensor:
        """The features, from what `frozen_part` gave."""
        depth = self._frozen_depth()
        done = STATISTICS * sum(tap <= depth for tap in TAPS)
        tokens = frozen[:, done:]
        if self.training and 0 < depth < TAPS[-1]:
            tokens = _with_fewer_patches(tokens, self.kept_patches)
        taps, _ = self._through(tokens, range(depth, TAPS[-1]))
        return (torch.cat([frozen[:, :done], *taps], dim=1).flatten(1) - self.centre) / self.spread

    def _through(self, tokens: Tensor, blocks: range) -> tuple[list[Tensor], Tensor]:
        taps = []
        for number in blocks:
            block = self.network.blocks[number]
            block.attn.fused_attn = tokens.device.type != "cpu"  # There, two plain products are faster at this length.
            tokens = block(tokens)
            if number + 1 in TAPS:
                taps.append(_statistics(self.network.norm(tokens)))
        return taps, tokens

    def _frozen_depth(self) -> int:
        network: Any = self.network
        first = [network.cls_token, network.pos_embed, *network.patch_embed.parameters()]
        if any(weight.requires_grad for weight in first):
            return 0
        trains = (any(weight.requires_grad for weight in block.parameters()) for block in network.blocks)
        return next((number for number, does in enumerate(trains) if does), TAPS[-1])


def _statistics(tokens: Tensor) -> Tensor:
    mean = tokens[:, 1:].mean(dim=1, keepdim=True)
    variance = (tokens[:, 1:] - mean).square().mean(dim=1, keepdim=True)
    return torch.cat([tokens[:, :1], mean, (variance + 1e-6).sqrt()], dim=1)


def _with_fewer_patches(tokens: Tensor, share: float) -> Tensor:
    """The class token, and a random share of each image's patches."""
    count = tokens.shape[1] - 1
    if (kept := max(4, round(share * count))) >= count:
        return tokens
    chosen = 1 + torch.rand(len(tokens), count, device=tokens.device).argsort(dim=1)[:, :kept]
    return torch.cat([tokens[:, :1], tokens.take_along_dim(chosen[..., None], dim=1)], dim=1)
