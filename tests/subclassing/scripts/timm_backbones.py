import os
import shutil
from pathlib import Path

import pytest
import timm
import torch
from common import LABELS, assert_one_path, fit
from huggingface_hub import constants

import leaflight
from leaflight import ImageClassifier, ImageDataModule, LeaflightError

published = timm.create_model("test_resnet")
timm.models.save_for_hf(published, "weights", safe_serialization=True)
# The same files, as the hub's client keeps a download.
constants.HF_HUB_CACHE = os.path.abspath("hub")  # noqa: PTH100
shutil.copytree("weights", "hub/models--someone--net/snapshots/" + "0" * 40)
Path("hub/models--someone--net/refs").mkdir()
Path("hub/models--someone--net/refs/main").write_text("0" * 40)

for run, name in (("local", "local-dir:weights"), ("remote", "hf-hub:someone/net")):
    model = ImageClassifier(**LABELS, backbone=name, calibrate=False)
    torch.testing.assert_close(model.backbone.network.conv1.state_dict(), published.conv1.state_dict())
    fit(model, run, epochs=1)
    assert model.recipe.lr == 1e-3
for folder in ("weights", "hub"):
    shutil.rmtree(folder)
for run in ("local", "remote"):
    assert_one_path(run, leaflight.load(run))
with pytest.raises(LeaflightError, match=r"(?s)local-dir:weights.*cannot be had.*local-dir:FOLDER"):
    fit(ImageClassifier(**LABELS, backbone="local-dir:weights"))

model = ImageClassifier(**LABELS, backbone="hrnet_w18_small", pretrained=False, freeze=1)
fit(model, epochs=1, limit_train_batches=1, limit_val_batches=0)
frozen = {name.split(".")[0] for name, weight in model.backbone.network.named_parameters() if not weight.requires_grad}
assert {"conv1", "layer1"} <= frozen and not {"stage3", "stage4"} & frozen

vit = {**LABELS, "backbone": "test_vit", "pretrained": False, "calibrate": False}
fit(ImageClassifier(**vit), "vit", ImageDataModule("photos", image_size=96), epochs=1)
assert_one_path("vit", leaflight.load("vit"))
with pytest.raises(LeaflightError, match="any size"):
    fit(ImageClassifier(**vit, progressive=True), data=ImageDataModule("photos", image_size=128))
