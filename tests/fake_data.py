"""Small data sets in the real layouts. A class is a colour or a shape under noise, so a network learns it at once."""

import numpy as np
import pandas as pd
from PIL import Image

COLOURS = np.array([(200, 40, 40), (40, 200, 40), (40, 40, 200), (200, 200, 40), (200, 40, 200), (40, 200, 200)])
LEAF_2020 = ["healthy", "multiple_diseases", "rust", "scab"]
LEAF_2021 = ["complex", "frog_eye_leaf_spot", "healthy", "powdery_mildew", "rust", "scab"]


def picture(classes, random, size=16):
    """Bands in the colours of the given class numbers."""
    bands = COLOURS[np.asarray(classes)[np.arange(size) * len(classes) // size]]
    return (bands[:, None] + random.normal(0, 30, (size, size, 3))).clip(0, 255).astype(np.uint8)


def save(path, classes, random, size=16):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture(classes, random, size)).save(path, quality=95)


def class_folders(root, counts=None, size=16, seed=0):
    random = np.random.default_rng(seed)
    for number, (name, count) in enumerate((counts or {"red": 20, "green": 20, "blue": 20}).items()):
        for index in range(count):
            save(root / name / f"{index}.png", [number], random, size)
    return root


def dogs_vs_cats(root, size=16):
    random = np.random.default_rng(0)
    for index in range(40):
        save(root / "train" / f"{('cat', 'dog')[index % 2]}.{index // 2}.jpg", [index % 2], random, size)
    for index in range(1, 12):
        save(root / "test" / f"{index}.jpg", [index % 2], random, size)
    pd.DataFrame({"id": range(1, 12), "label": 0.5}).to_csv(root / "sample_submission.csv", index=False)
    return root


def digits(root):
    """Digit d is a bright block whose height grows with d."""
    random = np.random.default_rng(0)
    root.mkdir(parents=True, exist_ok=True)
    labels = np.arange(130) % 10
    pixels = random.integers(0, 90, (130, 28, 28)) + 160 * (np.arange(28)[:, None] < 2.8 * (labels[:, None, None] + 1))
    table = pd.DataFrame(pixels.reshape(130, -1)).add_prefix("pixel")
    pd.concat([pd.Series(labels[:120], name="label"), table[:120]], axis=1).to_csv(root / "train.csv", index=False)
    table[120:].to_csv(root / "test.csv", index=False)
    pd.DataFrame({"ImageId": range(1, 11), "Label": 0}).to_csv(root / "sample_submission.csv", index=False)
    return root


def plant_2020(root, size=16):
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(4), [14, 10, 14, 14])
    for index, label in enumerate(labels):
        save(root / "images" / f"Train_{index}.jpg", [label], random, size)
    for index in range(4):
        save(root / "images" / f"Test_{index}.jpg", [index], random, size)
    train = pd.DataFrame(np.eye(4, dtype=int)[labels], columns=LEAF_2020)
    train.insert(0, "image_id", [f"Train_{index}" for index in range(len(labels))])
    train.to_csv(root / "train.csv", index=False)
    test = pd.DataFrame({"image_id": [f"Test_{index}" for index in range(4)]})
    test.to_csv(root / "test.csv", index=False)
    test.assign(**dict.fromkeys(LEAF_2020, 0.25)).to_csv(root / "sample_submission.csv", index=False)
    return root


def plant_2021(root, size=16):
    random = np.random.default_rng(0)
    combinations = [[0], [1], [2], [3], [4], [5], [5, 1], [4, 0]]
    rows = []
    for index in range(64):
        classes = combinations[index % 8]
        save(root / "train_images" / f"{index:04x}.jpg", classes, random, size)
        rows.append((f"{index:04x}.jpg", " ".join(LEAF_2021[number] for number in classes)))
    pd.DataFrame(rows, columns=["image", "labels"]).to_csv(root / "train.csv", index=False)
    for index, classes in enumerate(combinations):
        save(root / "test_images" / f"t{index}.jpg", classes, random, size)
    sample = pd.DataFrame({"image": [f"t{index}.jpg" for index in range(8)], "labels": "healthy"})
    sample.to_csv(root / "sample_submission.csv", index=False)
    return root
