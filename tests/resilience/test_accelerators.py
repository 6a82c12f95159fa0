import json

import pytest
import torch
from lightning import Callback, Trainer

import leaflight
from leaflight import ImageClassifier, ImageDataModule

CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
MPS = pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs Apple's MPS")


@pytest.mark.parametrize(
    ("accelerator", "precision"),
    [
        ("cpu", "bf16-mixed"),
        ("cpu", "bf16-true"),
        ("cpu", "64-true"),
        pytest.param("cuda", None, marks=CUDA),
        pytest.param("cuda", "16-mixed", marks=CUDA),
        pytest.param("mps", None, marks=MPS),
    ],
)
def test_a_run_scores_alike_on_a_plain_cpu(cli, photos, tmp_path, accelerator, precision):
    options = ["--trainer.accelerator", accelerator, "--trainer.devices", 1, "--trainer.max_epochs", 6]
    options += ["--data.batch_size", 8, *(["--trainer.precision", precision] if precision else [])]
    cli("fit", photos, "--out", tmp_path, *options)
    scores = json.loads((tmp_path / "metrics.json").read_text())
    again = leaflight.score(leaflight.predict_held_out(leaflight.load(tmp_path).cpu(), ImageDataModule(photos), "val"))
    assert scores["accuracy"] == again["accuracy"] == 1
    assert scores["log_loss"] == pytest.approx(again["log_loss"], abs=0.01)


@CUDA
def test_a_cuda_step_never_waits_for_the_device(photos):
    class Strict(Callback):
        def on_train_batch_start(self, trainer, pl_module, batch, batch_idx):
            torch.cuda.set_sync_debug_mode("error" if 2 <= batch_idx < 6 else "default")

    data = ImageDataModule(photos, batch_size=4, augment="photo")
    trainer = Trainer(accelerator="cuda", devices=1, max_epochs=1, barebones=True, callbacks=[Strict()])
    try:
        trainer.fit(ImageClassifier(data.task, data.classes), datamodule=data)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.global_step == 12


@CUDA
def test_images_kept_on_the_gpu_give_the_same_batches(photos):
    batches = ImageDataModule(photos).val_dataloader().dataset
    expected = batches.__getitems__([5, 0, 5]).batch
    assert batches.keep_on(torch.device("cuda"))
    found = batches.__getitems__([5, 0, 5]).batch
    assert found[0].is_cuda
    torch.testing.assert_close(found, expected, check_device=False)
