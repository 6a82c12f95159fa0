"""The components with a stock Trainer."""

import json

import kornia.augmentation as K
import numpy as np
import pandas as pd
import pytest
import torch
from lightning import Trainer
from PIL import Image, ImageDraw, ImageFont
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics import MetricCollection
from torchmetrics.classification import MulticlassCohenKappa

import leaflight
from leaflight import ImageClassifier, ImageDataModule, LeaflightError, RunFolder
from leaflight.data.augment import Augmentation
from leaflight.data.warp import gather_warp, warp
from leaflight.inference.heatmaps import heat_maps
from tests import fake_data

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "devices": 1}


def train(model, data, *callbacks, epochs=2, **options):
    trainer = Trainer(
        max_epochs=epochs, callbacks=list(callbacks), enable_checkpointing=bool(callbacks), **QUIET, **options
    )
    trainer.fit(model, datamodule=data)
    return trainer


def test_a_timm_backbone_trains_and_reopens_without_its_published_weights(photos, tmp_path):
    data = ImageDataModule(photos)
    model = ImageClassifier(task=data.task, classes=data.classes, backbone="densenet121", pretrained=False)
    trainer = train(model, data, epochs=1, limit_train_batches=1, num_sanity_val_steps=0)
    model.hparams["pretrained"] = True
    trainer.save_checkpoint(tmp_path / "model.ckpt")
    reopened = leaflight.load(tmp_path / "model.ckpt")
    assert reopened.models[0].normalisation.mean.flatten().tolist() == pytest.approx([0.485, 0.456, 0.406])
    assert len(reopened.predict(photos / "red/0.png")) == 1


def test_a_stock_trainer_writes_what_the_command_line_does(photos, cli, tmp_path):
    data = ImageDataModule(photos)
    model = ImageClassifier(task=data.task, classes=data.classes)
    train(model, data, run := RunFolder(tmp_path / "python"), epochs=8)
    cli("fit", "--config", tmp_path / "python/config.yaml", "--out", tmp_path / "cli")
    files = [{path.name for path in (tmp_path / name).glob("[!.]*.*")} for name in ("python", "cli")]
    assert files[0] == files[1] >= {"model.ckpt", "metrics.json", "validation.csv", "report.html"}
    assert run.results.scores["accuracy"] == json.loads((tmp_path / "cli/metrics.json").read_text())["accuracy"] == 1
    with pytest.raises(LeaflightError, match="earlier run"):
        train(model, data, RunFolder(tmp_path / "python"))


def test_one_call_cross_validates(photos, tmp_path):
    data = ImageDataModule(photos)
    model = ImageClassifier(data.task, data.classes, tta=True)
    results = leaflight.cross_validate(model, data, tmp_path, folds=2, max_epochs=2, **QUIET)
    assert sorted(results.validation.ids) == sorted(data.layout.train.ids)
    assert len(leaflight.load(tmp_path).models) == 2


def test_a_subclass_changes_the_loss_and_adds_a_metric(photos):
    class Contrary(ImageClassifier):
        def configure_loss(self):
            return lambda logits, targets: nn.functional.cross_entropy(logits, (targets + 1) % 3)

        def configure_metrics(self):
            return MetricCollection({"kappa": MulticlassCohenKappa(3)})

    data = ImageDataModule(photos)
    logged = train(Contrary(data.task, data.classes), data, epochs=12).callback_metrics
    assert logged["val_accuracy"] == 0 and logged["val_kappa"] == pytest.approx(-0.5)


def test_numpy_options_and_a_losss_own_weights_do_not_stop_a_checkpoint_from_opening(photos, tmp_path):
    class Weighted(ImageClassifier):
        def configure_loss(self):
            return nn.CrossEntropyLoss(torch.tensor([1.0, 2.0, 3.0]))

    data = ImageDataModule(photos)
    train(Weighted(data.task, np.array(data.classes), lr=np.float32(0.01)), data, RunFolder(tmp_path), epochs=1)
    assert len(leaflight.load(tmp_path).predict(photos)) == 60


class OwnBackbone(ImageClassifier):
    def configure_backbone(self):
        return nn.Conv2d(3, 5, 1)


def test_a_subclass_with_its_own_network_must_be_named_to_be_loaded(photos, cli, tmp_path):
    data = ImageDataModule(photos)
    train(OwnBackbone(data.task, data.classes), data, RunFolder(tmp_path / "run"))
    with pytest.raises(LeaflightError, match="OwnBackbone with its own configure_backbone"):
        leaflight.load(tmp_path / "run")
    cli(
        "predict",
        photos,
        "--ckpt_path",
        tmp_path / "run",
        "--out",
        tmp_path / "p.csv",
        "--model",
        f"{__name__}.OwnBackbone",
    )
    assert len(pd.read_csv(tmp_path / "p.csv")) == 60


def test_arrays_frames_and_plain_loaders_train():
    random = np.random.default_rng(0)
    labels = np.arange(40) % 2
    images = np.stack([fake_data.picture([label], random) for label in labels])
    data = ImageDataModule(images, labels, batch_size=8)
    model = ImageClassifier(data.task, data.classes)
    trainer = train(model, data, epochs=8)
    pixels = torch.from_numpy(images).permute(0, 3, 1, 2)
    scores = [
        trainer.validate(model, DataLoader(TensorDataset(form, torch.from_numpy(labels)), 7), verbose=False)[0]
        for form in (pixels, pixels / 255)
    ]
    assert scores[0]["val_accuracy"] == 1 and scores[0] == pytest.approx(scores[1], rel=1e-3)


