"""Logistic regression on the frozen features of a pretrained network."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import joblib
import numpy as np
import pandas as pd
import timm
import torch
from jsonargparse import auto_cli
from PIL import Image
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from contenders.common import BATCH, DEVICE
from contenders.folders import images_in

Network = Literal["dinov2", "convnext"]
SIDES = {"dinov2": 224, "convnext": 96}
STRENGTHS, FOLDS = np.logspace(-4, 2, 7), 5


@torch.inference_mode()
def features_of(files: list[Path], network: Network, bfloat16: bool) -> np.ndarray:
    """A row for each whole image: DINOv2's class token beside its mean token, or ConvNeXt's pooled features."""
    side = SIDES[network]
    if network == "dinov2":
        model = timm.create_model("vit_small_patch14_dinov2", pretrained=True, num_classes=0, img_size=side)
    else:
        model = timm.create_model("convnext_tiny.fb_in22k", pretrained=True, num_classes=0)
    model.eval().to(DEVICE, memory_format=torch.channels_last)
    mean, std = (torch.tensor(model.pretrained_cfg[key], device=DEVICE) for key in ("mean", "std"))

    def pixels(file: Path) -> np.ndarray:
        with Image.open(file) as image:
            return np.asarray(image.convert("RGB").resize((side, side), Image.Resampling.BICUBIC))

    def embed(images: torch.Tensor) -> torch.Tensor:
        if network == "convnext":
            return model(images)
        tokens = model.forward_features(images)
        return torch.cat([tokens[:, 0], tokens[:, model.num_prefix_tokens :].mean(dim=1)], dim=1)

    rows = []
    with ThreadPoolExecutor() as pool, torch.autocast(DEVICE.type, torch.bfloat16, enabled=bfloat16):
        for start in range(0, len(files), BATCH):
            batch = torch.from_numpy(np.stack(list(pool.map(pixels, files[start : start + BATCH])))).to(DEVICE)
            rows.append(embed(((batch / 255 - mean) / std).permute(0, 3, 1, 2)).float().cpu())
    return torch.cat(rows).numpy()


def fit(train: Path, model: Path, bfloat16: bool, seed: int, network: Network) -> None:
    """Fit on all the images of class folders, at the strength with the least cross-validated log loss on them."""
    files = images_in(train)
    classes = pd.Series([file.parent.name for file in files])
    folds = StratifiedKFold(min(FOLDS, classes.value_counts().min()), shuffle=True, random_state=seed)
    regression = LogisticRegressionCV(Cs=STRENGTHS, cv=folds, scoring="neg_log_loss", max_iter=300)
    joblib.dump(make_pipeline(StandardScaler(), regression).fit(features_of(files, network, bfloat16), classes), model)


def label(model: Path, bfloat16: bool, test: Path, out: Path, network: Network, cache: Path) -> None:
    """Write the classes of the test images, as leaflight would. Their features are computed once, into `cache`."""
    files = images_in(test)
    features = joblib.Memory(cache, verbose=0).cache(features_of)(files, network, bfloat16)
    pd.DataFrame({"id": files, "prediction": joblib.load(model).predict(features)}).to_csv(out, index=False)


if __name__ == "__main__":
    auto_cli([fit, label], as_positional=False)
