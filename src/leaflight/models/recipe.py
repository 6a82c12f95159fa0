"""The default training recipe, chosen from the size of the images and of the set."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR

from leaflight.errors import LeaflightError
from leaflight.sizes import TINY_SIDE

PHOTO_BACKBONE = "convnext_tiny.fb_in22k"
TINY_BACKBONE = "small_cnn"
# The photo backbone's early stages suit any photo as they are, and are the dearest to train.
PHOTO_FROZEN_STAGES = 2
WARM_UP_SHARE = 0.15
# The images' scale in each quarter of a progressive run, which together cost half as much as full size throughout.
PROGRESSIVE_SCALES = (3 / 7, 4 / 7, 5 / 7, 1)
# A new head has everything to learn, and a pretrained body little.
HEAD_RATE_FACTOR = 10


def default_backbone(image_size: int) -> str:
    return TINY_BACKBONE if image_size <= TINY_SIDE else PHOTO_BACKBONE


def default_rate(backbone: nn.Module, pretrained: bool) -> float:
    """The peak learning rate. Networks with batch norm bear a higher one than those with layer norm."""
    if any(isinstance(module, nn.BatchNorm2d) for module in backbone.modules()):
        return 1e-3 if pretrained else 4e-3
    if pretrained and not any(isinstance(module, nn.Conv2d) and module.groups > 1 for module in backbone.modules()):
        return 5e-5  # A plain transformer forgets what it knew at a convolutional network's rate.
    return 4e-4 if pretrained else 1e-3


def default_epochs(steps_per_epoch: int, pretrained: bool) -> int:
    """Enough epochs that a small set gets enough steps too."""
    wanted_steps, fewest, most = (100, 4, 20) if pretrained else (1200, 6, 100)
    return min(max(math.ceil(wanted_steps / steps_per_epoch), fewest), most)


def adamw(backbone: nn.Module, head: list[nn.Parameter], lr: float, head_lr: float, weight_decay: float) -> AdamW:
    """AdamW that spares biases and norms from decay."""
    groups = [
        {"params": chosen, "lr": rate, "weight_decay": weight_decay if decayed else 0.0}
        for parameters, rate in ((list(backbone.parameters()), lr), (head, head_lr))
        for decayed in (True, False)
        if (chosen := [p for p in parameters if p.requires_grad and (p.ndim > 1) == decayed])
    ]
    return AdamW(groups, fused=head[0].device.type in ("cpu", "cuda"))


def one_cycle(optimizer: Optimizer, steps: float) -> LambdaLR:
    """A linear rise to the peak rate, then half a cosine down. It suits any number of steps, even one."""
    if math.isinf(steps):
        raise LeaflightError("The default schedule needs an end. Set max_epochs or max_steps, or choose an optimiser.")
    rise = max(1, round(WARM_UP_SHARE * steps))

    def factor(step: int) -> float:
        if step < rise:
            return (step + 1) / rise
        return (1 + math.cos(math.pi * min(1, (step + 1 - rise) / (steps + 1 - rise)))) / 2

    return LambdaLR(optimizer, factor)


def freeze_wide_depthwise_kernels(backbone: nn.Module) -> None:
    """On a CPU their gradients take a third of a step, for a few thousandths of the weights."""
    for module in backbone.modules():
        if isinstance(module, nn.Conv2d) and module.groups > 1 and module.kernel_size[0] > 3:
            module.requires_grad_(False)


def shrunken(images: Tensor, progress: float) -> Tensor:
    """Images at the size for this share of a progressive run: a multiple of the networks' stride of 32."""
    scale = PROGRESSIVE_SCALES[min(int(progress * len(PROGRESSIVE_SCALES)), len(PROGRESSIVE_SCALES) - 1)]
    side = max(96, 32 * round(images.shape[-1] * scale / 32))
    if scale == 1 or side >= images.shape[-1]:
        return images
    return F.interpolate(as_floats(images), size=side, mode="bilinear")


def as_floats(images: Tensor) -> Tensor:
    """Pixels from 0 to 1."""
    return images / 255 if images.dtype == torch.uint8 else images


def views(images: Tensor, mirror: bool, upside_down: bool) -> list[Tensor]:
    """Views for test-time augmentation: the flips that keep the class, or else small shifts."""
    flipped = [images, images.flip(3)] if mirror else [images]
    if upside_down:
        flipped += [view.flip(2) for view in flipped]
    if len(flipped) > 1:
        return flipped
    height, width = images.shape[2:]
    step = max(1, height // 28)
    padded = F.pad(as_floats(images), [step] * 4, mode="replicate")
    corners = [(step, step), (0, step), (2 * step, step), (step, 0), (step, 2 * step)]
    return [padded[:, :, top : top + height, left : left + width] for top, left in corners]
