"""The options that several commands share."""

from dataclasses import dataclass
from typing import Any

from leaflight.cli.parsing import imported_class
from leaflight.models.classifier import ImageClassifier

# The `--data.*` options that only training has a use for.
TRAINING_ONLY = ("mixup", "cutmix", "teacher", "teacher_weight", "num_workers")
AUGMENTATION = ("augment", "mirror", "upside_down")
SPLIT = ("val_share", "test_share", "group_duplicates")
SAMPLING = ("sampler", "sampler_options")


@dataclass(frozen=True)
class TrainedModel:
    """The model in a run.

    Args:
        class_path: The class that was trained, if it has code of its own. `--model` is short for this.
        tta: Average over flipped or shifted views. As in the run by default.
    """

    class_path: str = "leaflight.ImageClassifier"
    tta: bool | None = None

    @property
    def model_class(self) -> Any:
        return imported_class(self.class_path, ImageClassifier)


@dataclass(frozen=True)
class Features:
    """The network that gives pretrained features.

    Args:
        backbone: Its name; by default that of fit, or none for tiny images.
        pretrained: Whether to use one at all. Without it nothing is downloaded.
        task: The same as --data.task.
        classes: The same as --data.classes.
        image_size: The same as --data.image_size.
    """

    backbone: str | None = None
    pretrained: bool = True
    task: str | None = None
    classes: list[str] | None = None
    image_size: int | None = None
