"""The DataModule: the split, the sampler, and random augmentation on the device."""

import copy
import inspect
import os
from bisect import bisect
from collections.abc import Mapping
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from lightning import LightningDataModule
from torch import nn
from torch.utils.data import DataLoader

from leaflight.data.augment import Augmentation, mixer, preset
from leaflight.data.batches import Batch, Batches, EpochOrder, already_collated
from leaflight.data.imageset import ImageSet
from leaflight.data.layouts import Layout, LayoutOptions, read_layout
from leaflight.data.manifest import Manifest
from leaflight.data.parts import Parts, Pool
from leaflight.data.preprocessing import Preprocessing, Resize, native_size
from leaflight.data.samplers import default_sampler
from leaflight.data.sampling import resampled
from leaflight.data.symmetry import safe_to_mirror
from leaflight.data.teacher import softened_targets
from leaflight.errors import LeaflightError, some
from leaflight.labels import LabelSpace, Task
from leaflight.sizes import PHOTO_SIZE, TINY_SIDE


class ImageDataModule(LightningDataModule):
    """Labelled images as they lie on disk, or in a DataFrame or arrays.

    An option left at None is chosen from the data. A subclass can state other choices for those in `defaults`.

    Args:
        root: A folder, a zip or a table. In Python, also a DataFrame of paths and labels, or an array of images.
        labels: One label, or one row of 0 and 1, for each image of an array.
        layout: How the labels are kept.
        task: `binary`, `multiclass` or `multilabel`.
        classes: The class names in order. In a binary task the second is the positive one.
        table: The table of labels, where there are several.
        image_folder: The folder that the table's ids refer to.
        id_column: The table's column of image ids.
        label_columns: The table's one label column, or its 0/1 columns.
        label_separator: What lies between several labels in a cell, or `none`.
        label_pattern: A regular expression whose first group is the label in a file's name.
        label_map: New names for labels, which also merges them.
        group_column: A column, such as a patient or a site, whose rows stay on one side of every split.
        empty_labels: What a row with no label means: an `error`, an image to `skip`, or `none` of the labels.
        pixel_shape: The height, width and channels of the images in a pixel table.
        encoding: The table's text encoding.
        image_size: The side of the square that images become: 224, or their own size up to 64 pixels.
        resize: `stretch` (the default) and `pad` keep the whole image; `crop` keeps its central square.
        background: The colour under transparency and padding; white by default.
        isolate: How to remove or crop away the background around the subject; not at all by default.
        val_share: The share held out for validation: a fifth, but at most 4,000 images. A validation folder in the
            data is used instead.
        test_share: A further share to hold out for `test`; none by default.
        group_duplicates: Keep copies of one picture on one side of every split.
        seed: Seeds the split and the order of rows. It follows `seed_everything`, or else is 0.
        batch_size: Images in a step on each device, or -1 for all of them.
        sampler: The name of a sampler plugin, or in Python any sampler. By default rare classes are repeated.
        sampler_options: Options for the named sampler.
        augment: `photo`, `glyph`, `notebook` or `none`, or a module such as kornia's for float images from 0 to 1.
        mirror: Whether left and right may be swapped.
        upside_down: Whether top and bottom may be swapped; not by default.
        mixup: MixUp's alpha; 0 is off.
        cutmix: CutMix's alpha; 0 is off.
        teacher: An earlier run with folds, whose out-of-fold predictions are mixed into the training targets.
        teacher_weight: The teacher's share of each target.
        num_workers: Loader processes. Batches are copied from memory, so 0 is usually fastest.
    """

    defaults: ClassVar[Mapping[str, Any]] = {}

    def __init__(
        self,
        root: Any = None,
        labels: Any = None,
        *,
        layout: Literal["folders", "filenames", "table", "pixels"] | None = None,
        task: Task | None = None,
        classes: list[str] | None = None,
        table: str | None = None,
        image_folder: str | None = None,
        id_column: str | None = None,
        label_columns: list[str] | str | None = None,
        label_separator: str | None = None,
        label_pattern: str | None = None,
        label_map: dict[str, str] | None = None,
        group_column: str | None = None,
        empty_labels: Literal["error", "skip", "none"] | None = None,
        pixel_shape: list[int] | None = None,
        encoding: str | None = None,
        image_size: int | None = None,
        resize: Resize | None = None,
        background: str | None = None,
        isolate: str | None = None,
        val_share: float | None = None,
        test_share: float | None = None,
        group_duplicates: bool = True,
        seed: int | None = None,
        batch_size: int | None = None,
        sampler: Any = None,
        sampler_options: dict[str, Any] | None = None,
        augment: Literal["photo", "glyph", "notebook", "none"] | nn.Module | None = None,
        mirror: bool | None = None,
        upside_down: bool | None = None,
        mixup: float = 0.0,
        cutmix: float = 0.0,
        teacher: str | None = None,
        teacher_weight: float = 0.3,
        num_workers: int = 0,
    ) -> None:
        given = dict(locals())
        super().__init__()
        names = list(inspect.signature(ImageDataModule.__init__).parameters)[3:]
        self.options: dict[str, Any] = {
            name: self.defaults.get(name) if given[name] is None else given[name] for name in names
        }
        if isinstance(self.options["label_columns"], str):
            self.options["label_columns"] = [self.options["label_columns"]]
        if batch_size is not None and batch_size < 1 and batch_size != -1:
            raise LeaflightError(f"--data.batch_size must be positive, or -1 for all images, not {batch_size}.")
        self.root = Path(root).expanduser() if isinstance(root, str | os.PathLike) else None
        self._source = self.root or (root if labels is None else (root, labels))
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", 0)) if self.options["seed"] is None else self.options["seed"]
        self.fold, self.folds = 0, 1

    @property
    def layout_options(self) -> LayoutOptions:
        """The options that say how to read the labels."""
        return LayoutOptions(**self._set_options(LayoutOptions))

    @cached_property
    def layout(self) -> Layout:
        """What was found in the data. Nothing is decoded for this."""
        if self._source is None:
            raise LeaflightError("The data is missing: give ImageDataModule a folder, a table or arrays.")
        return read_layout(self._source, self.layout_options)

    @property
    def labels(self) -> LabelSpace:
        return self.layout.labels

    @property
    def task(self) -> Task:
        return self.labels.task

    @property
    def classes(self) -> list[str]:
        return list(self.labels.classes)

    @cached_property
    def preprocessing(self) -> Preprocessing:
        size = self.options["image_size"]
        if size is None:
            size = native_size(self.layout.train)
            size = size if size <= TINY_SIDE else PHOTO_SIZE
        return Preprocessing(size=size, **self._set_options(Preprocessing))

    @property
    def image_size(self) -> int:
        return self.preprocessing.size

    @cached_property
    def pool(self) -> Pool:
        """Every labelled image, decoded and not yet split."""
        return Pool.load(self.layout, self.preprocessing)

    @cached_property
    def parts(self) -> Parts:
        """The training, validation and test images."""
        return self.pool.split(
            val_share=self.options["val_share"],
            test_share=self.options["test_share"] or 0.0,
            fold=self.fold,
            folds=self.folds,
            group_duplicates=self.options["group_duplicates"],
            seed=self.seed,
        )

    @cached_property
    def batch_size(self) -> int:
        """As set, or else small: on a few thousand images, more steps are worth more than larger ones."""
        if self.options["batch_size"] == -1:
            return len(self.parts.train)
        sizes = (32, 64, 128) if self.image_size <= TINY_SIDE else (16, 32, 32)
        return self.options["batch_size"] or sizes[bisect((8000, 24000), len(self.parts.train))]

    @cached_property
    def flips(self) -> tuple[bool, bool]:
        """Whether images may be mirrored, and turned upside down, without changing their class."""
        mirror, upside_down = self.options["mirror"], self.options["upside_down"]
        as_notebook = self.options["augment"] == "notebook"
        if mirror is None:
            mirror = as_notebook or safe_to_mirror(self.parts.train)
        return mirror, as_notebook if upside_down is None else upside_down

    def configure_augmentation(self) -> nn.Module | None:
        """The module that changes each training batch. Override this to build your own."""
        augment = self.settings()["augment"]
        if isinstance(augment, str):
            return None if augment == "none" else preset(augment, *self.flips)
        return augment

    def settings(self) -> dict[str, Any]:
        """Every option, with the automatic choices filled in."""
        return {
            **self.options,
            **{name: value for name, value in vars(self.preprocessing).items() if name in self.options},
            **{name: getattr(self, name) for name in ("task", "classes", "image_size", "seed", "batch_size")},
            **dict(zip(("mirror", "upside_down"), self.flips, strict=True)),
            **dict(zip(("sampler", "sampler_options"), self._sampler(), strict=True)),
            "val_share": self.parts.val_share,
            "augment": self.options["augment"] or ("glyph" if self.image_size <= TINY_SIDE else "photo"),
        }

    def for_fold(self, fold: int, folds: int) -> Self:
        """A copy that validates on one of `folds` equal parts, and shares the decoded images."""
        self.pool  # noqa: B018 - decoded before the copy is made, so that both hold it
        other = copy.copy(self)
        other._forget("parts")
        other.fold, other.folds = fold, folds
        return other

    def follow(self, labels: LabelSpace, trained_with: Mapping[str, Any] | None = None) -> None:
        """Read the data with a model's class order and, for a trained one, its preprocessing."""
        known = vars(self)
        preprocessing = Preprocessing(**trained_with) if trained_with else None
        if "layout" not in known or (self.task, self.labels.classes) != (labels.task, labels.classes):
            if self.options["classes"] not in (None, list(labels.classes)):
                raise LeaflightError(f"The model's classes are {some(labels.classes, 20)}; leave --data.classes unset.")
            self.options.update(task=labels.task, classes=list(labels.classes))
            self._forget("layout", "pool", "parts")
        if preprocessing is not None and known.get("preprocessing") != preprocessing:
            self.check_preprocessing(preprocessing)
            self._forget("pool", "parts")
            self.preprocessing = preprocessing

    def check_preprocessing(self, trained_with: Preprocessing) -> None:
        """Refuse options that would give a trained model other pixels than it knows."""
        chosen = {"size": self.options["image_size"] or trained_with.size, **self._set_options(Preprocessing)}
        if replace(trained_with, **chosen) != trained_with:
            raise LeaflightError(f"The model was trained with {trained_with}; leave those data options unset.")

    def train_dataloader(self) -> DataLoader[Batch]:
        images = self.parts.train
        batches = self._batches(images)
        if teacher := self.options["teacher"]:
            weight = self.options["teacher_weight"]
            batches.targets = softened_targets(images.manifest, self.labels, Path(teacher), weight)
        name, options = self._sampler()
        batches, targets, sampler = resampled(batches, self.labels, name, options or {}, self.seed)
        self._augmentation = self.configure_augmentation()
        self._mixer = mixer(self.options["mixup"], self.options["cutmix"])
        rank, processes = (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)
        order = EpochOrder(targets, sampler, self.seed, rank, processes)
        batch_size = min(self.batch_size, len(order))
        # Whole batches only: batch norm fails on a batch of one, and a TPU compiles again for a new shape.
        return self._loader(batches, batch_size=batch_size, sampler=order, drop_last=True)

    def val_dataloader(self) -> DataLoader[Batch]:
        return self._loader(self._batches(self.parts.val), batch_size=self.batch_size)

    def test_dataloader(self) -> DataLoader[Batch]:
        if self.parts.test is None:
            raise LeaflightError("The data has no labelled test images. Hold some out with --data.test_share.")
        return self._loader(self._batches(self.parts.test), batch_size=self.batch_size)

    def predict_dataloader(self) -> DataLoader[Batch]:
        manifest: Manifest | None = self.layout.test
        if manifest is None:
            raise LeaflightError("The data has no test set. To predict any images, use leaflight.load(run).predict.")
        images = ImageSet.load(manifest, self.preprocessing)
        if images.failures:
            raise LeaflightError("Test image {} cannot be read: {}".format(*images.failures[0]))
        return self._loader(self._batches(images), batch_size=self.batch_size)

    def on_after_batch_transfer(self, batch: Batch, dataloader_idx: int) -> Batch:
        if self.trainer is None or not self.trainer.training or not (self._augmentation or self._mixer):
            return batch
        images, targets = batch.images, batch.targets
        if not isinstance(self._augmentation, Augmentation):  # Which is faster from bytes.
            images = images / 255
        with torch.no_grad():
            if self._augmentation:
                images = self._augmentation.to(images.device)(images)
            if self._mixer:
                images, targets = self._mixer(images, self.labels.as_matrix(targets))
        return Batch(images, targets, batch.rows)

    def _sampler(self) -> tuple[Any, dict[str, Any] | None]:
        if self.options["sampler"] is not None or self.options["sampler_options"]:
            return self.options["sampler"], self.options["sampler_options"]
        # Chosen on all rows, so that every fold gets the same.
        return default_sampler(np.asarray(self.layout.train.targets))

    def _batches(self, images: ImageSet) -> Batches:
        targets = images.manifest.targets
        return Batches(images, None if targets is None else self.labels.loss_targets(targets))

    def _loader(self, batches: Batches, **arguments: Any) -> DataLoader[Batch]:
        device = self.trainer.strategy.root_device if self.trainer else torch.device("cpu")
        # Only epochs repeat the images, and worker processes cannot read a GPU.
        fitting = self.trainer is not None and self.trainer.state.fn == "fit" and not self.trainer.state.stopped
        repeated = fitting and not self.options["num_workers"]
        copied_to_gpu = device.type == "cuda" and not (repeated and batches.keep_on(device))
        return DataLoader(
            batches,
            collate_fn=already_collated,  # type: ignore[arg-type]
            # Its own generator leaves the global one alone, which a resumed epoch must find in the same state.
            generator=torch.Generator().manual_seed(self.seed),
            num_workers=self.options["num_workers"],
            pin_memory=copied_to_gpu,
            **arguments,
        )

    def _set_options(self, group: type) -> dict[str, Any]:
        """The options that are set, among the fields of a dataclass."""
        return {field.name: self.options[field.name] for field in fields(group) if self.options.get(field.name)}

    def _forget(self, *names: str) -> None:
        for name in names:
            vars(self).pop(name, None)
