"""Work that predicting must leave out, since one image's time is nearly all start-up."""

import subprocess
import sys

import pytest
import torch

import leaflight

UNNEEDED = {"wandb", "sklearn", "imblearn", "kornia", "onnx", "leaflight.report.page", "leaflight.training"}


@pytest.fixture(scope="module")
def timm_run(cli, photos, tmp_path_factory):
    run = tmp_path_factory.mktemp("timm") / "run"
    options = ("--model.backbone", "test_vit", "--model.pretrained", "false", "--trainer.max_epochs", 1)
    cli("fit", photos, "--out", run, *options)
    return run


def test_predict_imports_only_what_it_needs_and_leaves_wandb_importable(timm_run, photos, tmp_path):
    image = next(photos.glob("*/*"))
    command = ["predict", str(image), "--ckpt_path", str(timm_run), "--out", str(tmp_path / "p.csv")]
    script = (
        f"import sys; from leaflight.cli import main; main({command}); "
        "print(*sys.modules); import wandb; assert wandb.init"
    )
    imported = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    assert "timm" in imported
    assert not UNNEEDED.intersection(imported)


def test_loading_draws_no_weights_and_restores_them_all(timm_run):
    state = torch.get_rng_state()
    loaded = dict(leaflight.load(timm_run).models[0].named_parameters())
    assert torch.get_rng_state().equal(state)
    stored = torch.load(timm_run / "model.ckpt", weights_only=True)["state_dict"]
    assert loaded and all(weight.equal(stored[name]) for name, weight in loaded.items())
