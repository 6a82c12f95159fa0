"""Each faster way must give what the plain way gives."""

import copy

import pandas as pd
import pytest
import torch
from lightning import Trainer
from lightning.pytorch.callbacks import EarlyStopping
from torch import nn

from leaflight import ImageClassifier, ImageDataModule
from leaflight.data.augment import Augmentation
from leaflight.data.warp import warp
from leaflight.models import backbones, timm_recipes
from leaflight.models.callbacks import progressive
from leaflight.models.muon import Muon, orthogonalised
from leaflight.models.pointwise import use_pointwise


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("edges", ["border", "reflection", "zeros"])
@pytest.mark.parametrize("channels", [1, 3])
def test_bytes_are_warped_as_floats_are(edges, channels):
    images, matrices = torch.randint(256, (16, channels, 21, 34), dtype=torch.uint8), torch.randn(16, 2, 3)
    # OpenCV 4 places pixels to a 32nd.
    difference = (warp(images, matrices, edges) - warp(images.float(), matrices, edges)).abs()
    assert difference.max() < 9 and difference.mean() < 1


def test_light_and_contrast_are_kornias():
    from kornia import enhance

    images = torch.randint(80, 160, (4, 1, 8, 8), dtype=torch.uint8).expand(-1, 3, -1, -1)
    before, changed = images / 255, Augmentation(brightness=0.3, contrast=0.3)(images)
    brightness = changed.mean(dim=(1, 2, 3)) / before.mean(dim=(1, 2, 3))
    contrast = changed.std(dim=(1, 2, 3)) / before.std(dim=(1, 2, 3)) / brightness
    for factors in (brightness, contrast):
        assert 0.01 < (factors - 1).abs().max() <= 0.3
    expected = enhance.adjust_contrast_with_mean_subtraction(before, contrast)
    torch.testing.assert_close(changed, enhance.adjust_brightness_accumulative(expected, brightness), atol=1e-4, rtol=0)


@pytest.mark.parametrize("shape", [(2, 5, 7, 6), (2, 5, 6)])
def test_pointwise_layers_are_linear_ones(shape):
    plain, maps = nn.Linear(6, 4), torch.randn(shape)
    use_pointwise(holder := nn.Sequential(copy.deepcopy(plain)))
    (fast,) = holder
    assert type(fast) is not nn.Linear
    for layer in (plain, fast):
        layer(maps).square().sum().backward()
    torch.testing.assert_close((fast(maps), fast.weight.grad), (plain(maps), plain.weight.grad))


@pytest.mark.parametrize("shape", [(16, 75), (75, 16)])
def test_orthogonalising_keeps_the_directions_and_evens_their_sizes(shape):
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    found = left.T @ orthogonalised(left @ torch.logspace(0, -1.3, 16).diag() @ right) @ right.T
    assert 0.6 < found.diag().min() <= found.diag().max() < 1.3
    assert (found - found.diag().diag()).abs().max() < 0.1


def test_muon_leaves_its_other_groups_to_adamw():
    ours = nn.Sequential(nn.Conv2d(3, 4, 3, bias=False), nn.Flatten(), nn.Linear(4, 2))
    theirs, images = copy.deepcopy(ours), torch.randn(8, 3, 3, 3)
    groups = [{"params": ours[index].parameters(), "orthogonal": index == 0} for index in (0, 2)]
    for network, optimizer in ((ours, Muon(groups)), (theirs, torch.optim.AdamW(theirs[2].parameters()))):
        optimizer.step(lambda network=network: network(images).square().sum().backward())
    torch.testing.assert_close(ours[2].state_dict(), theirs[2].state_dict())
    assert ((ours[0].weight - theirs[0].weight) * theirs[0].weight.grad).sum() < 0


def test_random_crops_stay_inside_the_image_and_differ():
    ramp = torch.linspace(0.5, 1, 224).expand(64, 3, 224, 224)
    crops = progressive.shrunken(ramp, 96, crop=True)
    widths = (crops.amax(dim=(1, 2, 3)) - crops.amin(dim=(1, 2, 3))) / 0.5
    assert crops.shape[-2:] == (96, 96) and crops.min() >= 0.5
    assert 0.54 < widths.min() < 0.6 and widths.max() > 0.9


@pytest.mark.parametrize(
    ("options", "trained", "validated"),
    [
        ({"max_epochs": 3}, [96, 96, 128, 128, 160, 224], [96, 128, 224]),
        ({"max_epochs": 2, "callbacks": [EarlyStopping("val_loss")]}, [224] * 4, [224] * 2),
    ],
)
def test_the_default_backbone_ends_at_full_size(photos, monkeypatch, options, trained, validated):
    monkeypatch.setattr(backbones, "PHOTO_BACKBONE", "test_convnext")
    default = timm_recipes.recipes("convnext", "convnext_tiny", "fb_in22k")[0]
    monkeypatch.setattr(backbones, "recipe_of", lambda backbone, pretrained: default)
    data, sides = ImageDataModule(photos, image_size=224, batch_size=2), {True: [], False: []}
    model = ImageClassifier(data.task, data.classes, pretrained=False, image_size=224)
    model.backbone.register_forward_pre_hook(lambda module, inputs: sides[module.training].append(inputs[0].shape[-1]))
    limits = {"limit_train_batches": 2, "limit_val_batches": 1, "num_sanity_val_steps": 0}
    Trainer(devices=1, logger=False, enable_checkpointing=False, **limits, **options).fit(model, datamodule=data)
    assert (sides[True], sides[False]) == (trained, validated)


def test_a_run_that_ends_within_an_epoch_is_validated_there_and_can_go_on(cli, photos, tmp_path):
    cli("fit", photos, "--out", tmp_path / "a", "--data.batch_size", 8, "--trainer.max_steps", 2)
    assert pd.read_csv(tmp_path / "a/history.csv")["val_loss"].notna().tolist() == [True]
    cli("fit", photos, "--ckpt_path", tmp_path / "a", "--out", tmp_path / "b", "--trainer.max_steps", 9)
    assert torch.load(tmp_path / "b/last.ckpt")["global_step"] == 9
    assert pd.read_csv(tmp_path / "b/history.csv")["val_loss"].is_unique


def test_short_shrunken_epochs_are_saved_only_now_and_then(cli, photos, tmp_path, monkeypatch):
    saved, save = [], Trainer.save_checkpoint

    def counted(trainer, *arguments, **options):
        saved.append(trainer.global_step)
        save(trainer, *arguments, **options)

    monkeypatch.setattr(Trainer, "save_checkpoint", counted)
    model = ["--model.backbone", "test_convnext", "--model.pretrained", False, "--model.progressive", True]
    data = ["--data.image_size", 128, "--data.batch_size", 8]
    cli("fit", photos, "--out", tmp_path, *model, *data, "--trainer.max_epochs", 8)
    assert saved == [36, 42, 48]
    assert len(pd.read_csv(tmp_path / "history.csv")) == 8
