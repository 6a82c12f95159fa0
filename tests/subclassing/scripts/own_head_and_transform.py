import numpy as np
import onnxruntime
import pytest
from common import LABELS, PIXELS, assert_one_path, fit, metrics
from torch import nn

import leaflight
from leaflight import ImageClassifier, LeaflightError


class Doubling(nn.Linear):
    def forward(self, features):
        return 2 * super().forward(features)


class Deep(ImageClassifier):
    def configure_head(self, features):
        return nn.Sequential(nn.Linear(features, 16), nn.ReLU(), nn.Linear(16, len(self.labels.classes)))


class Inverted(ImageClassifier):
    def configure_head(self, features):
        return Doubling(features, len(self.labels.classes))

    def transform_images(self, images):
        return 1 - images


for kind in (Deep, Inverted):
    fit(kind(**LABELS, calibrate=False, lr=0.01), run := kind.__name__)
    assert metrics(run)["accuracy"] == 1
    assert_one_path(run, leaflight.load(run, kind))
    with pytest.raises(LeaflightError, match="its own configure_head"):
        leaflight.load(run)

leaflight.export("Inverted", "model.onnx", Inverted)
pixels = (PIXELS * 255).round().byte().permute(0, 2, 3, 1).contiguous().numpy()
(exported,) = onnxruntime.InferenceSession("model.onnx").run(None, {"pixels": pixels})
np.testing.assert_allclose(exported, leaflight.load("Inverted", Inverted)(PIXELS).detach(), atol=1e-4)

model = ImageClassifier(**LABELS, image_size=16)
model.head = Doubling(model.head.in_features, 3)
fit(model, "assigned", epochs=1)
with pytest.raises(LeaflightError, match="its own head"):
    leaflight.load("assigned")
