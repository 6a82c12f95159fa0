"""The DataModule: the split, the sampler, and random augmentation on the device."""

import copy
import os
from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from lightning import LightningDataModule
from torch import Tensor, nn
from torch.utils.data import DataLoader

from leaflight.data.augment import augmented, mixer, preset
from leaflight.data.batch_loader import batch_loader
from leaflight.data.batches import Batches, EpochOrder
from leaflight.data.contract import as_floats, keys_of, with_items
from leaflight.data.imageset import ImageSet
from leaflight.data.layouts import Layout, LayoutOptions, read_layout
from leaflight.data.layouts.spec import LayoutSpec
from leaflight.data.manifest import Manifest
from leaflight.data.options import PIXEL_OPTIONS, DataOptions
from leaflight.data.parts import Parts, Pool
from leaflight.data.pixel_choices import describe
from leaflight.data.preprocessing import Preprocessing, Resize
from leaflight.data.provenance import Provenance
from leaflight.data.samplers import default_sampler
from leaflight.data.sampling import resampled
from leaflight.data.spec import DataSpec
from leaflight.data.symmetry import Flips, choose_flips
from leaflight.data.teacher import softened_targets
from leaflight.errors import LeaflightError
from leaflight.labels import LabelSpace, Task
from leaflight.options import chosen
from leaflight.sizes import TINY_SIDE


