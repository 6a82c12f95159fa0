"""Repeated rows and smoothed labels help a network to learn, and must leave no trace in its probabilities."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from lightning import Trainer, seed_everything
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset

import leaflight
from leaflight import ImageClassifier, ImageDataModule, RunFolder
from tests.fake_data import picture

QUIET = dict.fromkeys(("logger", "enable_progress_bar", "enable_model_summary"), False)
RARE_SHARE = 0.03
# Too small to learn the noise by heart.
TINY = {"backbone": "small_cnn", "backbone_options": {"width": 2}}


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A stock Trainer saves checkpoints here.


def faint(task, count, seed):
    """Images whose brightness only hints at the last class, which is rare; and their labels."""
    random = np.random.default_rng(seed)
    is_rare, is_odd = np.arange(count) < RARE_SHARE * count, np.arange(count) % 2 > 0
    levels = random.normal(110, 20, (count, 3)) + 20 * is_rare[:, None] * [1, 0, 0]
    levels[:, 2] += 80 * is_odd * (task != "binary")
    pixels = levels[:, None, None].repeat(8, axis=1).repeat(8, axis=2).clip(0, 255).astype(np.uint8)
    common = np.where(is_odd & (task != "binary"), "b", "a")
    if task == "multilabel":
        return pixels, [[name, "rare"][: 1 + rare] for name, rare in zip(common, is_rare, strict=True)]
    return pixels, np.where(is_rare, "rare", common).tolist()


def fit_faint(task, model_options=None, callbacks=None, **trainer_options):
    seed_everything(0, verbose=False)
    data = ImageDataModule(*faint(task, 1000, 0), task=task, augment="none", group_duplicates=False, batch_size=64)
    model = ImageClassifier(task=task, classes=data.classes, **TINY, **model_options or {})
    trainer = Trainer(max_epochs=8, callbacks=callbacks, **QUIET, **trainer_options)
    trainer.fit(model, data)
    assert data.settings()["sampler"] == "oversample"
    return trainer, model.eval(), torch.from_numpy(faint(task, 2000, 1)[0]).permute(0, 3, 1, 2)


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
@pytest.mark.parametrize("how", ["run_folder", "stock", "no_validation"])
@torch.no_grad()
def test_oversampling_does_not_inflate_a_rare_class(task, how, tmp_path):
    callbacks = [RunFolder(tmp_path / "run")] if how == "run_folder" else None
    with torch.enable_grad():
        trainer, model, images = fit_faint(task, None, callbacks, limit_val_batches=float(how != "no_validation"))
    probabilities = model.probabilities(images)
    assert model.raw_probabilities(images)[:, -1].mean() > 1.5 * RARE_SHARE
    assert probabilities[:, -1].mean() == pytest.approx(RARE_SHARE, rel=0.35)
    if not callbacks:
        trainer.save_checkpoint(tmp_path / "stock.ckpt")
    reloaded = leaflight.load(tmp_path / ("run" if callbacks else "stock.ckpt"))
    torch.testing.assert_close(reloaded(images), probabilities)


def test_class_weights_are_left_to_favour_a_class():
    _, model, images = fit_faint("binary", {"class_weights": [1, 3]})
    torch.testing.assert_close(model.probabilities(images), model.raw_probabilities(images))


def test_folds_validate_export_and_a_rerun_agree_on_the_correction(cli, tmp_path):
    data, run = tmp_path / "data", tmp_path / "run"
    pixels, names = faint("binary", 300, 0)
    for row, (image, name) in enumerate(zip(pixels, names, strict=True)):
        (data / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(data / name / f"{row}.png")
    tiny = ["--model.backbone", "small_cnn", "--model.backbone_options.width", 2, "--data.group_duplicates", "false"]
    cli("fit", data, "--out", run, "--folds", 2, "--trainer.max_epochs", 4, *tiny)
    cli("fit", "--config", run / "config.yaml", "--out", tmp_path / "again")
    held_out = pd.read_csv(run / "validation.csv")
    pd.testing.assert_frame_equal(held_out, pd.read_csv(tmp_path / "again" / "validation.csv"))
    assert held_out["prob_rare"].mean() == pytest.approx(RARE_SHARE, rel=0.4)

    cli("validate", data, "--ckpt_path", run, "--out", tmp_path / "scores.json")
    fitted, validated = (json.loads(path.read_text()) for path in (run / "metrics.json", tmp_path / "scores.json"))
    assert validated["log_loss"] == pytest.approx(fitted["log_loss"], abs=1e-4)

    leaflight.export(run, tmp_path / "model.onnx")
    exported = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"pixels": pixels})[0][:, 1]
    np.testing.assert_allclose(exported, leaflight.load(run).predict(pixels)["prob_rare"], atol=1e-4)
    assert exported.mean() == pytest.approx(RARE_SHARE, rel=0.4)


def separated():
    random, classes = np.random.default_rng(0), np.arange(60) % 3
    pixels = np.stack([picture([number], random, 8) for number in classes])
    rows = TensorDataset(torch.from_numpy(pixels).permute(0, 3, 1, 2), torch.from_numpy(classes))
    return pixels, DataLoader(rows, batch_size=10)


@pytest.mark.parametrize("how", ["run_folder", "stock", "no_validation"])
def test_smoothed_labels_do_not_cap_probabilities(how, tmp_path):
    seed_everything(0, verbose=False)
    pixels, loader = separated()
    model = ImageClassifier(task="multiclass", classes=list("abc"))
    trainer = Trainer(max_epochs=10, callbacks=[RunFolder(tmp_path / "run")] * (how == "run_folder"), **QUIET)
    trainer.fit(model, loader, None if how == "no_validation" else loader)
    assert model.recipe.label_smoothing == 0.1
    probabilities = torch.cat(trainer.predict(model, loader)).numpy()
    assert np.median(probabilities.max(axis=1)) > 0.98
    trainer.save_checkpoint(tmp_path / "stock.ckpt")
    table = leaflight.load(tmp_path / ("run" if how == "run_folder" else "stock.ckpt")).predict(pixels)
    np.testing.assert_allclose(table.filter(like="prob_"), probabilities, atol=1e-4)


def test_a_step_that_does_not_smooth_is_not_sharpened():
    class OwnLoss(ImageClassifier):
        def training_step(self, batch, batch_idx):
            return torch.nn.functional.cross_entropy(self(batch[0]), batch[1])

    model = OwnLoss(task="multiclass", classes=list("abc"))
    Trainer(max_epochs=1, **QUIET).fit(model, separated()[1], separated()[1])
    assert model.recipe.label_smoothing == 0.1 and model.temperature == 1


def test_a_predict_step_of_ones_own_is_corrected_once(tmp_path):
    class OwnStep(ImageClassifier):
        def predict_step(self, batch, batch_idx, dataloader_idx=0):
            return self.probabilities(self.unpack(batch)[0][0])

    pixels, names = faint("binary", 300, 0)
    data = ImageDataModule(pixels, names, group_duplicates=False)
    model = OwnStep(task=data.task, classes=data.classes, **TINY)
    Trainer(max_epochs=3, callbacks=RunFolder(tmp_path / "run"), **QUIET).fit(model, data)
    expected = model.eval().probabilities(torch.from_numpy(pixels).permute(0, 3, 1, 2)).detach()[:, 1]
    assert model.labels.correction > 0.1
    np.testing.assert_allclose(
        leaflight.load(tmp_path / "run", OwnStep).predict(pixels)["prob_rare"], expected, atol=1e-5
    )
    assert leaflight.export(tmp_path / "run", tmp_path / "model.onnx", OwnStep) < 1e-4
