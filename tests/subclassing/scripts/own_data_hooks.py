import pytest
import torch
from common import LABELS, assert_one_path, fit, metrics
from torch.utils.data import DataLoader

import leaflight
from leaflight import ImageClassifier, ImageDataModule, LeaflightError


class OwnLoaders(ImageDataModule):
    def train_dataloader(self):
        return DataLoader(self.dataset(self.parts.train), batch_size=8, shuffle=True)

    def val_dataloader(self):
        return DataLoader(super().val_dataloader().dataset, batch_size=5, shuffle=True)

    def on_after_batch_transfer(self, batch, dataloader_idx):
        x, y = batch
        return (x + 0.01 * torch.randn_like(x) if self.trainer.training else x), y


fit(ImageClassifier(**LABELS, calibrate=False), "loaders", OwnLoaders("photos"))
assert_one_path("loaders", leaflight.load("loaders"))


class Swapped(ImageDataModule):
    def on_after_batch_transfer(self, batch, dataloader_idx):
        x, y = super().on_after_batch_transfer(batch, dataloader_idx)
        return (x.roll(1, dims=1) if not self.trainer.sanity_checking else x), y


class SwappedByModel(ImageClassifier):
    def on_after_batch_transfer(self, batch, dataloader_idx):
        return batch[0].roll(1, dims=1), batch[1]


fit(ImageClassifier(**LABELS, calibrate=False), "swapped", data := Swapped("photos", batch_size=8, test_share=0.2))
assert metrics("swapped")["accuracy"] == metrics("swapped")["test"]["accuracy"] == 1
assert_one_path("swapped", leaflight.load("swapped", data=Swapped()))
assert leaflight.score(leaflight.predict_held_out(leaflight.load("swapped"), data, "test"))["accuracy"] == 1
assert leaflight.export("swapped", "swapped.onnx", data=Swapped()) < 1e-4
with pytest.raises(LeaflightError, match="own on_after_batch_transfer"):
    leaflight.load("swapped").predict("photos")

fit(SwappedByModel(**LABELS, calibrate=False), "by_model")
assert_one_path("by_model", leaflight.load("by_model", SwappedByModel))
with pytest.raises(LeaflightError, match="own on_after_batch_transfer"):
    leaflight.load("by_model")
