import json
import sys

import pandas as pd
import torch
from common import LABELS, PIXELS, QUIET, TARGETS, fit, metrics
from lightning import seed_everything

import leaflight
from leaflight import ImageClassifier, ImageDataModule

if __name__ == "__main__":
    seed_everything(0)  # Otherwise the kept epoch is now and then so early that it gets an image wrong.
    two = {"strategy": sys.argv[1], "devices": 2}
    data = ImageDataModule("photos", batch_size=4, val_share=0.25)
    trainer = fit(model := ImageClassifier(**LABELS), "run", data, **two)
    assert json.loads(json.dumps(trainer.checkpoint_callback.results.scores)) == metrics("run")
    assert model.image_size == 16 and model.eval()(PIXELS).argmax(dim=1).equal(TARGETS)
    torch.testing.assert_close(model.probabilities(PIXELS), leaflight.load("run").cpu()(PIXELS))

    results = leaflight.cross_validate(ImageClassifier(**LABELS), data, "folds", 2, max_epochs=2, **QUIET, **two)
    table = pd.read_csv("folds/validation.csv")
    assert len(results.validation) == table["id"].nunique() == 60 and set(table["fold"]) == {0, 1}
    assert len(leaflight.load("folds").models) == 2
