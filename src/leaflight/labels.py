"""The task and its classes. This is the only place that branches on the task."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from leaflight.errors import LeaflightError, some

if TYPE_CHECKING:  # Reading a layout needs no torch, which takes seconds to import.
    from torch import Tensor

Task = Literal["binary", "multiclass", "multilabel"]
SEPARATOR = "|"
# What is left of label smoothing in the probabilities of an image that a model is sure of.
SMOOTHING_LEFT = 0.005


@dataclass(frozen=True)
class LabelSpace:
    """The task and the ordered class names.

    Every task has one form outside this class: targets are N x C matrices of 0 and 1, and probabilities are N x C
    too. A binary task has two columns, of which the second is the positive class.

    Attributes:
        task: `"binary"`, `"multiclass"` or `"multilabel"`.
        classes: The class names, in the order of the columns.
        allow_empty: Whether a multilabel prediction may have no label, as some training image had none.
        smoothing: The share of each target that a model's training spread evenly.
        prior_shift: For each class, how far its training's sampler raised the logit of that class's share of the rows.
        correction: The part of that shift which is taken off the model's logits. A network that has learnt the
            repeated images by heart shows less than all of it.
    """

    task: Task
    classes: tuple[str, ...]
    allow_empty: bool = False
    smoothing: float = field(default=0.0, compare=False)
    prior_shift: tuple[float, ...] = field(default=(), compare=False)
    correction: float = field(default=1.0, compare=False)

    def __post_init__(self) -> None:
        if self.task not in get_args(Task):
            raise LeaflightError(f"The task must be one of {some(get_args(Task))}, not {self.task!r}.")
        if len(self.classes) < (2 if self.exclusive else 1):
            raise LeaflightError(f"A classifier needs two classes or more, but there is only: {some(self.classes)}.")
        if self.task == "binary" and len(self.classes) != 2:
            raise LeaflightError(f"A binary task has two classes, not {len(self.classes)}: {some(self.classes)}.")
        if repeated := [name for name, count in Counter(self.classes).items() if count > 1]:
            raise LeaflightError(f"These classes are named twice: {some(repeated)}.")

    @property
    def exclusive(self) -> bool:
        """Whether each image has exactly one class."""
        return self.task != "multilabel"

    def for_targets(self, targets: np.ndarray) -> "LabelSpace":
        """These labels as a model uses them that is trained on these targets."""
        return replace(self, allow_empty=not targets.any(axis=1).all())

    def encode(self, rows: Sequence[Iterable[str]]) -> np.ndarray:
        """Turn each image's class names into a boolean N x C matrix."""
        columns = {name: column for column, name in enumerate(self.classes)}
        targets = np.zeros((len(rows), len(columns)), dtype=bool)
        unknown = set()
        for row, names in enumerate(rows):
            for name in names:
                if name in columns:
                    targets[row, columns[name]] = True
                else:
                    unknown.add(name)
        if unknown:
            raise LeaflightError(
                f"The data has classes that the model lacks: {some(sorted(unknown))}. "
                f"The model's classes are {some(self.classes, 20)}."
            )
        if self.exclusive and (wrong := int((targets.sum(axis=1) != 1).sum())):
            raise LeaflightError(f"A {self.task} task needs exactly one class an image, but {wrong:,} images differ.")
        return targets

    def decode(self, targets: np.ndarray) -> list[str]:
        """Name the classes in each row of an N x C matrix, joined by `|`."""
        return [SEPARATOR.join(self.classes[column] for column in np.flatnonzero(row)) for row in targets]

    def loss_targets(self, targets: np.ndarray) -> np.ndarray:
        """Targets as PyTorch's losses take them: class numbers, or a float matrix for a multilabel task."""
        return targets.argmax(axis=1) if self.exclusive else targets.astype(np.float32)

    def as_matrix(self, targets: "Tensor") -> "Tensor":
        """The float N x C form of class numbers. A matrix stays as it is."""
        if targets.ndim == 2:
            return targets.float()
        return targets.new_zeros(len(targets), len(self.classes)).float().scatter(1, targets.long()[:, None], 1.0)

    def checked_targets(self, targets: "Tensor") -> "Tensor":
        """A batch's targets as class numbers or an N x C matrix. A single column of class numbers is flattened."""
        if self.exclusive and targets.shape[1:] == (1,):
            return targets[:, 0]
        if targets.shape[1:] != (len(self.classes),) and targets.ndim != 1:
            raise LeaflightError(
                f"Targets must be class numbers or N x {len(self.classes)} for these classes, "
                f"not {tuple(targets.shape)}."
            )
        return targets

    def truth(self, targets: np.ndarray) -> np.ndarray:
        """The boolean form of a float matrix of targets. Mixed and softened ones count as their strongest classes."""
        return self.decide(targets) & targets.any(axis=1, keepdims=True)

    def activate(self, logits: "Tensor") -> "Tensor":
        """Probabilities, in float32 at least: ties in half precision spoil ROC curves."""
        logits = logits.float() if logits.element_size() < 4 else logits
        return logits.softmax(dim=1) if self.exclusive else logits.sigmoid()

    def corrected(self, logits: "Tensor") -> "Tensor":
        """Logits for classes that are as common as in the data, and not as a sampler made them."""
        return logits - self.correction * logits.new_tensor(self.prior_shift) if self.prior_shift else logits

    @property
    def unsmoothing_temperature(self) -> float:
        """The temperature that lifts the cap which smoothing puts on probabilities. Without smoothing it is 1."""
        if self.smoothing <= SMOOTHING_LEFT:
            return 1.0
        outcomes = len(self.classes) if self.exclusive else 2
        # Smoothed targets ask for this gap between the right logit and the others.
        asked, wanted = (np.log1p(outcomes * (1 - share) / share) for share in (self.smoothing, SMOOTHING_LEFT))
        return float(asked / wanted)

    def logits(self, probabilities: "Tensor") -> "Tensor":
        """Finite logits that `activate` turns back into these probabilities."""
        logs = probabilities.clamp(min=1e-30).log()
        return logs if self.exclusive else logs - (1 - probabilities).clamp(min=1e-7).log()

    def decide(self, probabilities: np.ndarray, thresholds: np.ndarray | float = 0.5) -> np.ndarray:
        """The predicted classes as a boolean N x C matrix. Thresholds apply to a multilabel task only."""
        likeliest = np.arange(len(self.classes)) == probabilities.argmax(axis=1)[:, None]
        if self.exclusive:
            return likeliest
        passed = probabilities >= thresholds
        return passed if self.allow_empty else passed | (likeliest & ~passed.any(axis=1, keepdims=True))

    def log_losses(self, probabilities: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Each image's log loss, clipped as in scikit-learn. A multilabel task averages over its labels."""
        probabilities = probabilities.astype(np.float64)
        likelihoods = np.where(targets, probabilities, 1.0 if self.exclusive else 1 - probabilities)
        losses = -np.log(likelihoods.clip(min=np.finfo(np.float64).eps))
        return losses.sum(axis=1) if self.exclusive else losses.mean(axis=1)

    def outcomes(self, targets: "Tensor", logits: "Tensor") -> tuple["Tensor", "Tensor"]:
        """Targets and log-probabilities, with outcomes that exclude each other on the last axis.

        Those are the classes (N x C), or for a multilabel task each label's absence and presence (N x C x 2).
        """
        if not self.exclusive:
            present = logits.new_ones(2).cumsum(dim=0) - 1  # 0 and 1, with no copy from the host
            targets, logits = (targets[..., None] - 1 + present).abs(), logits[..., None] * present
        return targets, logits.log_softmax(dim=-1)

    def balancing_weights(self, class_counts: Sequence[int], images: int) -> list[float]:
        """A weight for each class that makes it count as much as the others, or as much as its own absence."""
        counts = np.clip(class_counts, 1, None)
        weights = images / len(self.classes) / counts if self.exclusive else (images - counts) / counts
        return weights.round(4).tolist()

    def prior_logits(self, class_counts: Sequence[int], images: int) -> np.ndarray:
        """The logits of a model that knows only how common each class is."""
        shares = (np.asarray(class_counts) + 1) / (images + 2)
        return np.log(shares / shares.mean() if self.exclusive else shares / (1 - shares))
