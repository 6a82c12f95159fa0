"""Checks that an installed plugin keeps its side of the protocol. Call them from the plugin's own tests."""

import copy
import json
import pickle
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from lightning import Trainer
from PIL import Image

from leaflight import runs
from leaflight.data.batches import Batches, as_tensor
from leaflight.data.layouts import Layout, LayoutOptions, LayoutSpec, read_layout, read_unlabelled
from leaflight.data.module import ImageDataModule
from leaflight.data.sampling import resampled
from leaflight.errors import LeaflightError, some
from leaflight.exporting import export
from leaflight.inference.heatmaps import heat_maps
from leaflight.inference.loading import load_classifier
from leaflight.labels import Task
from leaflight.models.classifier import ImageClassifier

CLASS_COUNTS = (30, 14, 10)
EPOCHS = 5


def check_backbone(name: str, options: dict[str, Any] | None = None, *, image_size: int = 32) -> None:
    """Train a backbone from random weights for two steps, then reopen, explain and export it.

    Args:
        name: The plugin's name.
        options: Its `backbone_options`.
        image_size: The images' side.

    Raises:
        LeaflightError: Naming the first rule that the backbone breaks.
    """
    data = _small_data("multiclass", image_size)
    images = as_tensor(data.parts.val.pixels(np.arange(3)))
    with _rule(name, "turn images into features"):
        model = ImageClassifier(
            data.task,
            data.classes,
            name,
            pretrained=False,
            backbone_options=options,
            image_size=image_size,
            bfloat16=False,
        )
        _require(
            model.eval().features(images).shape == (3, model.head.in_features), "they are not N x F or N x F x h x w"
        )
    with _rule(name, "survive copying and pickling, as folds and spawned processes need"):
        pickle.dumps(copy.deepcopy(model.backbone))
    with _rule(name, "use every trainable weight, as several processes need"):
        model.train()(images).sum().backward()
        unused = [key for key, weight in model.named_parameters() if weight.requires_grad and weight.grad is None]
        _require(not unused, f"freeze or remove {unused}")
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = Path(folder, runs.MODEL)
        with _rule(name, "train"):
            quiet: dict[str, Any] = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
            trainer = Trainer(accelerator="cpu", max_steps=2, limit_val_batches=0, **quiet)
            trainer.fit(model, datamodule=data)
            # A head that has barely left zero would hide any difference in the exported features.
            torch.nn.init.normal_(next(model.head.parameters()), std=0.1)
            trainer.save_checkpoint(checkpoint, weights_only=True)
        with _rule(name, "give an image the same features in any batch"), torch.no_grad():
            together, alone = model.eval().features(images), model.features(images[:1])
            _require(torch.allclose(together[:1], alone, rtol=1e-3, atol=1e-4), "they differ in evaluation mode")
        with _rule(name, "be the same when its checkpoint is reopened"), torch.no_grad():
            _require(torch.allclose(load_classifier(checkpoint).features(images), together), "some state is not saved")
        with _rule(name, "have gradients for heat maps"):
            _require(np.isfinite(heat_maps(model, [images], np.arange(3))[1]).all(), "they are not finite")
        with _rule(name, "export to ONNX"):
            export(checkpoint, Path(folder, "model.onnx"))


def check_sampler(name: str, options: dict[str, Any] | None = None, *, tasks: Sequence[Task] = get_args(Task)) -> None:
    """Draw several epochs from a sampler, on imbalanced data.

    Args:
        name: The plugin's name.
        options: Its `sampler_options`.
        tasks: The tasks that it serves. It must refuse the others with a `LeaflightError`.

    Raises:
        LeaflightError: Naming the first rule that the sampler breaks.
    """
    for task in get_args(Task):
        data = _small_data(task, 8)
        if task not in tasks:
            try:
                _check_draws(name, options or {}, data)
            except LeaflightError as error:
                if isinstance(error.__cause__, LeaflightError):
                    continue
            raise LeaflightError(
                f"{name!r} must refuse a {task} task with a LeaflightError, or be listed as serving it."
            )
        _check_draws(name, options or {}, data)


