"""Time one job of `suite.py` as a whole process, and then score it, untimed."""

import random
import shutil
import statistics
import sys
import tempfile
import traceback
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from measuring import LEAFLIGHT, Failed, Measured, measure
from scoring import folder_scores, leaf_scores, read_table, submission_scores, validation_scores
from suite_plan import FLOAT32, KNOWN, VERSIONS, FolderSet, Job

PREDICTIONS = 3
ERROR = "leaflight: error: "


@dataclass(frozen=True)
class Runner:
    """What the jobs share.

    Args:
        sets: The sets of class folders, by name.
        data: The folder of the leaves, dogs and digits.
        sources: The folder from which each version is imported.
        work: Where models and features are kept between jobs.
        bfloat16: Whether the peers' fast settings suit this processor.
    """

    sets: dict[str, FolderSet]
    data: Path | None
    sources: dict[str, Path]
    work: Path
    bfloat16: bool

    def run(self, job: Job) -> dict[str, Any]:
        """The job's outcome and figures, and what the table must know of its set."""
        about = {}
        if found := self.sets.get(job.set):
            about = {"photos": found.photos, "train_images": len(found.train), "test_images": len(found.test)}
        step = self.one_image if job.command == "predict" else self.known if job.set in KNOWN else self.folders
        try:
            with tempfile.TemporaryDirectory() as scratch:
                measured, scores = step(job, Path(scratch))
            result = {"outcome": "done", "scores": scores}
        except Failed as failure:
            measured = failure.measured
            _, said, message = measured.output.rpartition(ERROR)
            # Only a plain answer about the budget is a result. Anything else is tried again by the next run.
            plain = said and "Traceback" not in measured.output and "is not an option" not in message
            refused = plain and "--time" in job.options and "--time" in message
            result = {"outcome": "refused" if refused else "failed", "message": message[-2000:].strip()}
        except (KeyError, ValueError, OSError):
            # Output that cannot be scored must not end the hours of other jobs.
            return {**about, "outcome": "failed", "message": traceback.format_exc().strip(), "seconds": 0}
        return {**about, **result, "seconds": measured.seconds, "gigabytes": measured.gigabytes}

    def process(self, job: Job, *command: object, **variables: str) -> Measured:
        if job.device == "cpu":
            variables["CUDA_VISIBLE_DEVICES"] = ""
        return measure(*command, source=self.sources.get(job.contender), variables=variables, quiet=True)

    def fit(self, job: Job, run: Path, *command: object, **variables: str) -> Measured:
        options = ["--out", run, "--seed_everything", job.seed, *job.options.split()]
        return self.process(job, *LEAFLIGHT, *command, *options, **variables)

    def predict(self, job: Job, images: Path, model: Path, out: Path) -> Measured:
        options = FLOAT32.split() if job.options == FLOAT32 else []
        return self.process(job, *LEAFLIGHT, "predict", images, "--ckpt_path", model, "--out", out, *options)

    def kept_model(self, job: Job) -> Path:
        return self.work / "models" / f"{job.contender}-{job.set}.ckpt"

    def folders(self, job: Job, scratch: Path) -> tuple[Measured, dict[str, float]]:
        found, run, table = self.sets[job.set], scratch / "run", scratch / "predictions.csv"
        train = copy_training_images(found.train, scratch / "data" / "images", job.shots, job.seed)
        if job.contender in VERSIONS:
            measured = self.fit(job, run, "fit", train)
            self.predict(job, found.folder / "test", run, table)
            if not job.options and not job.shots:
                self.kept_model(job).parent.mkdir(exist_ok=True)
                shutil.move(run / "model.ckpt", self.kept_model(job))
        else:
            fitting = ["--model", run, "--bfloat16", str(self.bfloat16).lower()]
            if job.contender == "frozen":
                module, fitting = "contenders.frozen", [*fitting, "--network", job.options]
                labelling = [*fitting, "--cache", self.work / "features"]
            else:
                module, labelling = "contenders.with_fastai", [*fitting, "--train", train]
            peer = [sys.executable, "-m", module]
            measured = self.process(job, *peer, "fit", *fitting, "--train", train, "--seed", job.seed)
            self.process(job, *peer, "label", *labelling, "--test", found.folder / "test", "--out", table)
        return measured, folder_scores(read_table(table), found.test)

    def known(self, job: Job, scratch: Path) -> tuple[Measured, dict[str, float]]:
        run, source = scratch / "run", scratch / "data"
        if job.set == "demo":
            # With no weights on disk and no way to get any, it succeeds only if it needs none.
            offline = {"HF_HUB_CACHE": str(source), "TORCH_HOME": str(source), "HF_HUB_OFFLINE": "1"}
            return self.fit(job, run, "demo", **offline), validation_scores(run)
        if job.set == "leaves":
            # A submission has no probabilities for the AUC, so the test photos are left to `predict`.
            leaves, table = self.data / "plant2021", scratch / "predictions.csv"
            source.mkdir()
            shutil.copytree(leaves / "train_images", source / "train_images")
            shutil.copy(leaves / "train.csv", source)
            measured = self.fit(job, run, "fit", source)
            self.predict(job, leaves / "test_images", run, table)
            return measured, leaf_scores(read_table(table), self.data / "answers/plant2021.csv")
        if job.set == "digits":
            name = "digit-recognizer"
            shutil.unpack_archive(self.data / f"{name}.zip", source)
        else:
            source = self.data / (name := "dogs-vs-cats")
        return self.fit(job, run, "fit", source), submission_scores(run, source, self.data / f"answers/{name}.csv")

    def one_image(self, job: Job, scratch: Path) -> tuple[Measured, dict[str, float]]:
        if not self.kept_model(job).exists():
            self.folders(job._replace(command="fit"), scratch)
        image = self.sets[job.set].test[0]
        runs = [self.predict(job, image, self.kept_model(job), scratch / f"{n}.csv") for n in range(PREDICTIONS)]
        return statistics.median_low(runs), {}


def copy_training_images(images: list[Path], folder: Path, shots: int, seed: int) -> Path:
    """Class folders with no test images beside them. With `shots`, each contender gets the same draw for a seed."""
    draw = random.Random(seed)
    for name, group in groupby(images, lambda image: image.parent.name):
        files = list(group)
        draw.shuffle(files)
        (folder / name).mkdir(parents=True)
        for file in files[: shots or None]:
            shutil.copy(file, folder / name)
    return folder
