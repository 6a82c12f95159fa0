import pandas as pd
import pytest
from common import LABELS, fit, metrics
from torchmetrics import MeanAbsoluteError, MetricCollection
from torchmetrics.classification import MulticlassConfusionMatrix

from leaflight import ImageClassifier, LeaflightError


class GradeError(MeanAbsoluteError):
    def update(self, probabilities, grades):
        super().update(probabilities @ probabilities.new_tensor([0, 1, 2]), grades)


class Graded(ImageClassifier):
    def configure_metrics(self):
        return MetricCollection({"mae": GradeError(), "matrix": MulticlassConfusionMatrix(3)})

    def on_validation_epoch_end(self):
        self.log("val_lateness", float(self.current_epoch))


fit(Graded(**LABELS, monitor="val_mae", calibrate=False), "run")
errors = pd.read_csv("run/history.csv").set_index("epoch")["val_mae"]
assert metrics("run")["best_epoch"] == errors.idxmin() != errors.idxmax()
assert metrics("run")["mae"] == pytest.approx(errors.min(), abs=1e-5)
assert metrics("run")["matrix"] == [[4, 0, 0], [0, 4, 0], [0, 0, 4]]

for mode, best in (("min", 1), ("max", 3)):
    fit(Graded(**LABELS, monitor="val_lateness", mode=mode), mode, epochs=3)
    assert metrics(mode)["best_epoch"] == best
with pytest.raises(LeaflightError, match=r"--model\.mode"):
    fit(model := Graded(**LABELS, monitor="val_lateness"), "unknown")
assert model.global_step == 0
