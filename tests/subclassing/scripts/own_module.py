import torch
from common import fit
from lightning import LightningModule

from leaflight import ImageDataModule

seen = {}


class Own(LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Conv2d(3, 3, 16)

    def step(self, batch, stage):
        x, y = batch
        seen[stage] = (x.dtype, x.shape[1:], bool(x.min() >= 0 and 0.5 < x.max() <= 1))
        return torch.nn.functional.cross_entropy(self.layer(x).flatten(1), y)

    def training_step(self, batch):
        return self.step(batch, "train")

    def validation_step(self, batch):
        self.step(batch, "val")

    def test_step(self, batch):
        self.step(batch, "test")

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


for augment, precision, dtype in (("photo", 32, torch.float32), ("none", 32, torch.float32), (None, 64, torch.float64)):
    data = ImageDataModule("photos", test_share=0.2, augment=augment)
    fit(model := Own(), data=data, epochs=1, precision=precision).test(model, data, verbose=False)
    assert seen == dict.fromkeys(("train", "val", "test"), (dtype, (3, 16, 16), True))
    seen.clear()
