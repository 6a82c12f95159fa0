"""The probed head and the stored activations of `dinov2`, which may change a fit's time and nothing else."""

import copy
import json
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from lightning import Callback, Trainer
from torch import nn

import leaflight
from leaflight import ImageClassifier, ImageDataModule, LeaflightError, RunFolder
from leaflight.inference.heatmaps import heat_maps
from leaflight.models import activations
from leaflight.models import checkpoint as stored
from leaflight.models.callbacks import probing
from leaflight.models.dinov2 import DinoV2
from tests import fake_data, weights

QUIET = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu", "logger": False}
SMALL = {"backbone": "dinov2", "backbone_options": {"side": 56}, "bfloat16": False}


@pytest.fixture(autouse=True)
def folder_of_weights(monkeypatch, tmp_path):
    return weights.use_stand_ins(monkeypatch, tmp_path / "hub")


@pytest.fixture
def frozen_images(monkeypatch):
    """How many images each pass through the frozen layers had."""
    counts, original = [], DinoV2.frozen_part
    monkeypatch.setattr(
        DinoV2, "frozen_part", lambda self, images: counts.append(len(images)) or original(self, images)
    )
    return counts


def fitted(photos, kind=ImageClassifier, data_kind=ImageDataModule, callbacks=(), data=None, **options):
    torch.manual_seed(0)
    data = data_kind(photos, batch_size=8, **(data or {}))
    model = kind(data.task, data.classes, **{**SMALL, **options})
    trainer = Trainer(max_epochs=3, callbacks=list(callbacks), enable_checkpointing=False, **QUIET)
    trainer.fit(model, datamodule=data)
    return model


def assert_alike(first, second):
    for (name, one), other in zip(first.named_parameters(), second.parameters(), strict=True):
        assert torch.allclose(one, other, atol=2e-3), name


def test_the_frozen_layers_see_each_image_once(photos, frozen_images, tmp_path):
    data = ImageDataModule(photos, batch_size=8)
    Trainer(max_epochs=3, num_sanity_val_steps=0, **QUIET, enable_checkpointing=False).fit(
        model := ImageClassifier(data.task, data.classes, **SMALL), datamodule=data
    )
    assert sum(frozen_images) == 60
    assert (
        model.backbone_pass.stored is None
        and model.last_validation.decisions.tolist() == model.last_validation.truth.tolist()
    )


class Flipping(ImageClassifier):
    def training_step(self, batch, batch_idx):
        x, y = batch
        return nn.functional.cross_entropy(self(x.flip(3) if batch_idx % 2 else x), y)


class Adversarial(ImageClassifier):
    def training_step(self, batch, batch_idx):
        x, y = batch
        (slope,) = torch.autograd.grad(nn.functional.cross_entropy(self(x.requires_grad_()), y), x)
        return nn.functional.cross_entropy(self(x.detach() + 0.1 * slope.sign()), y)


class Darkening(ImageClassifier):
    def transform_images(self, images):
        return images * (1 - 0.2 * self.current_epoch)


class Hooking(Callback):
    def on_train_epoch_end(self, trainer, pl_module):
        pl_module.backbone.network.blocks[2].mlp.register_forward_hook(lambda module, inputs, output: output * 3)


class Editing(Callback):
    def on_train_epoch_end(self, trainer, pl_module):
        pl_module.backbone.network.blocks[1].ls2.gamma.data *= 3


class Thawing(Callback):
    def on_train_epoch_end(self, trainer, pl_module):
        block = pl_module.backbone.network.blocks[7 - trainer.current_epoch].requires_grad_()
        trainer.optimizers[0].param_groups[0]["params"] += block.parameters()


CASES = {
    "stock": {},
    "own step": {"kind": Flipping},
    "gradients of images": {"kind": Adversarial},
    "changing transform": {"kind": Darkening},
    "own augmentation": {"data": {"augment": nn.Dropout(0.3)}},
    "mixup": {"data": {"mixup": 1.0}},
    "forward hook": {"callbacks": [Hooking()]},
    "edited weights": {"callbacks": [Editing()]},
    "thawed block": {"callbacks": [Thawing()]},
    "head alone": {"backbone_options": {"side": 56, "tuning": "head"}},
}


