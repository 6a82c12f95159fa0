from pathlib import Path

import pytest
import torch
from common import LABELS, PIXELS, assert_one_path, fit
from torch import nn

import leaflight
from leaflight import ImageClassifier, LeaflightError


class Scaled(ImageClassifier):
    def __init__(self, scale=1, notes=None, **options):
        super().__init__(backbone="small_cnn", **options)
        self.scale = scale

    def forward(self, images):
        return super().forward(images) * self.scale


fit(model := Scaled(scale=5, notes=Path("notes"), calibrate=False, **LABELS), "run")
assert leaflight.load("run", Scaled).models[0].scale == 5
assert_one_path("run", leaflight.load("run", Scaled))
with pytest.raises(LeaflightError, match="Scaled with its own forward"):
    leaflight.load("run")


class Closed(ImageClassifier):
    """Takes none of the classifier's options, and needs its own argument to build a layer."""

    def __init__(self, width, activation=None):
        super().__init__(**LABELS)
        self.width, self.activation = width, activation or nn.Identity()

    def configure_head(self, features):
        return nn.Sequential(nn.Linear(features, self.width), self.activation, nn.Linear(self.width, 3))


fit(model := Closed(7), "closed", epochs=1)
reloaded = Closed.load_from_checkpoint("closed/model.ckpt").eval()
torch.testing.assert_close(reloaded.probabilities(PIXELS), model.eval().probabilities(PIXELS))
assert leaflight.load("closed", Closed, tta=True).models[0].recipe.tta

fit(Closed(7, nn.Tanh()), "unsaved", epochs=1)
with pytest.raises(LeaflightError, match="could not keep the argument activation"):
    leaflight.load("unsaved", Closed)
assert isinstance(leaflight.load("unsaved", Closed, activation=nn.Tanh()).models[0].head[1], nn.Tanh)
