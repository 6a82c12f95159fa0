"""The options of an `ImageDataModule`, checked."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

from leaflight.data.augment import PRESETS
from leaflight.data.layouts import LayoutOptions
from leaflight.data.manifest import Manifest
from leaflight.data.pixel_choices import default_size, fitted
from leaflight.data.preprocessing import MAX_SIZE, Preprocessing
from leaflight.errors import LeaflightError, some
from leaflight.labels import LabelSpace
from leaflight.options import require_range

TEACHER_WEIGHT = 0.3
PIXEL_OPTIONS = ("resize", "background", "isolate", "value_range", "bands")
LAYOUT_OPTIONS = tuple(option.name for option in fields(LayoutOptions))


@dataclass(frozen=True)
class DataOptions:
    """What the user chose; `ImageDataModule` describes each option. None leaves the choice to the data."""

    layout: LayoutOptions = field(default_factory=LayoutOptions)
    pixels: dict[str, Any] = field(default_factory=dict)
    image_size: int | None = None
    val_share: float | None = None
    test_share: float | None = None
    group_duplicates: bool = True
    seed: int | None = None
    batch_size: int | None = None
    sampler: Any = None
    sampler_options: dict[str, Any] | None = None
    augment: Any = None
    mirror: bool | None = None
    upside_down: bool | None = None
    mixup: float = 0.0
    cutmix: float = 0.0
    teacher: str | None = None
    teacher_weight: float = TEACHER_WEIGHT
    num_workers: int = 0

    @classmethod
    def grouped(cls, options: dict[str, Any]) -> "DataOptions":
        """From options under their flat names."""
        rest = dict(options)
        if isinstance(rest.get("label_columns"), str):
            rest["label_columns"] = [rest["label_columns"]]
        layout = LayoutOptions(**{name: rest.pop(name) for name in LAYOUT_OPTIONS if name in rest})
        return cls(layout, {name: rest.pop(name) for name in PIXEL_OPTIONS if name in rest}, **rest)

    def flat(self) -> dict[str, Any]:
        """The options under their flat names."""
        own = {name: value for name, value in vars(self).items() if name not in ("layout", "pixels")}
        layout = None if self.layout.layout == "auto" else self.layout.layout
        return {**vars(self.layout), "layout": layout, **self.pixels, **own}

    def preprocessing(self, images: Manifest, size: int | None = None) -> Preprocessing:
        """The preprocessing for these training images, at a model's size if it has one."""
        if size and self.image_size not in (None, size):
            raise LeaflightError(f"The model takes images of {size} pixels, but the data's have {self.image_size}.")
        return fitted(Preprocessing(size or self.image_size or default_size(images), **self.pixels), images)

    def check_preprocessing(self, trained_with: Preprocessing) -> None:
        """Refuse options that would give a trained model other pixels than it knows."""
        if replace(trained_with, size=self.image_size or trained_with.size, **self.pixels) != trained_with:
            raise LeaflightError(f"The model was trained with {trained_with}; leave those data options unset.")

    def check_labels(self, labels: LabelSpace) -> None:
        """Refuse a task or classes that contradict a model's."""
        task, classes = self.layout.task, self.layout.classes
        if task not in (None, labels.task) or (classes is not None and tuple(map(str, classes)) != labels.classes):
            raise LeaflightError(
                f"The model is for a {labels.task} task with the classes {some(labels.classes, 20)}; "
                "leave --data.task and --data.classes unset."
            )

    def __post_init__(self) -> None:
        require_range("--data.image_size", self.image_size, 1, MAX_SIZE)
        Preprocessing(**self.pixels)
        for name in ("mixup", "cutmix", "num_workers", "seed"):
            require_range(f"--data.{name}", getattr(self, name), 0)
        for name in ("val_share", "test_share", "teacher_weight"):
            require_range(f"--data.{name}", getattr(self, name), 0, 1)
        if self.batch_size is not None and self.batch_size < 1 and self.batch_size != -1:
            raise LeaflightError(f"--data.batch_size must be positive, or -1 for all images, not {self.batch_size}.")
        if isinstance(self.augment, str) and self.augment not in (names := [*PRESETS, "none"]):
            raise LeaflightError(f"There is no augmentation named {self.augment!r}. Choose from {some(names)}.")
        if self.teacher is None and self.teacher_weight != TEACHER_WEIGHT:
            raise LeaflightError("--data.teacher_weight needs a --data.teacher.")