@pytest.mark.parametrize("case", CASES)
def test_a_fit_ends_as_it_would_with_nothing_stored(case, photos, monkeypatch):
    with_store = fitted(photos, **CASES[case])
    monkeypatch.setattr(probing, "_store", lambda *arguments: None)
    assert_alike(with_store, fitted(photos, **CASES[case]))


def test_a_disk_without_room_means_the_ordinary_way(photos, monkeypatch, frozen_images):
    roomy = fitted(photos)
    passes = sum(frozen_images)
    monkeypatch.setattr(activations, "shutil", SimpleNamespace(disk_usage=lambda path: SimpleNamespace(free=1000)))
    assert_alike(roomy, fitted(photos))
    assert sum(frozen_images) > 3 * passes


def test_a_copy_made_during_a_fit_has_no_store(photos):
    copies = []

    class Copying(Callback):
        def on_train_epoch_end(self, trainer, pl_module):
            copies.append((pl_module.backbone_pass.stored, copy.deepcopy(pl_module.backbone_pass).stored))

    fitted(photos, callbacks=[Copying()])
    assert all(own is not None and copied is None for own, copied in copies)


def test_flips_that_are_asked_for_are_applied(photos):
    for options, expected in (({}, "none"), ({"upside_down": True}, "glyph"), ({"augment": "photo"}, "photo")):
        assert fitted(photos, data=options).trainer.datamodule.settings()["augment"] == expected


def test_class_weights_take_effect(photos):
    grey = torch.full((1, 3, 16, 16), 0.4)
    plain, weighted = (fitted(photos, class_weights=each).eval()(grey)[0] for each in (None, [1.0, 1.0, 50.0]))
    assert (weighted - plain)[2] > (weighted - plain)[:2].max() + 0.5


class Spoiling(Callback):
    """Stands for training that does harm."""

    def on_validation_start(self, trainer, pl_module):
        if not trainer.sanity_checking:
            pl_module.head.weight.data.copy_(pl_module.head.weight.roll(1, dims=0) * 0.01)


class Stop(Callback):
    def on_train_epoch_start(self, trainer, pl_module):
        if trainer.current_epoch == 1:
            raise RuntimeError("stopped")


def run(photos, out, callbacks=(), **options):
    data = ImageDataModule(photos, batch_size=8)
    model = ImageClassifier(data.task, data.classes, **SMALL)
    return leaflight.fit(model, data, out, max_epochs=3, callbacks=list(callbacks), **QUIET, **options)


@pytest.mark.parametrize("refit", [False, True])
def test_a_run_keeps_the_probe_if_no_epoch_beats_it(photos, tmp_path, refit):
    scores = run(photos, tmp_path / "run", [Spoiling()], refit=refit).scores
    assert (scores["best_epoch"], scores["accuracy"]) == (0, 1)
    assert not refit or scores["refit"]["epochs"] == 0
    history = pd.read_csv(tmp_path / "run" / ("fold_0" if refit else "") / "history.csv")
    assert history["val_calibrated_log_loss"].min() > scores["log_loss"]
    kept = leaflight.load(tmp_path / "run")
    assert set(kept.predict(photos / "red")["prediction"]) == {"red"}
    published = DinoV2(image_size=16, pretrained=True, side=56).network.blocks[11].mlp.fc1.weight
    assert torch.equal(
        stored.read(tmp_path / "run/model.ckpt")["state_dict"]["backbone.network.blocks.11.mlp.fc1.weight"], published
    )


def test_training_that_was_asked_for_stands_unless_it_is_far_worse(photos, tmp_path):
    data = ImageDataModule(photos, batch_size=8)
    for name, callbacks, is_probe in (("sound", [], False), ("spoilt", [Spoiling()], True)):
        model = Flipping(data.task, data.classes, **SMALL)
        scores = leaflight.fit(model, data, tmp_path / name, max_epochs=2, callbacks=callbacks, **QUIET).scores
        assert (scores["best_epoch"] == 0, scores["accuracy"]) == (is_probe, 1)


def test_a_short_run_gets_a_lower_rate_unless_one_is_given(photos):
    assert fitted(photos).lr < 1.5e-4 / 3 and fitted(photos, lr=1e-4).lr == 1e-4


