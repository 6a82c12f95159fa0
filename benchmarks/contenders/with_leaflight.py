"""leaflight, through a stock Trainer and through its command line."""

from pathlib import Path

import kornia  # noqa: F401 - as for the peers, no import is timed
from jsonargparse import auto_cli
from lightning import Callback, Trainer

import leaflight
from contenders.common import BATCH, SIZE, Clock, finish, now
from leaflight import ImageClassifier, ImageDataModule
from leaflight.cli import main


class Ticks(Callback):
    def __init__(self, epochs: int = 0) -> None:
        self.clock = Clock(epochs)

    def on_train_batch_end(self, *arguments: object) -> None:
        self.clock.step()


def train(leaves: Path, backbone: str, epochs: int, bfloat16: bool | None = None) -> None:
    leaflight.keep_freed_memory()
    ticks = Ticks(epochs)
    # The peers neither repeat rare classes nor save checkpoints.
    data = ImageDataModule(leaves, image_size=SIZE, batch_size=BATCH, sampler="none")
    model = ImageClassifier(data.task, data.classes, backbone, bfloat16=bfloat16)
    trainer = Trainer(max_epochs=epochs or 1, devices=1, callbacks=[ticks], logger=False, enable_checkpointing=False)
    trainer.fit(model, datamodule=data)
    ticks.clock.stop()


def train_by_command(leaves: Path, backbone: str, out: Path) -> None:
    options = ["--model.backbone", backbone, "--data.batch_size", str(BATCH), "--trainer.devices", "1"]
    main(["fit", str(leaves), "--out", str(out), *options, "--trainer.callbacks+=contenders.with_leaflight.Ticks"])


def predict(run: Path, folder: Path, bfloat16: bool | None = None) -> None:
    leaflight.keep_freed_memory()
    predictor = leaflight.load(run, bfloat16=bfloat16)
    predictor.predict(sorted(folder.iterdir())[:BATCH])
    started = now()
    table = predictor.predict(folder)
    finish(rate=len(table) / (now() - started))


if __name__ == "__main__":
    auto_cli([train, train_by_command, predict], as_positional=False)
