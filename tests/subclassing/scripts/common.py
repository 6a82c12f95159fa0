"""What the scripts share. They run in a folder with `photos/`: three classes of 20 images of 16 pixels."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from lightning import Trainer
from PIL import Image

from leaflight import ImageDataModule, RunFolder

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
LABELS = {"task": "multiclass", "classes": ["blue", "green", "red"]}
FILES = sorted(Path("photos").rglob("*.png"))
PIXELS = torch.from_numpy(np.stack([Image.open(path) for path in FILES])).permute(0, 3, 1, 2) / 255
TARGETS = torch.arange(3).repeat_interleave(20)


def fit(model, out=None, data=None, *, loaders=(), epochs=6, callbacks=(), **options):
    callbacks = [*callbacks, *([RunFolder(out)] if out else [])]
    trainer = Trainer(max_epochs=epochs, callbacks=callbacks, enable_checkpointing=bool(out), **{**QUIET, **options})
    trainer.fit(model, *loaders, datamodule=None if loaders else data or ImageDataModule("photos", batch_size=8))
    return trainer


def metrics(run):
    return json.loads(Path(run, "metrics.json").read_text())


def kept_epoch(run):
    return pd.read_csv(Path(run, "history.csv")).set_index("epoch").loc[metrics(run)["best_epoch"]]


def assert_one_path(run, predictor, images="photos"):
    """The kept epoch's validation, `metrics.json` and `predict` all say the same. The run must not be calibrated."""
    assert abs(kept_epoch(run)["val_log_loss"] - metrics(run)["log_loss"]) < 1e-4
    held_out = pd.read_csv(Path(run, "validation.csv")).set_index("id").filter(like="prob_")
    predicted = predictor.predict(images).set_index("id").loc[held_out.index, held_out.columns]
    np.testing.assert_allclose(predicted, held_out, atol=1e-4)