@pytest.mark.parametrize("callbacks", [[], [Spoiling()]])
def test_a_resumed_run_equals_an_unbroken_one_with_no_download(photos, tmp_path, callbacks):
    run(photos, tmp_path / "unbroken", callbacks)
    with pytest.raises(RuntimeError, match="stopped"):
        run(photos, tmp_path / "broken", [*callbacks, Stop()])
    (tmp_path / "broken/model.ckpt").unlink() if callbacks else None
    shutil.rmtree(tmp_path / "hub")
    run(photos, tmp_path / "broken", callbacks, resume=True)
    for name in ("validation.csv", "history.csv", "metrics.json"):
        assert (tmp_path / "broken" / name).read_text() == (tmp_path / "unbroken" / name).read_text()


def test_two_processes_fit_one_probe(photos, tmp_path):
    results = run(photos, tmp_path / "run", devices=2, strategy="ddp_fork")
    assert results.scores["accuracy"] == 1 and len(results.validation) == 12


def test_a_multilabel_run_is_repeated_by_its_config_and_exports(cli, tmp_path):
    data, first, second = fake_data.plant_2021(tmp_path / "data", size=72), tmp_path / "first", tmp_path / "second"
    cli("fit", data, "--out", first, "--data.image_size", 70)
    cli("fit", "--config", first / "config.yaml", "--out", second)
    assert stored.Record.of(stored.read(first / "model.ckpt")).options["backbone"] == "dinov2"
    assert (first / "validation.csv").read_text() == (second / "validation.csv").read_text()
    assert json.loads((first / "metrics.json").read_text())["auc"] > 0.9
    cli("export", "--ckpt_path", first, "--out", tmp_path / "model.onnx")
    cli("validate", data, "--ckpt_path", first, "--out", tmp_path / "again.json")
    scores = [json.loads(path.read_text()) for path in (first / "metrics.json", tmp_path / "again.json")]
    assert scores[0]["auc"] == pytest.approx(scores[1]["auc"], abs=0.02)


def test_weights_come_from_a_folder_that_the_run_then_does_not_need(photos, tmp_path, folder_of_weights):
    folder = shutil.move(folder_of_weights, tmp_path / "weights")
    with pytest.raises(LeaflightError, match="folder FOLDER"):
        fitted(photos)
    data = ImageDataModule(photos)
    model = ImageClassifier(data.task, data.classes, "dinov2", backbone_options={"side": 56, "folder": str(folder)})
    Trainer(max_epochs=1, callbacks=[RunFolder(tmp_path / "run")], **QUIET).fit(model, datamodule=data)
    shutil.rmtree(folder)
    assert set(leaflight.load(tmp_path / "run").predict(photos / "blue")["prediction"]) == {"blue"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backbone_options": {"side": 100}}, "multiple of 14"),
        ({"backbone_options": {"size": "huge"}}, "small, base"),
        ({"backbone_options": {"folder": "nowhere"}}, "nowhere"),
        ({"progressive": True}, "would save nothing"),
    ],
)
def test_options_that_cannot_work_are_refused(photos, options, message):
    with pytest.raises(LeaflightError, match=message):
        fitted(photos, **options)


@pytest.mark.parametrize(("options", "last"), [({}, 5), ({"label_smoothing": 0.1}, 17)])
def test_a_head_that_is_not_fitted_again_ends_on_whole_images(photos, options, last):
    tokens = []

    class Counting(Callback):
        def on_fit_start(self, trainer, pl_module):
            block = pl_module.backbone.network.blocks[11]
            block.register_forward_hook(
                lambda _, inputs, output: tokens.extend([output.shape[1]] * output.requires_grad)
            )

    model = fitted(photos, callbacks=[Counting()], **options)
    assert (tokens[0], tokens[-1]) == (5, last) and model.backbone.training


def test_frozen_blocks_do_not_stop_a_heat_map(photos):
    model = fitted(photos).eval()
    images = torch.rand(2, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    maps = heat_maps(model, [images], np.array([0, 1]))[1]
    assert maps.shape == (2, 16, 16) and maps.max(axis=(1, 2)).tolist() == [1, 1] and maps.min() == 0