def test_a_dataframe_is_read_in_the_models_class_order(photos):
    paths = sorted(photos.rglob("*.png"))
    data = ImageDataModule(pd.DataFrame({"path": map(str, paths), "label": [path.parent.name for path in paths]}))
    model = ImageClassifier("multiclass", ["red", "green", "blue"])
    train(model, data, epochs=12)
    red = torch.from_numpy(np.array(Image.open(photos / "red/0.png"))).permute(2, 0, 1)[None]
    assert model.eval()(red).argmax() == 0


def test_augmentation_touches_training_batches_only(photos):
    seen = {}

    class Watcher(ImageClassifier):
        def step(self, batch, stage):
            seen[stage] = batch[0]
            return super().step(batch, stage)

    data = ImageDataModule(photos, augment=K.AugmentationSequential(K.RandomErasing((0.3, 0.4), p=1)))
    train(Watcher(data.task, data.classes), data, epochs=1)
    erased = {stage: (images.amax(dim=1) == 0).float().mean() for stage, images in seen.items()}
    assert erased["val"] == 0 and erased["train"] > 0.2


def test_augmentation_flips_only_as_told_and_keeps_float32_under_autocast():
    images = torch.rand(64, 3, 12, 12)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(Augmentation()(images), images, atol=1e-4, rtol=0)
    changed = Augmentation(mirror=True)(images)
    same, mirrored = ((changed - twin).abs().amax(dim=(1, 2, 3)) < 1e-4 for twin in (images, images.flip(3)))
    assert (same ^ mirrored).all() and 10 < mirrored.sum() < 54


@pytest.mark.parametrize("edges", ["border", "reflection"])
def test_the_warp_for_devices_without_grid_sample_equals_it(edges):
    torch.manual_seed(0)
    images, matrices = torch.rand(8, 3, 11, 14), torch.randn(8, 2, 3)
    torch.testing.assert_close(gather_warp(images, matrices, edges), warp(images, matrices, edges), atol=1e-4, rtol=0)


def texture(random):
    return Image.fromarray(random.integers(256, size=(6, 6, 3), dtype=np.uint8)).resize((96, 96))


@pytest.mark.parametrize(("kind", "flips"), [("photo", True), ("tiny", False), ("ink", False), ("sign", False)])
def test_the_default_never_mirrors_characters(kind, flips):
    random, images = np.random.default_rng(0), []
    for index in range(80):
        image = Image.new("RGB", (96, 96), "khaki") if kind == "ink" else texture(random)
        if kind in ("ink", "sign"):
            corner = random.integers(-4, 5, 2) + np.array([20, -10])
            ImageDraw.Draw(image).text(
                corner.tolist(), "bd"[index % 2], "navy", ImageFont.load_default(96), stroke_width=4
            )
        images.append(np.array(image.resize((32, 32)) if kind == "tiny" else image))
    data = ImageDataModule(np.stack(images), np.arange(80) % 2, group_duplicates=False)
    assert data.flips == (flips, False)


def test_freezing_and_shrinking_apply_to_a_timm_backbone(photos):
    data = ImageDataModule(photos, image_size=128, batch_size=2)
    model = ImageClassifier(data.task, data.classes, "test_convnext", pretrained=False, freeze=2, progressive=True)
    before, sides = {name: value.clone() for name, value in model.backbone.network.named_parameters()}, []
    model.backbone.register_forward_pre_hook(lambda module, inputs: sides.append(inputs[0].shape[-1]))
    train(model, data, epochs=1, limit_train_batches=4, limit_val_batches=0)
    changed = {name for name, value in model.backbone.network.named_parameters() if not value.equal(before[name])}
    assert {name[:8] for name in changed} == {"stages.2", "stages.3", "head.nor"}
    assert sides == [96, 96, 96, 128]


@pytest.mark.parametrize("backbone", ["small_cnn", "test_vit"])
def test_heat_maps_point_at_the_evidence(backbone):
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    images, labels = random.integers(100, 130, (96, 64, 64, 3), dtype=np.uint8), np.arange(96) % 2
    corners = random.integers(0, 4, (96, 2)) * 16
    for image, label, (top, left) in zip(images, labels, corners, strict=True):
        image[top : top + 16, left : left + 16] = fake_data.COLOURS[label]
    data = ImageDataModule(images, labels, augment="none", batch_size=8, group_duplicates=False)
    model = ImageClassifier(data.task, data.classes, backbone, pretrained=False, image_size=64, lr=1e-3)
    train(model, data, epochs=4)
    _, maps = heat_maps(model.eval(), [torch.from_numpy(images[:16]).permute(0, 3, 1, 2)], labels[:16])
    inside = [heat[top : top + 16, left : left + 16].mean() for heat, (top, left) in zip(maps, corners, strict=False)]
    assert np.mean(inside) > 3 * maps.mean()


@pytest.mark.parametrize(
    ("sizes", "sampler", "rows"),
    [
        ([200, 50], None, 200),
        ([200, 10], None, 200),
        ([200, 10], "none", 168),
        ([200, *[5] * 10], None, 200 - 40 + 10 * 5),
    ],
    ids=["mild", "rare", "turned off", "long tail"],
)
def test_the_default_sampler_repeats_only_rare_classes(sizes, sampler, rows):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    images = np.random.default_rng(0).integers(256, size=(len(labels), 8, 8), dtype=np.uint8)
    assert len(ImageDataModule(images, labels, sampler=sampler).train_dataloader().sampler) == rows
