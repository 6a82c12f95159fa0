"""leaflight beside its peers, as ratios measured in one run on this machine, with its GPU if it has one.

    pip install -e '.[benchmark]'
    python benchmarks/speed.py DATA_FOLDER [--all_leaves FOLDER] [--only "[fit, predict]"] [--repeats 1]

DATA_FOLDER holds plant2021/, plant2021_fullsize/, digit-recognizer.zip and answers/. Every job is a process of its own
with an empty cache. Download the pretrained weights first, by running once. The exit status is 1 if a target is missed.
"""

import json
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd
import torch
from caching import compare_with_plain_loop
from jsonargparse import auto_cli
from measuring import LEAFLIGHT, hardware, measure
from scoring import leaf_scores, submission_scores

import leaflight

RESNET, DENSENET = "resnet18.tv_in1k", "densenet121.ra_in1k"
ON_GPU = torch.cuda.is_available()
SEEDS = 3
# An epoch takes seconds on a GPU, so there the training jobs run to their end, and are timed from the files on too.
EPOCHS = 4 if ON_GPU else 0
# Rates that should be close to each other need more runs than a CPU's few timed steps give.
CLOSE_REPEATS = 1 if ON_GPU else 3
FLOAT32 = ["--trainer.precision", "32"]
PARTS = ("fit", "throughput", "caching", "augmentation", "predict", "digits", "start_up", "scale")


@dataclass
class Row:
    """One line of the table. `fast` is the peer with its fast settings, and `float32` leaflight with bfloat16 off."""

    what: str
    unit: str
    ours: float
    peer: float | None = None
    fast: float | None = None
    float32: float | None = None
    ratio: float | None = None  # Targets: the least ratio to the peer, or bounds on our own figure.
    least: float | None = None
    most: float | None = None

    def against(self, peer: float) -> float:
        return peer / self.ours if self.unit == "s" else self.ours / peer

    @property
    def verdict(self) -> tuple[str, bool]:
        if self.ratio:
            return f"{self.ratio:g}x", self.against(self.peer) >= self.ratio
        if self.least:
            return f"{self.least:g} or more", self.ours >= self.least
        return (f"{self.most:g} or less", self.ours <= self.most) if self.most else ("", True)

    def __str__(self) -> str:
        def shown(figure: float | None, ratio: bool = False) -> str:
            if figure is None:
                return ""
            text = f"{figure:,.{0 if figure >= 100 else 1 if figure >= 10 else 2}f}" if self.unit else f"{figure:.4f}"
            return text + (f" ({self.against(figure):.2f}x)" if ratio and self.unit else "")

        target, met = self.verdict
        cells = [shown(self.ours), shown(self.float32), shown(self.peer, True), shown(self.fast, True)]
        what = self.what + (f", {self.unit}" if self.unit else "")
        return f"| {what} | {' | '.join(cells)} | {target}{'' if met else ': **missed**'} |"


