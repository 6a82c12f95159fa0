import inspect

import pytest
from common import LABELS, fit

import leaflight
from leaflight import ImageClassifier, ImageDataModule, LeaflightError

for kind in (ImageClassifier, ImageDataModule):  # Any other value would hide an entry of `defaults`.
    assert {each.default for each in inspect.signature(kind).parameters.values()} == {None}


class Decayed(ImageClassifier):
    defaults = {**LABELS, "weight_decay": 0.3, "calibrate": False, "image_size": 12}


class Mixed(ImageDataModule):
    defaults = {"root": "photos", "mixup": 0.4, "group_duplicates": False}


trainer = fit(model := Decayed(), data=Mixed(), epochs=1)
assert {group["weight_decay"] for group in trainer.optimizers[0].param_groups} == {0, 0.3}
batch = next(iter(trainer.train_dataloader))
trainer.training = True
x, y = trainer.datamodule.transfer_batch_to_device(batch, model.device, 0)
assert x.shape[-1] == 12 and y.ndim == 2
assert Decayed(weight_decay=0.0).recipe.weight_decay == 0 and Mixed(mixup=0.0).options.mixup == 0
for kind, typo, meant in ((Decayed, "weight_decy", "weight_decay"), (Mixed, "mix_up", "mixup")):
    with pytest.raises(LeaflightError, match=f"Did you mean {meant}"):
        type("Typo", (kind,), {"defaults": {**kind.defaults, typo: 1}})()

for number, options in enumerate([{"backbone": "small_cnn"}, {"image_size": 16}, {"backbone": "test_resnet"}]):
    model = ImageClassifier(**LABELS, pretrained=False, **options)
    for weight in model.parameters():
        weight.requires_grad = False
    model.head.requires_grad_(True)
    backbone, before = model.backbone, {name: weight.clone() for name, weight in model.named_parameters()}
    fit(model, f"frozen{number}", epochs=1)
    assert model.backbone is backbone
    changed = {name for name, weight in model.named_parameters() if not weight.equal(before[name])}
    assert changed == {"head.weight", "head.bias"} and len(leaflight.load(f"frozen{number}").predict("photos")) == 60

model = ImageClassifier(**LABELS, backbone="mlp").cpu().eval().train()  # None of that needs the layers.
fit(model, epochs=1)
model = ImageClassifier(**LABELS, backbone="mlp", backbone_options={"widths": [2]})
model.backbone.requires_grad_(False)
with pytest.raises(LeaflightError, match="image_size=16"):
    fit(model)
