"""Plant wrong labels and shrunken copies among real photos, and count how many `explore` finds.

python benchmarks/label_errors.py DATA [--seed 0] [--out DIR]
"""

import argparse
import shutil
import tempfile
from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image

import leaflight

PHOTOS, SWAPPED, COPIES, LOOKED_AT = 500, 20, 10, 30


def plant_faults(source: Path, folder: Path, seed: int) -> tuple[set[str], set[frozenset[str]]]:
    """Fill class folders from the source's images that have one label. Returns the swapped ids and the pairs."""
    random = np.random.default_rng(seed)
    data = leaflight.ImageDataModule(source)
    manifest, names = data.layout.train, data.classes
    assert manifest.targets is not None
    rows = random.choice(np.flatnonzero(manifest.targets.sum(axis=1) == 1), PHOTOS, replace=False)
    classes, class_count = manifest.targets[rows].argmax(axis=1), manifest.targets.shape[1]
    classes[:SWAPPED] = (classes[:SWAPPED] + random.integers(1, class_count, SWAPPED)) % class_count
    ids = [f"{names[column]}/{Path(manifest.sources[row]).name}" for row, column in zip(rows, classes, strict=True)]
    for row, image_id in zip(rows, ids, strict=True):
        (folder / image_id).parent.mkdir(exist_ok=True)
        shutil.copyfile(manifest.sources[row], folder / image_id)
    pairs = set()
    for image_id in ids[-COPIES:]:
        copy_id = f"{image_id}.small.jpg"
        with Image.open(folder / image_id) as image:
            share = random.uniform(0.3, 0.6)
            small = image.convert("RGB").resize((round(image.width * share), round(image.height * share)))
        small.save(folder / copy_id, quality=70)
        pairs.add(frozenset((image_id, copy_id)))
    return set(ids[:SWAPPED]), pairs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--backbone")
    parser.add_argument("--out", help="A folder for the report.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        swapped, copies = plant_faults(options.data, Path(folder), options.seed)
        found = leaflight.explore(folder, options.out, backbone=options.backbone)
    ranks = [rank for rank, image_id in enumerate(found.suspects["id"], 1) if image_id in swapped]
    pairs = {frozenset(pair) for _, ids in found.duplicates.groupby("group")["id"] for pair in combinations(ids, 2)}
    print(
        f"Swapped labels among the first {LOOKED_AT} suspects: {sum(rank <= LOOKED_AT for rank in ranks)} of {SWAPPED}"
    )
    print(f"Their ranks among {len(found.suspects)} suspects: {ranks}")
    print(f"Copies paired: {len(pairs & copies)} of {COPIES}")
    print(f"Other pairs: {[sorted(pair) for pair in pairs - copies]}")


if __name__ == "__main__":
    main()