def check_layout(name: str, data: str | Path, **options: Any) -> Layout:
    """Read a small data set in a reader's format, by its name and by default.

    Args:
        name: The plugin's name.
        data: A folder in that format.
        options: Any `LayoutOptions` that the data needs.

    Returns:
        What was read, for the plugin's tests to compare with what they wrote.

    Raises:
        LeaflightError: Naming the first rule that the reader breaks.
    """
    before = _stamps(Path(data))
    with _rule(name, "read the data when it is chosen"):
        layout = read_layout(data, LayoutOptions(layout=name, **options))
        contents = _contents(layout)
    with _rule(name, "write nothing inside the data"):
        _require(_stamps(Path(data)) == before, "some files have changed")
    with _rule(name, "name images that exist, each in one part"):
        files = [image for rows in contents for _, image, _ in rows if isinstance(image, Path)]
        _require(all(map(Path.is_file, files)), f"there is no {some(file for file in files if not file.is_file())}")
        _require(len(set(files)) == len(files), "an image is listed twice")
    with _rule(name, "read the same by default, and again from the stored spec"):
        _require(_contents(read_layout(data, LayoutOptions(**options))) == contents, "the default result differs")
        spec = LayoutSpec.from_plain(json.loads(json.dumps(layout.spec.to_plain())))
        _require(
            _contents(read_layout(data, LayoutOptions(table=options.get("table")), spec)) == contents,
            "the second result differs",
        )
    with _rule(name, "give images to predict"):
        _require(len(read_unlabelled(data)), "there are none")
    with _rule(name, "leave other data alone"), tempfile.TemporaryDirectory() as folder:
        for label in ("a", "b"):
            Path(folder, label).mkdir()
            Image.new("L", (8, 8)).save(Path(folder, label, f"{label}.png"))
        for other in ("notes.txt", "settings.json", "page.xml"):
            Path(folder, other).write_text("{}", encoding="ascii")
        plain = read_layout(folder)
        _require((plain.spec.reader, plain.notes) == ("folders", []), f"class folders gave {plain.notes or plain.spec}")
    return layout


def _stamps(data: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in data.rglob("*")}


def _contents(layout: Layout) -> list[list[tuple[str, Path | bytes, str]]]:
    """The id, the file or pixels, and the labels of each image in each part."""
    parts = []
    for part in filter(None, (layout.train, layout.val, layout.test)):
        images = [each.tobytes() if isinstance(each, np.ndarray) else each for each in part.sources]
        labels = [""] * len(part) if part.targets is None else layout.labels.decode(part.targets)
        parts.append(list(zip(part.ids, images, labels, strict=True)))
    return parts


def _check_draws(name: str, options: dict[str, Any], data: ImageDataModule) -> None:
    def draw(epochs: Sequence[int]) -> tuple[list[np.ndarray], int]:
        rows = Batches(data.parts.train, data.labels.loss_targets(data.parts.train.manifest.targets))  # type: ignore[arg-type]
        _, targets, sampler = resampled(rows, data.labels, name, options, data.seed)
        targets = targets.view()
        targets.flags.writeable = False
        choose = sampler or (lambda targets, random: np.arange(len(targets)))
        return [np.asarray(choose(targets, np.random.default_rng(epoch))) for epoch in epochs], len(targets)

    with _rule(name, f"choose rows for a {data.task} task, leaving the targets as they are"):
        epochs, count = draw(range(EPOCHS))
        for rows in epochs:
            _require(rows.ndim == 1 and rows.dtype.kind in "iu" and len(rows), "it returns no list of row numbers")
            _require(rows.min() >= 0 and rows.max() < count, "some of its rows do not exist")
    with _rule(name, "choose equally many rows in every epoch"):
        _require(len({len(rows) for rows in epochs}) == 1, f"it chose {[len(rows) for rows in epochs]}")
    with _rule(name, "take all chance from `random`, and remember no earlier epoch"):
        (resumed,), _ = draw([EPOCHS - 1])
        _require(np.array_equal(resumed, epochs[-1]), "a resumed run, or another process, would draw other rows")


def _small_data(task: Task, size: int) -> ImageDataModule:
    random = np.random.default_rng(0)
    counts = CLASS_COUNTS[:2] if task == "binary" else CLASS_COUNTS
    labels = np.arange(len(counts)).repeat(counts)
    pixels = random.integers(0, 256, (len(labels), size, size, 3), dtype=np.uint8)
    if task == "multilabel":
        labels = np.eye(len(counts), dtype=int)[labels]
        labels[:4] = 0  # Images may have no label, or several.
        labels[-4:, 0] = 1
    return ImageDataModule(pixels, labels, task=task, image_size=size, batch_size=4, augment="none", seed=0)


@contextmanager
def _rule(name: str, duty: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise LeaflightError(f"{name!r} must {duty}: {error}") from error


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)
