import copy
import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from lightning import Callback, Trainer
from torch.nn import functional as F

from leaflight import ImageClassifier, ImageDataModule
from leaflight.data.batches import as_tensor

TASKS = ["binary", "multiclass", "multilabel"]


class Seen(Callback):
    """Keeps the batches as the model gets them."""

    def __init__(self):
        self.train, self.val = [], []

    def on_train_batch_start(self, trainer, model, batch, number):
        start = number * len(batch[0])
        rows = list(trainer.train_dataloader.sampler)[start : start + len(batch[0])]
        self.train.append(SimpleNamespace(images=batch[0], targets=batch[1], rows=torch.tensor(rows)))

    def on_validation_batch_start(self, trainer, model, batch, number):
        self.val.append(batch)


def fit(data, **options):
    torch.manual_seed(0)
    model, seen = ImageClassifier(data.task, data.classes, "mlp", image_size=8, **options), Seen()
    silent = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    trainer = Trainer(accelerator="cpu", max_epochs=1, num_sanity_val_steps=0, callbacks=[seen], **silent)
    trainer.fit(model, data)
    return model, seen, trainer


def pixels_of(images, rows=None):
    return as_tensor(images.pixels(np.arange(len(images)) if rows is None else rows.numpy()))


def assert_validation_is_untouched(data, seen):
    assert torch.equal(torch.cat([images for images, _ in seen.val]), pixels_of(data.parts.val) / 255)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("method", ["mixup", "cutmix"])
def test_targets_are_mixed_as_much_as_pixels(uneven, task, method):
    data = uneven(task, batch_size=8, **{method: 5.0})
    _, seen, _ = fit(data)
    shares = []
    for batch in seen.train:
        own = pixels_of(data.parts.train, batch.rows) / 255
        other = own.roll(1, 0)
        if method == "mixup":
            share = ((batch.images - own) * (other - own)).sum() / (other - own).square().sum()
        else:
            share = (batch.images != own).any(dim=1).any(dim=0).float().mean()
        targets = torch.from_numpy(data.parts.train.manifest.targets[batch.rows]).float()
        torch.testing.assert_close(batch.targets, torch.lerp(targets, targets.roll(1, 0), share), atol=1e-4, rtol=0)
        shares.append(share)
    assert 0.1 < np.mean(shares) < 0.9
    assert_validation_is_untouched(data, seen)


def test_the_notebooks_augmentation_changes_training_images_only(uneven):
    data = uneven(augment="notebook", batch_size=-1)
    _, seen, _ = fit(data)
    (batch,) = seen.train
    ratios = batch.images.mean(dim=(1, 2, 3)) / (pixels_of(data.parts.train, batch.rows) / 255).mean(dim=(1, 2, 3))
    assert 0.35 < ratios.min() < 0.65 and 1.25 < ratios.max() < 1.75
    assert data.flips == (True, True)
    assert_validation_is_untouched(data, seen)


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ("binary", [48 / 2 / 40, 48 / 2 / 8]),
        ("multiclass", [56 / 3 / 32, 56 / 3 / 16, 56 / 3 / 8]),
        ("multilabel", [19 / 36, 27 / 28, 47 / 8]),
    ],
)
def test_balanced_class_weights_count_training_rows(uneven, task, expected):
    model, _, _ = fit(uneven(task), class_weights="balanced")
    np.testing.assert_allclose(model.criterion.class_weights, expected, atol=1e-4)


def test_pixels_are_centred_on_the_training_mean_even_after_loading(uneven, tmp_path):
    data = uneven(test_share=0.2)
    _, _, trainer = fit(data, centre_pixels=True, backbone_options={"widths": []})
    trainer.save_checkpoint(tmp_path / "model.ckpt")
    loaded, test = ImageClassifier.load_from_checkpoint(tmp_path / "model.ckpt").eval(), pixels_of(data.parts.test)
    centred = (test - pixels_of(data.parts.train).float().mean(dim=0)) / 255
    torch.testing.assert_close(loaded.cpu().features(test), centred.permute(0, 2, 3, 1).flatten(1))


@pytest.mark.parametrize("optimizer", ["SGD", "Adam", "RMSprop"])
def test_full_batch_steps_with_l2_equal_a_plain_loop(optimizer, photos, cli, tmp_path, monkeypatch):
    starts = []
    monkeypatch.setattr(ImageClassifier, "on_fit_start", lambda model: starts.append(copy.deepcopy(model.head)))
    model = ["--model.backbone", "mlp", "--model.backbone_options", '{"widths": []}', "--model.l2", 0.5]
    model += ["--model.bfloat16", "false", "--optimizer", optimizer, "--optimizer.lr", 0.001]
    data = ["--data.batch_size", -1, "--data.augment", "none", "--trainer.accelerator", "cpu"]
    cli("fit", photos, "--out", tmp_path, "--trainer.max_epochs", 3, *model, *data)

    train, (layer,) = ImageDataModule(photos, seed=0).parts.train, starts
    inputs = torch.from_numpy(train.pixels(np.arange(len(train)))).flatten(1) / 255
    stepper = getattr(torch.optim, optimizer)(layer.parameters(), lr=0.001)
    for _ in range(3):
        stepper.zero_grad()
        loss = F.cross_entropy(layer(inputs), torch.from_numpy(train.manifest.targets.argmax(axis=1)))
        (loss + 0.25 * layer.weight.square().sum()).backward()
        stepper.step()
    trained = torch.load(tmp_path / "last.ckpt")["state_dict"]["head.weight"]
    torch.testing.assert_close(trained, layer.weight.detach(), atol=1e-4, rtol=0)


def test_a_plateau_halves_the_rate_then_stops_training_at_the_best_weights(photos, cli, tmp_path):
    # Climbing the loss makes the first epoch the best.
    climb = ["--optimizer", "SGD", "--optimizer.lr", 0.001, "--optimizer.maximize", "true"]
    plateau = ["--lr_scheduler", "lightning.pytorch.cli.ReduceLROnPlateau", "--lr_scheduler.monitor", "val_loss"]
    plateau += ["--lr_scheduler.factor", 0.5, "--lr_scheduler.patience", 0]
    stop = ["--trainer.callbacks+=EarlyStopping", "--trainer.callbacks.monitor", "val_loss"]
    model = ["--model.backbone", "mlp", "--model.calibrate", "false", "--data.test_share", 0.2]
    cli("fit", photos, "--out", tmp_path, "--trainer.max_epochs", 30, *model, *climb, *plateau, *stop)

    history, scores = pd.read_csv(tmp_path / "history.csv"), json.loads((tmp_path / "metrics.json").read_text())
    assert len(history) == 4
    assert history["val_loss"].is_monotonic_increasing
    assert scores["log_loss"] == pytest.approx(history["val_log_loss"][0], abs=1e-5)
    assert torch.load(tmp_path / "last.ckpt")["optimizer_states"][0]["param_groups"][0]["lr"] in (0.001 / 4, 0.001 / 8)
    assert [part["images"] for part in (scores["train"], scores, scores["test"])] == [36, 12, 12]
