import pandas as pd
import torch
from common import LABELS, assert_one_path, fit, kept_epoch
from lightning.pytorch.callbacks import EarlyStopping
from lightning.pytorch.loggers import CSVLogger
from torch.nn import functional as F

import leaflight
from leaflight import ImageClassifier


class OwnSteps(ImageClassifier):
    """None of these hooks calls the classifier's."""

    def training_step(self, batch, batch_idx):
        x, y = batch
        return F.cross_entropy(self(x), y)

    def validation_step(self, batch, batch_idx):
        x, y = batch
        self.log("val_own_loss", F.cross_entropy(self.forward(x), y))

    def setup(self, stage): ...

    def on_train_epoch_end(self): ...

    def on_validation_epoch_end(self): ...

    def on_save_checkpoint(self, checkpoint): ...

    def configure_callbacks(self):
        return [EarlyStopping("val_own_loss", patience=99)]

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=self.hparams.lr / 10)


logger = CSVLogger("logs")
fit(OwnSteps(**LABELS, calibrate=False), "run", logger=logger, log_every_n_steps=1, accumulate_grad_batches=2)
epoch = kept_epoch("run")
assert epoch["train_accuracy"] > 0.9 and abs(epoch["train_loss"] - epoch["train_log_loss"]) < 1e-4
assert abs(epoch["val_own_loss"] - epoch["val_log_loss"]) < 1e-4
assert pd.read_csv(f"{logger.log_dir}/metrics.csv")["train_loss_step"].count() == 6 * 3
assert_one_path("run", leaflight.load("run"))


class Labelling(ImageClassifier):
    def predict_step(self, batch, batch_idx):
        return self(batch[0]).argmax(dim=1)


class Flipping(ImageClassifier):
    def predict_step(self, batch, batch_idx):
        return self(batch[0]).softmax(dim=1).flip(1)


for kind, right in ((Labelling, 1), (Flipping, 1 / 3)):
    trainer = fit(kind(**LABELS), kind.__name__)
    assert trainer.checkpoint_callback.results.scores["accuracy"] == right
    table = leaflight.load(kind.__name__, kind).predict("photos")
    assert (table["prediction"] == table["id"].str.partition("/")[0]).mean() == right
