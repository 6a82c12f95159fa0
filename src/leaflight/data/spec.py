"""What a model must know of its data."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from leaflight.data.preprocessing import Preprocessing
from leaflight.errors import LeaflightError
from leaflight.labels import LabelSpace


@dataclass(frozen=True)
class DataSpec:
    """What a model must know of its data. It comes from the DataModule or the first batch, and stays with the weights.

    Attributes:
        labels: The task and the classes.
        preprocessing: How an image becomes the model's pixels; None until the model has met its data.
        flips: Whether mirroring, and turning upside down, keep an image's class.
        class_counts: How many training images have each class, where that is known.
        train_images: How many training images there are, where that is known.
        own_inputs: The user's code that shaped the batches, without which the same images would give other inputs.
        layout: The training data's `LayoutSpec` as plain values, by which other data is read in the same way.
    """

    labels: LabelSpace
    preprocessing: Preprocessing | None = None
    flips: tuple[bool, bool] = (False, False)
    class_counts: tuple[int, ...] = ()
    train_images: int = 0
    own_inputs: tuple[str, ...] = ()
    layout: dict[str, Any] | None = None

    def balancing_weights(self) -> list[float]:
        if not self.train_images:
            raise LeaflightError("Balanced class weights need an ImageDataModule. Give the weights as a list.")
        return self.labels.balancing_weights(self.class_counts, self.train_images)

    def to_plain(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "DataSpec":
        preprocessing = plain["preprocessing"] and Preprocessing.from_plain(plain["preprocessing"])
        return replace(cls(**plain), labels=LabelSpace(**plain["labels"]), preprocessing=preprocessing)
