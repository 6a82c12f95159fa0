import pandas as pd
import pytest
import torch
from common import LABELS, PIXELS, TARGETS, fit, kept_epoch, metrics
from torch.nn import functional as F
from torch.utils.data import DataLoader, IterableDataset

import leaflight
from leaflight import ImageClassifier, LeaflightError

torch.manual_seed(0)
images, noisy = F.interpolate(PIXELS, size=96), torch.where(torch.arange(60) % 4 == 0, (TARGETS + 1) % 3, TARGETS)


class Stream(IterableDataset):
    def __iter__(self):
        return zip(images, noisy, strict=True)


forms = {
    "third": [(image, target, 0) for image, target in zip(images, noisy, strict=True)],
    "keys": [{"name": "a", "image": image, "label": target} for image, target in zip(images, noisy, strict=True)],
    "stream": Stream(),
}
for run, validation in forms.items():
    training = DataLoader(list(zip(images, TARGETS, strict=True)), 6, shuffle=True)
    model = ImageClassifier(**LABELS, backbone="small_cnn", backbone_options={"width": 4}, monitor="val_accuracy")
    results = fit(model, run, loaders=(training, DataLoader(validation, 7)), epochs=5).checkpoint_callback.results
    assert metrics(run)["accuracy"] == kept_epoch(run)["val_accuracy"] == 0.75 and metrics(run)["images"] == 60
    assert pd.read_csv(f"{run}/validation.csv")["id"].tolist() == list(range(60))
    assert {int(mistake.id) for mistake in results.mistakes} == (set() if run == "stream" else set(range(0, 60, 4)))
    predictor = leaflight.load(run)
    assert predictor.preprocessing.size == 96 and set(predictor.predict("photos/red")["prediction"]) == {"red"}

normalised = DataLoader(list(zip((PIXELS - 0.5) / 0.2, TARGETS, strict=True)), 6, shuffle=True)
fit(ImageClassifier(**LABELS), "normalised", loaders=(normalised, normalised), epochs=1)
with pytest.raises(LeaflightError, match="DataLoader of your own"):
    leaflight.load("normalised").predict("photos")
with pytest.raises(LeaflightError, match="needs validation images"):
    fit(ImageClassifier(**LABELS), "unvalidated", loaders=(normalised,))
