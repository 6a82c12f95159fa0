"""The label is in a column and not in the pixels, so only a model that gets the right rows can learn it."""

import numpy as np
import pandas as pd
import pytest
import torch
from common import FILES, assert_one_path, fit, metrics

import leaflight
from leaflight import ImageClassifier, ImageDataModule, LeaflightError
from leaflight.cli import main

ages = np.random.default_rng(0).choice([-3.0, 3.0], 60)
table = pd.DataFrame({"image": [path.as_posix() for path in FILES], "age": ages, "label": np.where(ages > 0, "a", "b")})
table.to_csv("patients.csv", index=False)


class Patients(ImageDataModule):
    def extra_inputs(self, images):
        return torch.tensor(table.set_index("image").loc[images.ids, ["age"]].to_numpy(), dtype=torch.float32)


class WithAge(ImageClassifier):
    def configure_head(self, features):
        return torch.nn.Linear(features + 1, len(self.labels.classes))

    def forward(self, images, age):
        return self.head(torch.cat([self.features(images), age], dim=1))


torch.manual_seed(0)  # From some first weights, ten epochs are too few.
data = Patients("patients.csv", label_columns="label", batch_size=8, test_share=0.2)
fit(WithAge(data.task, data.classes, calibrate=False), "run", data, epochs=10)
assert metrics("run")["accuracy"] == metrics("run")["test"]["accuracy"] == 1
assert_one_path("run", leaflight.load("run", WithAge, data=data), "patients.csv")
with pytest.raises(LeaflightError, match="own extra_inputs"):
    leaflight.load("run", WithAge).predict("patients.csv")
table.to_csv("others.csv", index=False)
with pytest.raises(LeaflightError, match=r"Load with one of others\.csv"):
    leaflight.load("run", WithAge, data=data).predict("others.csv")
classes = "--model __main__.WithAge --data __main__.Patients"
main(f"predict patients.csv --ckpt_path run --out out.csv --heat_maps maps {classes}".split())
assert pd.read_csv("out.csv")["prediction"].equals(table["label"])
