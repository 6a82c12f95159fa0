"""timm's loader in a plain loop, with the defaults of its training script or with bfloat16 and channels-last."""

import os
from pathlib import Path

import numpy as np
import timm
import torch
from jsonargparse import auto_cli
from PIL import Image
from timm.data import create_loader, resolve_model_data_config
from timm.optim import create_optimizer_v2
from torch.nn import functional as F

from contenders.common import BATCH, DEVICE, SIZE, Clock, labels_of


class Files(torch.utils.data.Dataset):
    def __init__(self, paths: list[Path], targets: np.ndarray) -> None:
        self.paths, self.targets = paths, targets.copy()

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: int) -> tuple:
        return self.transform(Image.open(self.paths[row]).convert("RGB")), self.targets[row]


def train(leaves: Path, backbone: str, epochs: int, fast: bool = False) -> None:
    clock, labels = Clock(epochs), labels_of(leaves)
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    layout = torch.channels_last if fast else torch.contiguous_format
    model = timm.create_model(backbone, pretrained=True, num_classes=labels.shape[1]).to(DEVICE, memory_format=layout)
    optimizer = create_optimizer_v2(model, "sgd", lr=0.01, momentum=0.9, weight_decay=2e-5)
    config, cut = resolve_model_data_config(model), len(labels) * 4 // 5
    training, validation = (
        create_loader(
            Files([leaves / "train_images" / name for name in rows.index], rows.to_numpy()),
            (3, SIZE, SIZE),
            BATCH,
            is_training=is_training,
            interpolation="random" if is_training else config["interpolation"],
            mean=config["mean"],
            std=config["std"],
            num_workers=os.cpu_count() if fast else 4,
            device=DEVICE,
        )
        for rows, is_training in ((labels[:cut], True), (labels[cut:], False))
    )

    def loss_of(images: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=fast):
            return F.binary_cross_entropy_with_logits(model(images.contiguous(memory_format=layout)), targets.float())

    for _ in range(epochs or 1):
        model.train()
        for batch in training:
            loss_of(*batch).backward()
            optimizer.step()
            optimizer.zero_grad()
            clock.step()
        model.eval()
        with torch.no_grad():
            print(float(sum(loss_of(*batch) for batch in validation)) / len(validation))
    clock.stop()


if __name__ == "__main__":
    auto_cli({"train": train}, as_positional=False)
