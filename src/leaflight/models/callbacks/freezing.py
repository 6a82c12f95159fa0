"""Keep a pretrained backbone's first stages as they are."""

from typing import Any

from lightning import Callback, Trainer
from torch import nn

from leaflight.errors import LeaflightError


class FreezeStages(Callback):
    """Freezes the first `count` of a backbone's `stages()`, and its wide depthwise kernels. It thaws nothing."""

    def __init__(self, count: int) -> None:
        self.count = count

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        if stage != "fit":
            return
        backbone = pl_module.backbone
        if isinstance(found := getattr(backbone, "stages", None), nn.Module) or not callable(found):
            raise LeaflightError("--model.freeze applies to timm's named backbones only. Use requires_grad_(False).")
        if self.count > len(stages := found()):
            raise LeaflightError(f"--model.freeze is {self.count}, but this backbone has {len(stages)} stages.")
        for weights in stages[: self.count]:
            for weight in weights:
                weight.requires_grad_(False)
        for module in backbone.modules():
            # On a CPU their gradients take a third of a step, for a few thousandths of the weights.
            if isinstance(module, nn.Conv2d) and module.groups > 1 and module.kernel_size[0] > 3:
                module.requires_grad_(False)
