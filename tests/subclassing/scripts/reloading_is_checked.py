import pytest
import torch
from common import LABELS, assert_one_path, fit, kept_epoch, metrics
from lightning.pytorch.callbacks import StochasticWeightAveraging
from torch import nn
from torchmetrics import MetricCollection
from torchmetrics.classification import BinaryAveragePrecision

import leaflight
from leaflight import ImageClassifier, ImageDataModule, LeaflightError


class Popped(ImageClassifier):
    def __init__(self, **options):
        gamma = options.pop("gamma", 1.0)
        super().__init__(**options)
        self.gamma = gamma

    def transform_images(self, images):
        return images**self.gamma


trainer = fit(Popped(gamma=0.3, calibrate=False, **LABELS), "popped", epochs=2)
with pytest.raises(LeaflightError, match="does not compute what"):
    leaflight.load("popped", Popped)
with pytest.raises(LeaflightError, match="its own transform_images"):
    ImageClassifier.load_from_checkpoint("popped/model.ckpt")
assert_one_path("popped", leaflight.load("popped", Popped, gamma=0.3))
(best,) = trainer.validate(datamodule=trainer.datamodule, ckpt_path="best", verbose=False)
assert best["val_log_loss"] == pytest.approx(metrics("popped")["log_loss"], abs=1e-5)

model = ImageClassifier(**LABELS, image_size=16)
model.backbone[2] = nn.Tanh()
fit(model, "swapped", epochs=2)
with pytest.raises(LeaflightError, match="does not compute what"):
    leaflight.load("swapped")

model = ImageClassifier(**LABELS, image_size=16, calibrate=False)
model.head = nn.Sequential(nn.Linear(128, 3))
fit(model, "head", epochs=2)
assert_one_path("head", leaflight.load("head", head=nn.Sequential(nn.Linear(128, 3))))

model = ImageClassifier(**LABELS, image_size=16, calibrate=False)
model.backbone = torch.compile(model.backbone, backend="eager")
fit(model, "compiled", epochs=1)
assert_one_path("compiled", leaflight.load("compiled"))


class Gamma(ImageDataModule):
    def __init__(self, gamma=1.0, **options):
        super().__init__(**options)
        self.gamma = gamma

    def on_after_batch_transfer(self, batch, dataloader_idx):
        return batch[0] ** self.gamma, batch[1]


fit(ImageClassifier(**LABELS, calibrate=False), "gamma", Gamma(0.3, root="photos"), epochs=2)
with pytest.raises(LeaflightError, match="another way than in training"):
    leaflight.load("gamma", data=Gamma())
assert_one_path("gamma", leaflight.load("gamma", data=Gamma(0.3)))


class Binary(ImageClassifier):
    def configure_metrics(self):
        return MetricCollection({"ap": BinaryAveragePrecision()})

    def validation_step(self, batch, batch_idx):
        self.step(batch, "val")
        self.log("val_loss", 42.0)


data = ImageDataModule("photos", label_map={"green": "blue"}, batch_size=8)
fit(Binary(data.task, data.classes), "binary", data, epochs=4, callbacks=[StochasticWeightAveraging(0.01, 2)])
assert metrics("binary")["ap"] == 1 and kept_epoch("binary")["val_loss"] == 42


class OneLogit(ImageClassifier):
    def configure_head(self, features):
        return nn.Linear(features, 1)

    def configure_loss(self):
        return lambda logits, targets: logits.mean()


with pytest.raises(LeaflightError, match="a logit for each image and class"):
    fit(OneLogit(data.task, data.classes), "one", data)