@dataclass
class Benchmark:
    data: Path
    all_leaves: Path | None
    repeats: int
    scratch: Path

    @property
    def leaves(self) -> Path:
        return self.data / "plant2021"

    def new_path(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch), "out")

    def median(self, job: Callable[[], dict[str, float]], repeats: int = 1) -> pd.Series:
        return pd.DataFrame([job() for _ in range(max(repeats, self.repeats))]).median()

    def job(self, contender: str, *name: str, repeats: int = 1, **options: object) -> pd.Series:
        """A contender's own figures, and its peak memory."""

        def once() -> dict[str, float]:
            given = {**options, "out": self.new_path()} if name == ("train_by_command",) else options
            arguments = [f"--{key}={value}" for key, value in given.items()]
            result = measure(sys.executable, "-m", f"contenders.{contender}", *name, *arguments)
            return {**json.loads(result.output.splitlines()[-1]), "gigabytes": result.gigabytes}

        return self.median(once, repeats)

    def fit(self) -> Iterator[Row]:
        answers = self.data / "answers/plant2021.csv"

        def ours(*options: object) -> dict[str, float]:
            seconds = measure(*LEAFLIGHT, "fit", self.leaves, "--out", run := self.new_path(), *options).seconds
            found = leaf_scores(leaflight.load(run).predict(self.leaves / "test_images"), answers)
            print("leaflight fit", *options, f"{seconds:.0f} s", found, file=sys.stderr)
            return {"seconds": seconds, **found}

        def theirs(fast: bool) -> dict[str, float]:
            found = self.job("with_fastai", "quick", leaves=self.leaves, out=(out := self.new_path()), fast=fast)
            return {**found, **leaf_scores(pd.read_csv(out, keep_default_na=False), answers)}

        mean = pd.DataFrame([ours("--seed_everything", seed) for seed in range(SEEDS)]).mean()
        found = [mean, theirs(False), theirs(True), {} if ON_GPU else ours(*FLOAT32)]
        yield Row("Default `fit` against fastai's quick recipe", "s", *(row.get("seconds") for row in found), ratio=2)
        yield Row("Its mean AUC", "", *(row.get("auc") for row in found), least=0.985)
        yield Row("Its F1 per image", "", *(row.get("f1_samples") for row in found), least=0.915)

    def throughput(self) -> Iterator[Row]:
        for name, backbone in (("ResNet18", RESNET), ("DenseNet121", DENSENET)):
            options = {"leaves": self.leaves, "backbone": backbone, "epochs": EPOCHS}
            ours = self.job("with_leaflight", "train", **options, repeats=CLOSE_REPEATS)
            float32 = None if ON_GPU else self.job("with_leaflight", "train", **options, bfloat16=False).rate
            for peer, ratio in (("fastai", 2.5), ("timm", 2)):
                plain, fast = (self.job(f"with_{peer}", "train", **options, fast=fast) for fast in (False, True))
                yield Row(f"{name} against {peer}", "images/s", ours.rate, plain.rate, fast.rate, float32, ratio)
                if EPOCHS:
                    what = f"{name}, {EPOCHS} epochs from JPEG files, against {peer}"
                    yield Row(what, "s", ours.seconds, plain.seconds, fast.seconds, ratio=2)
            bare = self.job("bare", "train", backbone=backbone, repeats=CLOSE_REPEATS).rate
            graphed = self.job("bare", "train", backbone=backbone, graphed=True).rate if ON_GPU else None
            yield Row(f"{name} against the bare network", "images/s", ours.rate, bare, graphed, ratio=0.9)
            options = {"leaves": self.leaves, "backbone": backbone, "repeats": CLOSE_REPEATS}
            command = self.job("with_leaflight", "train_by_command", **options)
            yield Row(f"{name}, a stock `Trainer` against the command", "images/s", ours.rate, command.rate, ratio=0.95)

    def caching(self) -> Iterator[Row]:
        (folder := self.new_path()).mkdir()
        plain, cached = compare_with_plain_loop(folder, self.data / "plant2021_fullsize", 96, max(3, self.repeats))
        yield Row("Caching camera-size JPEGs against a plain loop", "images/s", cached, plain, ratio=4)

    def augmentation(self) -> Iterator[Row]:
        rates = self.job("augmentation")
        yield Row("The default augmentation against kornia's", "images/s", rates.leaflight, rates.kornia, ratio=3)

    @cached_property
    def resnet_run(self) -> Path:
        """A ResNet18 after one step: what it has learnt has no bearing on its speed."""
        run, few = self.new_path(), self.new_path()
        pd.read_csv(self.leaves / "train.csv")[:100].to_csv(table := few.with_suffix(".csv"), index=False)
        options = ["--data.image_folder", (self.leaves / "train_images").resolve(), "--model.backbone", RESNET]
        measure(*LEAFLIGHT, "fit", table, "--out", run, "--trainer.max_steps", 1, *options)
        return run

    def predict(self) -> Iterator[Row]:
        few, many = self.leaves / "test_images", self.leaves / "train_images"
        ours, more = (self.job("with_leaflight", "predict", run=self.resnet_run, folder=f) for f in (few, many))
        options = {"run": self.resnet_run, "folder": few, "bfloat16": False}
        float32 = None if ON_GPU else self.job("with_leaflight", "predict", **options).rate
        options = {"leaves": self.leaves, "backbone": RESNET, "folder": few}
        plain, fast = (self.job("with_fastai", "predict", **options, fast=fast) for fast in (False, True))
        what = "`predict` with ResNet18 against fastai's `get_preds`"
        yield Row(what, "images/s", ours.rate, plain.rate, fast.rate, float32, ratio=3)
        yield Row("Its memory for 3,000 images over that for 1,000", "times", more.gigabytes / ours.gigabytes, most=1.1)

    def digits(self) -> Iterator[Row]:
        shutil.unpack_archive(self.data / "digit-recognizer.zip", digits := self.new_path())

        def timed(command: Callable[[Path], list[object]]) -> dict[str, float]:
            (run := self.new_path()).mkdir()
            seconds = measure(*command(run)).seconds
            return {"seconds": seconds, **submission_scores(run, digits, self.data / "answers/digit-recognizer.csv")}

        def ours(*options: object) -> dict[str, float]:
            found = timed(lambda run: [*LEAFLIGHT, "fit", digits, "--out", run, *options])
            print("leaflight fit", *options, found, file=sys.stderr)
            return found

        mean = pd.DataFrame([ours("--seed_everything", seed) for seed in range(SEEDS)]).mean()
        script = [sys.executable, "-m", "contenders.numpy_digits", "--digits", digits, "--out"]
        found = [mean, self.median(lambda: timed(lambda run: [*script, run / "submission.csv"])), {}, ours(*FLOAT32)]
        yield Row("Digits against the notebook's recipe in NumPy", "s", *(row.get("seconds") for row in found), ratio=8)
        yield Row("Their accuracy", "", *(row.get("accuracy") for row in found), least=0.995)

    def start_up(self) -> Iterator[Row]:
        def seconds(*command: object) -> float:
            return statistics.median(measure(*command).seconds for _ in range(max(3, self.repeats)))

        yield Row("`leaflight --help`", "s", seconds(*LEAFLIGHT, "--help"), most=1)
        yield Row("`leaflight fit --help`", "s", seconds(*LEAFLIGHT, "fit", "--help"))
        image = min((self.leaves / "test_images").iterdir())
        one = seconds(*LEAFLIGHT, "predict", image, "--ckpt_path", self.resnet_run, "--out", self.new_path())
        imports = seconds(sys.executable, "-c", "import lightning, timm")
        yield Row("One image predicted, against importing lightning and timm", "s", one, imports)
        yield Row("The difference", "s", one - imports, most=1)

    def scale(self) -> Iterator[Row]:
        if self.all_leaves is None:
            print("The rows for all 18,632 photos need --all_leaves.", file=sys.stderr)
            return
        large, small = (
            self.job("with_leaflight", "train", leaves=leaves, backbone=RESNET, epochs=0, repeats=CLOSE_REPEATS)
            for leaves in (self.all_leaves, self.leaves)
        )
        yield Row("ResNet18 on 18,632 photos against 3,000", "images/s", large.rate, small.rate, ratio=0.95)
        yield Row("Its peak memory", "GB", large.gigabytes, most=4)


def main(data: Path, all_leaves: Path | None = None, only: tuple[str, ...] = PARTS, repeats: int = 1) -> None:
    """Print the table of speed targets.

    Args:
        data: The folder of data sets.
        all_leaves: The full Plant Pathology 2021 set.
        only: The parts of the table to measure.
        repeats: The least number of runs of each job; the median counts. Default fits are the mean of three seeds.
    """
    print(f"{hardware()}; repeats: {repeats}. In brackets: how many times faster leaflight is.\n")
    print("| What | leaflight | With bfloat16 off | The peer | With its fast settings | Target |\n" + "|---" * 6 + "|")
    all_met = True
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(data, all_leaves, repeats, Path(scratch))
        for part in only:
            for row in getattr(benchmark, part)():
                print(row, flush=True)
                all_met &= row.verdict[1]
    sys.exit(not all_met)


if __name__ == "__main__":
    auto_cli(main)
