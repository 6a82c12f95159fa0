"""What `suite.py` measures, and in which order."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from contenders.folders import images_in
from PIL import Image

PARTS = ("sets", "one_image", "known", "few", "float32", "curve", "gpu")
VERSIONS = ("this", "release")
CONTENDERS = (*VERSIONS, "frozen", "fastai")
KNOWN = ("leaves", "dogs", "digits", "demo")
SHOTS = (5, 20, 50)
BUDGETS = {"30s": 30, "1m": 60, "2m": 120, "5m": 300, "10m": 600}
FLOAT32, FLOAT16 = "--model.bfloat16 false", "--trainer.precision 16-mixed"
GPU_BUDGET = "--time 5m"
# The benchmark's own, so that no version moves a set from one target to another.
TINY_SIDE = 64


class Job(NamedTuple):
    """One measurement, and its key in the file of results."""

    contender: str
    set: str
    options: str = ""  # Of `leaflight fit`, or the network of the frozen features.
    shots: int = 0  # Training images a class, or 0 for all.
    device: str = "cpu"
    command: str = "fit"
    seed: int = 0


@dataclass(frozen=True)
class FolderSet:
    """A folder with train/ and test/ class folders."""

    folder: Path
    train: list[Path]
    test: list[Path]
    photos: bool

    @classmethod
    def read(cls, folder: Path) -> "FolderSet":
        train, test = images_in(folder / "train"), images_in(folder / "test")
        if not train or not test:
            raise SystemExit(f"{folder} needs images in train/CLASS/ and in test/CLASS/.")
        sides = []
        for file in train[:: len(train) // 100 + 1]:
            with Image.open(file) as image:
                sides.append(max(image.size))
        return cls(folder, train, test, statistics.median(sides) > TINY_SIDE)


def plan(parts: list[str], sets: dict[str, FolderSet], known: list[str], seeds: int) -> list[Job]:
    """Each job once, with the whole of one seed before the next."""
    jobs = [job for part in PARTS if part in parts for job in jobs_of(part, sets, known)]
    # fastai takes longest and decides no target, so it ends each round.
    jobs = sorted(dict.fromkeys(jobs), key=lambda job: job.contender == "fastai")
    return [job._replace(seed=seed) for seed in range(seeds) for job in jobs]


def jobs_of(part: str, sets: dict[str, FolderSet], known: list[str]) -> Iterator[Job]:
    """Times that are compared are measured one after the other."""
    if part == "known":
        yield from (Job(version, name) for name in known for version in VERSIONS)
    elif part == "gpu" and "leaves" in known:
        yield from (Job(version, "leaves", options, device="gpu") for options in ("", FLOAT16) for version in VERSIONS)
        yield Job("this", "leaves", GPU_BUDGET, device="gpu")
    elif part == "one_image":
        # One set of each kind. Its fits make the models that predict.
        for name in {found.photos: name for name, found in sets.items()}.values():
            yield from (Job(version, name, command=command) for command in ("fit", "predict") for version in VERSIONS)
    for name, found in sets.items():
        networks = ["dinov2"] if found.photos else ["dinov2", "convnext"]
        if part == "sets":
            yield from (Job(contender, name) for contender in (*VERSIONS, "fastai"))
            yield from (Job("frozen", name, network) for network in networks)
        elif part == "few":
            for shots in SHOTS:
                yield Job("this", name, shots=shots)
                yield from (Job("frozen", name, network, shots) for network in networks)
        elif part == "float32":
            yield from (Job(version, name, FLOAT32) for version in VERSIONS)
        elif part == "curve":
            yield from (Job("this", name, f"--time {budget}") for budget in BUDGETS)
