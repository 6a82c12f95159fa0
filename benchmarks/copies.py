"""Whether a score holds when each photo is stored in five versions under scrambled names, and what the search costs.

    python benchmarks/copies.py TRAIN TEST [--seeds 3] [--distinct DATA ...]

TRAIN and TEST are class folders of different photos. Each DATA is a set whose images should stay apart.
"""

import argparse
import json
import os
import random
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import LEAFLIGHT, hardware, measure
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from leaflight import ImageDataModule
from leaflight.data.duplicates import duplicate_groups

PHOTOS = 250


def versions(photo: Image.Image, draw: random.Random) -> list[Image.Image]:
    """The photo; flipped or turned by quarters; tilted; cropped; and mirrored, tilted, cropped, lit and blurred."""

    def cropped(image: Image.Image, least: float) -> Image.Image:
        share = draw.uniform(least, 0.95)
        left, top = (draw.uniform(0, 1 - share) * side for side in image.size)
        return image.crop((left, top, left + share * image.width, top + share * image.height))

    angle, fill = draw.choice([-1, 1]) * draw.uniform(5, 25), draw.choice(["black", "white"])
    mixed = cropped(ImageOps.mirror(photo).rotate(draw.uniform(-15, 15), Image.Resampling.BILINEAR), 0.75)
    mixed = ImageEnhance.Brightness(mixed).enhance(draw.uniform(0.75, 1.25))
    return [
        photo,
        photo.transpose(draw.choice(list(Image.Transpose))),
        photo.rotate(angle, Image.Resampling.BILINEAR, fillcolor=fill),
        cropped(photo, 0.7),
        mixed.filter(ImageFilter.GaussianBlur(draw.uniform(0, 1.2))),
    ]


def store_copies(train: Path, folder: Path, seed: int) -> dict[str, int]:
    """Write the versions, and return each one's photo by its id."""
    draw, photo_of = random.Random(seed), {}
    for number, path in enumerate(draw.sample(sorted(train.glob("*/*")), PHOTOS)):
        (folder / path.parent.name).mkdir(parents=True, exist_ok=True)
        for image in versions(Image.open(path).convert("RGB"), draw):
            photo_of[name := f"{path.parent.name}/{draw.getrandbits(64):016x}.jpg"] = number
            image.save(folder / name, quality=draw.randint(70, 92))
    return photo_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--distinct", nargs="*", type=Path, default=[])
    options = parser.parse_args()
    print(f"{hardware()}\n\n| Seed | Validation images with a version in training | Validation | Fresh photos |")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LEAFLIGHT_CACHE"] = str(Path(folder, "cache"))
        for seed in range(1, options.seeds + 1):
            data, run, fresh = (Path(folder, f"{name}{seed}") for name in ("data", "run", "fresh"))
            photo_of = pd.Series(store_copies(options.train, data, seed))
            measure(*LEAFLIGHT, "fit", data, "--out", run, "--seed_everything", seed)
            measure(*LEAFLIGHT, "test", options.test, "--ckpt_path", run, "--out", fresh)
            held_out = pd.read_csv(run / "validation.csv")["id"]
            leaked = photo_of[held_out].isin(photo_of.drop(held_out)).sum()
            scores = (json.loads(path.read_text())["accuracy"] for path in (run / "metrics.json", fresh))
            print(f"| {seed} | {leaked} of {len(held_out)} |", *(f"{each:.3f} |" for each in scores), flush=True)
        print("\n| Set | Images | Images in groups | Largest group | Time |")
        for path in options.distinct:
            images, start = ImageDataModule(path).pool.main, time.perf_counter()
            sizes = np.bincount(duplicate_groups(images))
            figures = (
                f"{len(images):,} | {sizes[sizes > 1].sum()} | {sizes.max()} | {time.perf_counter() - start:.1f} s"
            )
            print(f"| {path.name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
