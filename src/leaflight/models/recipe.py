"""How a model is built and trained, as one frozen value."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from lightning import Callback

from leaflight.errors import LeaflightError
from leaflight.models.callbacks.freezing import FreezeStages
from leaflight.models.callbacks.graphs import CudaGraphs
from leaflight.models.callbacks.probing import ProbedHead
from leaflight.models.callbacks.progressive import ProgressiveResizing
from leaflight.models.callbacks.regularisation import L2Penalty
from leaflight.models.losses import LossName
from leaflight.options import require_range
from leaflight.sizes import PHOTO_SIZE

Mode = Literal["min", "max"]
# These say which layers there are, so weights keep them for life.
ARCHITECTURE = ("backbone", "backbone_options", "image_size", "pretrained", "centre_pixels")
# These come with the backbone, and are not options of a classifier.
BACKBONES_OWN = ("optimizer", "head_lr_factor", "probe", "augment", "steps", "min_epochs", "max_epochs")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How a model is built and trained. A backbone brings one, and the classifier's options replace parts of it.

    The defaults suit a pretrained convolutional network. `ImageClassifier` describes the fields that are its options.

    Attributes:
        optimizer: `adamw`, or `muon` for the convolutions beside AdamW for the rest.
        head_lr_factor: How many times `lr` the layers outside the backbone get: a new head has everything to learn.
        probe: Whether a new head starts as a linear probe of the features; see `ProbedHead`.
        augment: The preset that replaces the data's default augmentation, if any does.
        steps: The steps that a small set should get, within `min_epochs` and `max_epochs`.
        min_epochs: The fewest epochs of a default run.
        max_epochs: The most.
    """

    backbone: str | None = None
    pretrained: bool = True
    backbone_options: dict[str, Any] | None = None
    image_size: int = PHOTO_SIZE
    freeze: int = 0
    progressive: bool = False
    lr: float = 4e-4
    weight_decay: float = 0.01
    l2: float | list[float] = 0.0
    loss: LossName = "cross_entropy"
    class_weights: Literal["balanced"] | list[float] | None = None
    label_smoothing: float = 0.0
    centre_pixels: bool = False
    bfloat16: bool | None = None
    cuda_graphs: bool = True
    monitor: str = "val_calibrated_log_loss"
    mode: Mode | None = None
    tta: bool = False
    calibrate: bool = True
    tune_thresholds: bool = False

    optimizer: Literal["adamw", "muon"] = "adamw"
    head_lr_factor: float = 10
    probe: bool = False
    augment: Literal["photo", "glyph", "none"] | None = None
    steps: int = 200
    min_epochs: int = 4
    max_epochs: int = 20

    def __post_init__(self) -> None:
        for name in ("freeze", "lr", "weight_decay"):
            require_range(f"--model.{name}", getattr(self, name), 0)
        require_range("--model.image_size", self.image_size, 1)
        for strength in self.l2 if isinstance(self.l2, list) else [self.l2]:
            require_range("--model.l2", strength, 0)
        if not self.lr:
            raise LeaflightError("--model.lr is 0, so nothing would be learnt.")
        if self.mode not in (None, "min", "max"):
            raise LeaflightError(f"--model.mode must be min or max, not {self.mode!r}.")
        if isinstance(self.class_weights, str) and self.class_weights != "balanced":
            raise LeaflightError(f"--model.class_weights must be balanced or a list, not {self.class_weights!r}.")

    def options(self) -> dict[str, Any]:
        """The options of a classifier that repeat this recipe."""
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name not in BACKBONES_OWN}

    def epochs(self, steps_per_epoch: int) -> int:
        """Enough epochs that a small set gets enough steps too."""
        return min(max(round(self.steps / max(1, steps_per_epoch)), self.min_epochs), self.max_epochs)

    def gentle_for(self, batches: float) -> "Recipe":
        """This recipe for data of so many batches. Without steps enough to warm up, its rate would wreck a probe."""
        share = min(1, batches * self.max_epochs / self.steps)
        return replace(self, lr=float(f"{self.lr * share:.2g}"))

    def without_probe(self) -> "Recipe":
        """This recipe for a head that has everything to learn from its steps."""
        if not self.probe:
            return self
        lengths = {name: getattr(Recipe, name) for name in ("head_lr_factor", "steps", "min_epochs", "max_epochs")}
        return replace(self, probe=False, augment=None, **lengths)

    def callbacks(self) -> list[Callback]:
        """What this recipe adds to a plain training step."""
        wanted: list[tuple[object, Callback]] = [
            (self.freeze, FreezeStages(self.freeze)),
            (self.progressive, ProgressiveResizing()),
            (self.cuda_graphs, CudaGraphs()),
            (self.probe, ProbedHead()),
            (self.l2, L2Penalty(self.l2)),
        ]
        return [callback for is_wanted, callback in wanted if is_wanted]


FROM_SCRATCH = Recipe(lr=1e-3, head_lr_factor=1, steps=1200, min_epochs=6, max_epochs=100)
