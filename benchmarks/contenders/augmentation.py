"""The default augmentation of photos, beside the same steps in kornia's `AugmentationSequential`."""

import statistics

import torch
from kornia import augmentation

from contenders.common import BATCH, DEVICE, SIZE, finish, now
from leaflight.data.augment import PRESETS, preset
from leaflight.process import keep_freed_memory

ROUNDS = 30


def main() -> None:
    keep_freed_memory()
    amounts = PRESETS["photo"]
    stock = augmentation.AugmentationSequential(
        augmentation.RandomHorizontalFlip(),
        augmentation.RandomAffine(
            amounts["rotation"], (amounts["shift"],) * 2, amounts["zoom"], padding_mode="reflection", p=1
        ),
        augmentation.ColorJitter(amounts["brightness"], amounts["contrast"], p=1),
    )
    modules = {"kornia": stock, "leaflight": preset("photo", mirror=True, upside_down=False)}
    planar = torch.rand(BATCH, 3, SIZE, SIZE, device=DEVICE)
    # Each gets its images as its usual loader gives them, so only leaflight's time includes the change to floats.
    images = {"kornia": planar, "leaflight": (planar * 255).byte().contiguous(memory_format=torch.channels_last)}
    seconds = {name: [] for name in modules}
    for _ in range(ROUNDS):
        for name, module in modules.items():
            started = now()
            module(images[name])
            seconds[name].append(now() - started)
    finish(**{name: BATCH / statistics.median(times) for name, times in seconds.items()})


if __name__ == "__main__":
    main()
