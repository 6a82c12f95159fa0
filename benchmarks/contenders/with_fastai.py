"""fastai, at its defaults or with its fast settings: bfloat16 and channels-last."""

import tempfile
from pathlib import Path

import pandas as pd
import torch
from fastai.vision.all import Callback, ImageDataLoaders, Learner, Resize, aug_transforms, set_seed, vision_learner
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


if __name__ == "__main__":
    auto_cli([quick, train, predict], as_positional=False)