class ImageDataModule(LightningDataModule):
    """Labelled images as they lie on disk, or in a DataFrame or arrays.

    An option left at None is chosen from the data. A subclass can state other choices for those in `defaults`. On the
    device, a batch is `x, y`: float N x 3 x H x W images from 0 to 1, and their targets.

    Args:
        root: A folder, a zip or a table. In Python, also a DataFrame of paths and labels, or an array of images.
        labels: One label, or one row of 0 and 1, for each image of an array.
        layout: How the labels are kept: `folders`, `filenames`, `table`, `pixels`, or another reader's name.
        task: `binary`, `multiclass` or `multilabel`.
        classes: The class names in order. In a binary task the second is the positive one.
        table: The table of labels, where there are several.
        image_folder: The folder that the table's ids refer to.
        id_column: The table's column of image ids.
        label_columns: The table's one label column, or its 0/1 columns.
        label_separator: What lies between several labels in a cell, or `none`.
        label_pattern: A regular expression whose first group is the label in a file's name.
        label_map: New names for labels, which also merges them.
        group_column: A column, such as a patient or a site, whose rows stay on one side of every split. By default
            groups are found in columns and paths; `none` finds none.
        group_pattern: A regular expression whose first group names the group in a file's name.
        empty_labels: What a row with no label means: an `error`, an image to `skip`, or `none` of the labels.
        uncertain_labels: What -1 means in 0/1 columns that hold 0 too: `absent`, `present`, or an image to `skip`.
        keep_masks: Take images that seem to be masks of others as examples too; not by default.
        pixel_shape: The height, width and channels of the images in a pixel table.
        encoding: The table's text encoding.
        image_size: The side of the square that images become: 224, or their own size up to 64 pixels.
        resize: `stretch` (the default) and `pad` keep the whole image; `crop` keeps its central square.
        background: The colour under transparency and padding; white by default.
        isolate: How to remove or crop away the background around the subject; not at all by default.
        value_range: The values that become black and white in images of more than 8 bits; measured by default.
        bands: The one or three bands of a scientific image that the model sees, counted from 1.
        val_share: The share held out for validation: a fifth, but at most 4,000 images. A validation folder in the
            data is used instead.
        test_share: A further share to hold out for `test`; none by default.
        group_duplicates: Keep copies and frames, found by their pixels, on one side of every split, as by default.
        seed: Seeds the split and the order of rows. It follows `seed_everything`, or else is 0.
        batch_size: Images in a step on each device, or -1 for all of them.
        sampler: The name of a sampler plugin, or in Python any sampler. By default rare classes are repeated.
        sampler_options: Options for the named sampler.
        augment: `photo`, `glyph`, `notebook` or `none`, or a module such as kornia's for float images from 0 to 1.
        mirror: Whether left and right may be swapped.
        upside_down: Whether top and bottom may be swapped; not by default.
        mixup: MixUp's alpha; off by default.
        cutmix: CutMix's alpha; off by default.
        teacher: An earlier run with folds, whose out-of-fold predictions are mixed into the training targets.
        teacher_weight: The teacher's share of each target: 0.3.
        num_workers: Loader processes. Batches are copied from memory, so the default of 0 is usually fastest.
    """

    defaults: ClassVar[Mapping[str, Any]] = {}

    def __init__(
        self,
        root: Any = None,
        labels: Any = None,
        *,
        layout: str | None = None,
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
        group_pattern: str | None = None,
        empty_labels: Literal["error", "skip", "none"] | None = None,
        uncertain_labels: Literal["absent", "present", "skip"] | None = None,
        keep_masks: bool | None = None,
        pixel_shape: list[int] | None = None,
        encoding: str | None = None,
        image_size: int | None = None,
        resize: Resize | None = None,
        background: str | None = None,
        isolate: str | None = None,
        value_range: list[float] | None = None,
        bands: list[int] | int | None = None,
        val_share: float | None = None,
        test_share: float | None = None,
        group_duplicates: bool | None = None,
        seed: int | None = None,
        batch_size: int | None = None,
        sampler: Any = None,
        sampler_options: dict[str, Any] | None = None,
        augment: Literal["photo", "glyph", "notebook", "none"] | nn.Module | None = None,
        mirror: bool | None = None,
        upside_down: bool | None = None,
        mixup: float | None = None,
        cutmix: float | None = None,
        teacher: str | None = None,
        teacher_weight: float | None = None,
        num_workers: int | None = None,
    ) -> None:
        super().__init__()
        options = chosen(
            type(self), self.defaults,
            root=root, layout=layout, task=task, classes=classes, table=table, image_folder=image_folder,
            id_column=id_column, label_columns=label_columns, label_separator=label_separator,
            label_pattern=label_pattern, label_map=label_map, group_column=group_column, group_pattern=group_pattern,
            empty_labels=empty_labels, uncertain_labels=uncertain_labels, pixel_shape=pixel_shape, encoding=encoding,
            image_size=image_size, resize=resize, background=background, isolate=isolate, value_range=value_range,
            bands=bands, val_share=val_share, test_share=test_share, group_duplicates=group_duplicates, seed=seed,
            batch_size=batch_size, sampler=sampler, sampler_options=sampler_options, augment=augment, mirror=mirror,
            upside_down=upside_down, mixup=mixup, cutmix=cutmix, teacher=teacher, teacher_weight=teacher_weight,
            num_workers=num_workers, keep_masks=keep_masks,
        )  # fmt: skip
        root = options.pop("root", None)
        self.options = DataOptions.grouped(options)
        self.root = Path(root).expanduser() if isinstance(root, str | os.PathLike) else None
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", 0)) if self.options.seed is None else self.options.seed
        self.fold, self.folds, self.is_refit = 0, 1, False
        self._source = self.root or (root if labels is None else (root, labels))
        self._model_labels: LabelSpace | None = None
        self._model_size: int | None = None
        self._model_layout: LayoutSpec | None = None
        self._earlier: Sequence[Provenance] = ()

    def configure_augmentation(self) -> nn.Module | None:
        """The module that changes each training batch. Override this to build your own."""
        if isinstance(self.augment, str):
            return None if self.augment == "none" else preset(self.augment, *self.flips)
        return self.augment

    def extra_inputs(self, images: Manifest) -> Tensor | None:
        """Override this to give each of `images.ids` a row of further inputs, which becomes a batch's third item."""
        return None

    def prepare_data(self) -> None:
        """Decode the images into the cache, once on each machine."""
        self._match(self.trainer.lightning_module if self.trainer else None)
        if not (self.trainer and self.trainer.predicting):
            self.pool  # noqa: B018

    def setup(self, stage: str | None = None) -> None:
        """Split the images."""
        self._match(self.trainer.lightning_module if self.trainer else None)
        if stage in ("fit", None):
            vars(self).pop("_augmentation", None)  # An earlier fit may have had another model.
            self.parts  # noqa: B018

    def train_dataloader(self) -> DataLoader[Any]:
        images, options = self.parts.train, self.options
        batches = self.dataset(images)
        if batches.extras is not None and self._mixer:
            raise LeaflightError("--data.mixup and --data.cutmix cannot mix the rows of extra_inputs. Turn them off.")
        if options.teacher:
            teacher = Path(options.teacher)
            batches.targets = softened_targets(images.manifest, self.labels, teacher, options.teacher_weight)
        name, sampler_options = self._sampler
        batches, targets, sampler = resampled(batches, self.labels, name, sampler_options or {}, self.seed)
        rank, processes = (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)
        order = EpochOrder(targets, sampler, self.seed, rank, processes)
        # Whole batches only: batch norm fails on a batch of one, and a TPU compiles again for a new shape.
        return self._loader(batches, min(self.batch_size, len(order)), repeated=True, sampler=order, drop_last=True)

    def val_dataloader(self) -> DataLoader[Any]:
        return self._loader(self.dataset(self.parts.val), self.batch_size, repeated=True)

    def test_dataloader(self) -> DataLoader[Any]:
        if self.parts.test is None:
            raise LeaflightError("The data has no labelled test images. Hold some out with --data.test_share.")
        return self._loader(self.dataset(self.parts.test), self.batch_size)

    def predict_dataloader(self) -> DataLoader[Any]:
        if self.layout.test is None:
            raise LeaflightError("The data has no test set. To predict any images, use leaflight.load(run).predict.")
        images = ImageSet.load(self.layout.test, self.preprocessing)
        if images.failures:
            raise LeaflightError("Test image {} cannot be read: {}".format(*images.failures[0]))
        return self._loader(self.dataset(images), self.batch_size)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        """Move a batch, augment it in training, and make its images floats.

        This leaves `on_after_batch_transfer` to subclasses and to the model, whose own Lightning would otherwise skip.
        """
        batch = super().transfer_batch_to_device(batch, device, dataloader_idx)
        images_key, targets_key = keys_of(batch)
        if images_key is None or not isinstance(images := batch[images_key], Tensor):
            return batch
        changed = {}
        if self.trainer and self.trainer.training:
            images = augmented(images, self._augmentation)
            if self._mixer:
                images, changed[targets_key] = self._mixer(images, self.labels.as_matrix(batch[targets_key]))
        images = as_floats(images)
        changed[images_key] = self.trainer.precision_plugin.convert_input(images) if self.trainer else images
        return with_items(batch, changed)

    @property
    def layout_options(self) -> LayoutOptions:
        """The options that say how to read the labels."""
        if self._model_labels is None:
            return self.options.layout
        return replace(self.options.layout, task=self._model_labels.task, classes=list(self._model_labels.classes))

    @cached_property
    def layout(self) -> Layout:
        """What was found in the data. Nothing is decoded for this."""
        if self._source is None:
            raise LeaflightError("The data is missing: give ImageDataModule a folder, a table or arrays.")
        return read_layout(self._source, self.layout_options, self._model_layout)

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
        return self.options.preprocessing(self.layout.train, self._model_size)

    @property
    def pixel_notes(self) -> list[str]:
        """A line each on the bands and the scale. Ordinary photos have none."""
        return describe(self.preprocessing)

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
            val_share=self.options.val_share,
            test_share=self.options.test_share or 0.0,
            fold=self.fold,
            folds=self.folds,
            group_duplicates=self.options.group_duplicates,
            seed=self.seed,
            earlier=self._earlier,
            refit=self.is_refit,
        )

    @cached_property
    def batch_size(self) -> int:
        """As set, or else small: on a few thousand images, more steps are worth more than larger ones."""
        if self.options.batch_size == -1:
            return len(self.parts.train)
        sizes = (32, 64, 128) if self.image_size <= TINY_SIDE else (16, 32, 32)
        return self.options.batch_size or sizes[bisect((8000, 24000), len(self.parts.train))]

    @property
    def flips(self) -> tuple[bool, bool]:
        """Whether images may be mirrored, and turned upside down, without changing their class."""
        return self._flips.mirror, self._flips.upside_down

    @property
    def augment(self) -> Any:
        """The augmentation as set, or else the preset that suits the images and the Trainer's model."""
        return self.augment_for(getattr(self.trainer and self.trainer.lightning_module, "recipe", None))

    @property
    def is_size_chosen(self) -> bool:
        """Whether an option of the data or of the model set the images' side."""
        return bool(self.options.image_size or self._model_size)

    @property
    def mirroring(self) -> str:
        """Whether images are mirrored and why, in a phrase."""
        return str(self._flips)

    @property
    def spec(self) -> DataSpec:
        """What a model must know of this data. Only training rows shape it."""
        targets = np.asarray(self.parts.train.manifest.targets)
        labels = self.labels.for_targets(targets)
        counts, layout = tuple(targets.sum(axis=0).tolist()), self.layout.spec.to_plain()
        return DataSpec(labels, self.preprocessing, self.flips, counts, len(targets), layout=layout)

    def settings(self) -> dict[str, Any]:
        """Every option, with the automatic choices filled in."""
        return {
            **self.options.flat(),
            **{name: getattr(self.preprocessing, name) for name in PIXEL_OPTIONS},
            **{name: getattr(self, name) for name in ("task", "classes", "image_size", "seed", "batch_size")},
            **dict(zip(("mirror", "upside_down"), self.flips, strict=True)),
            **dict(zip(("sampler", "sampler_options"), self._sampler, strict=True)),
            "val_share": self.parts.val_share,
            "augment": self.augment,
        }

    def augment_for(self, recipe: Any) -> Any:
        """The `augment` of a model with this recipe. Flips that were asked for need a preset to apply them."""
        options, usual = self.options, "glyph" if self.image_size <= TINY_SIDE else "photo"
        if options.augment is not None:
            return options.augment
        is_own = type(self).configure_augmentation is not ImageDataModule.configure_augmentation
        return usual if is_own or options.mirror or options.upside_down else getattr(recipe, "augment", None) or usual

    def dataset(self, images: ImageSet, labels: LabelSpace | None = None) -> Batches:
        """Some images with their targets and `extra_inputs`, such as those of `parts`, for a DataLoader.

        `labels` are those of the images' targets, if they are not this data's.
        """
        targets, extras = images.manifest.targets, self.extra_inputs(images.manifest)
        if extras is not None and len(extras) != len(images):
            raise LeaflightError(f"extra_inputs gave {len(extras):,} rows for {len(images):,} images.")
        return Batches(images, None if targets is None else (labels or self.labels).loss_targets(targets), extras)

    def for_fold(self, fold: int, folds: int) -> Self:
        """A copy that validates on one of `folds` equal parts, and shares the decoded images."""
        self.pool  # noqa: B018 - decoded before the copy is made, so that both hold it
        other = copy.copy(self)
        vars(other).pop("parts", None)
        other.fold, other.folds = fold, folds
        return other

    def for_refit(self) -> Self:
        """A copy that trains on the validation images too, with this split's flips and batch size."""
        self.flips, self.batch_size  # noqa: B018 - chosen before the copy is made, so that both hold them
        other = self.for_fold(self.fold, self.folds)
        other.is_refit = True
        if self.options.batch_size == -1:
            vars(other).pop("batch_size", None)
        return other

    def for_model(self, model: nn.Module) -> Self:
        """A copy that reads the data with a classifier's class order, and its size or preprocessing if it has any."""
        other = copy.copy(self)
        other._match(model)
        return other

    def keep_split(self, folds: Sequence[Provenance]) -> None:
        """Give the images the sides that they had in these first folds of a run, if they are still the same images."""
        self._earlier = folds
        vars(self).pop("parts", None)

    def check_preprocessing(self, trained_with: Preprocessing) -> None:
        """Refuse options that would give a trained model other pixels than it knows."""
        self.options.check_preprocessing(trained_with)

    def _match(self, model: Any) -> None:
        """Take up what an `ImageClassifier` is committed to. Any other model leaves the choices to the data."""
        spec = getattr(model, "data_spec", None)
        if not isinstance(spec, DataSpec):
            return
        known, labels, preprocessing = vars(self), spec.labels, spec.preprocessing
        stale: tuple[str, ...] = ()
        layout = LayoutSpec.from_plain(spec.layout) if spec.layout else None
        if (
            "layout" not in known
            or (self.task, self.labels.classes) != (labels.task, labels.classes)
            or layout not in (None, self._model_layout, self.layout.spec)
        ):
            self.options.check_labels(labels)
            stale = ("layout", "pool", "parts")
        if preprocessing:
            self.check_preprocessing(preprocessing)
            if known.get("preprocessing") != preprocessing:
                self.preprocessing, stale = preprocessing, (*stale, "pool", "parts", "_augmentation")
        elif (size := model.chosen_size) and ("preprocessing" not in known or self.image_size != size):
            self._model_size, stale = size, (*stale, "preprocessing", "pool", "parts", "_augmentation")
        self._model_labels, self._model_layout = labels, layout
        if model.provenance.is_format_1 and not self._earlier and self.folds == 1:
            self.keep_split([model.provenance])  # No seed draws that format's split any more.
        for name in stale:
            known.pop(name, None)

    @cached_property
    def _flips(self) -> Flips:
        return choose_flips(self.options, lambda: self.parts.train, self.classes)

    @cached_property
    def _augmentation(self) -> nn.Module | None:
        return self.configure_augmentation()

    @cached_property
    def _mixer(self) -> nn.Module | None:
        return mixer(self.options.mixup, self.options.cutmix)

    @property
    def _sampler(self) -> tuple[Any, dict[str, Any] | None]:
        if self.options.sampler is not None or self.options.sampler_options:
            return self.options.sampler, self.options.sampler_options
        # Chosen on all rows, so that every fold gets the same.
        return default_sampler(np.asarray(self.layout.train.targets))

    def _loader(self, batches: Batches, size: int, **arguments: Any) -> DataLoader[Any]:
        return batch_loader(batches, size, self.trainer, self.options.num_workers, self.seed, **arguments)
