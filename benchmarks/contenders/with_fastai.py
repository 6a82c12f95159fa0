"""fastai, at its defaults or with its fast settings: bfloat16 and channels-last."""

import tempfile
from pathlib import Path

import pandas as pd
import torch
from fastai.vision.all import (
    Callback,
    DataLoaders,
    ImageDataLoaders,
    Learner,
    Resize,
    aug_transforms,
    get_image_files,
    set_seed,
    vision_learner,
)
from jsonargparse import auto_cli

from contenders.common import BATCH, DEVICE, SIZE, Clock, finish, now


class Bfloat16(Callback):
    """fastai's own `to_bf16` acts on CUDA only."""

    def before_batch(self) -> None:
        self.autocast = torch.autocast(DEVICE.type, torch.bfloat16).__enter__()

    def after_pred(self) -> None:
        self.autocast.__exit__(None, None, None)
        self.learn.pred = self.pred.float()


def learner(leaves: Path, backbone: str, fast: bool, seed: int = 0) -> Learner:
    set_seed(seed)
    loaders = ImageDataLoaders.from_df(
        pd.read_csv(leaves / "train.csv"),
        leaves,
        folder="train_images",
        label_delim=" ",
        valid_pct=0.2,
        seed=seed,
        bs=BATCH,
        item_tfms=Resize(SIZE),
        batch_tfms=aug_transforms(flip_vert=True),
    )
    return learner_of(loaders, backbone, fast)


def folder_learner(train: Path, fast: bool, seed: int) -> Learner:
    set_seed(seed)
    loaders = ImageDataLoaders.from_folder(
        train, valid_pct=0.2, seed=seed, bs=BATCH, item_tfms=Resize(SIZE), batch_tfms=aug_transforms()
    )
    return learner_of(loaders, "convnext_tiny.fb_in22k", fast)


def learner_of(loaders: DataLoaders, backbone: str, fast: bool) -> Learner:
    learn = vision_learner(loaders, backbone, path=tempfile.gettempdir(), cbs=[Bfloat16()] if fast else [])
    if fast:
        learn.model.to(memory_format=torch.channels_last)
    return learn


def quick(leaves: Path, out: Path, fast: bool = False, seed: int = 0) -> None:
    """The quick recipe. Only training is timed; the test predictions go to `out`, as leaflight would write them."""
    learn = learner(leaves, "resnet18.tv_in1k", fast, seed)
    started = now()
    learn.fine_tune(3)
    seconds = now() - started
    files, classes = sorted((leaves / "test_images").iterdir()), pd.Index(learn.dls.vocab)
    probabilities = learn.get_preds(dl=learn.dls.test_dl(files))[0].numpy()
    table = pd.DataFrame(probabilities, columns="prob_" + classes)
    predicted = ["|".join(classes[row > 0.5]) for row in probabilities]
    table.assign(id=[file.name for file in files], prediction=predicted).to_csv(out, index=False)
    finish(seconds=seconds)


def train(leaves: Path, backbone: str, epochs: int, fast: bool = False) -> None:
    clock = Clock(epochs)

    class Ticks(Callback):
        def after_step(self) -> None:
            clock.step()

    learn = learner(leaves, backbone, fast)
    learn.unfreeze()
    learn.fit_one_cycle(epochs or 1, cbs=[Ticks()])
    clock.stop()


def predict(leaves: Path, backbone: str, folder: Path, fast: bool = False) -> None:
    learn = learner(leaves, backbone, fast)
    learn.get_preds(dl=learn.dls.test_dl(sorted(folder.iterdir())[:BATCH]))
    started = now()
    probabilities, _ = learn.get_preds(dl=learn.dls.test_dl(sorted(folder.iterdir())))
    finish(rate=len(probabilities) / (now() - started))


def fit(train: Path, model: Path, bfloat16: bool, seed: int) -> None:
    """Fine-tune ConvNeXt on class folders, and save its weights."""
    learn = folder_learner(train, bfloat16, seed)
    learn.fine_tune(3, 1e-2)
    torch.save(learn.model.state_dict(), model)


def label(train: Path, model: Path, bfloat16: bool, test: Path, out: Path) -> None:
    """Write the classes that the weights from `fit` give the test images, as leaflight would."""
    learn, files = folder_learner(train, bfloat16, seed=0), get_image_files(test)
    learn.model.load_state_dict(torch.load(model))
    best = learn.get_preds(dl=learn.dls.test_dl(files))[0].argmax(dim=1)
    pd.DataFrame({"id": list(files), "prediction": pd.Index(learn.dls.vocab)[best.numpy()]}).to_csv(out, index=False)


if __name__ == "__main__":
    auto_cli([quick, train, predict, fit, label], as_positional=False)
