"""Time a few steps of a model on this hardware, and work out from them how long a run of it would take."""

import copy
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from lightning import Trainer
from torch import Tensor

from leaflight.data.augment import augmented, preset
from leaflight.data.batches import as_tensor
from leaflight.data.module import ImageDataModule
from leaflight.inference.mistakes import MOST_MISTAKES
from leaflight.models import checkpoint as stored
from leaflight.models import hardware
from leaflight.models.activations import StoredActivations
from leaflight.models.callbacks import progressive
from leaflight.models.callbacks.freezing import FreezeStages
from leaflight.models.classifier import ImageClassifier
from leaflight.models.linear_probe import MOST_ROWS
from leaflight.models.modes import evaluating
from leaflight.models.optimizers import create_optimizer
from leaflight.models.plans import Plan
from leaflight.training.outcome import training_sample_size

# A pass is repeated for this long, after one that is not counted.
TIMED_SECONDS = 0.2
# So many keep a CPU as busy as a whole batch does.
CPU_PIXELS = 4 * 224**2
# Lightning's own work around each batch.
BATCH_SECONDS = 0.002
# Finding one image's stored features.
LOOKUP_SECONDS = 0.0007
# A heat map costs about this many passes.
HEAT_MAP_PASSES = 3
# Fitting a probe to 1,000 images.
PROBE_SECONDS = 0.3


@dataclass(frozen=True)
class Speeds:
    """The seconds that the parts of a run take.

    Attributes:
        build: Making the model.
        predict: One image through the whole network.
        validate: One image in an epoch's validation, which stored activations or shrunken images make cheaper.
        step: One training step.
        save: Writing the weights once.
        has_probe: Whether it starts and ends with a probe.
        is_stored: Whether the frozen layers run only once for each image.
        sample: How many training images are scored at the end.
        epochs: How many its recipe asks for.
    """

    build: float
    predict: float
    validate: float
    step: float
    save: float
    has_probe: bool
    is_stored: bool
    sample: int
    epochs: int

    def seconds(self, epochs: int, steps: int, train: int, val: int, test: int) -> float:
        """How long one model takes, with these steps in an epoch and these counts of images."""
        again = self.validate if self.is_stored else self.predict
        fitting = PROBE_SECONDS * (1 + (min(train, MOST_ROWS) / 1000) ** 2)
        probing = (train + val) * self.predict + train * again * self.is_stored + fitting if self.has_probe else 0
        # The best weights, and the latest with the optimiser's.
        epoch = steps * self.step + val * self.validate + 4 * self.save
        results = (
            min(self.sample, train) * again + (test + HEAT_MAP_PASSES * min(MOST_MISTAKES, val // 2)) * self.predict
        )
        return self.build + probing + epochs * epoch + results + val * again + 3 * self.save

    def of_other_dinov2(self, timed: Plan, other: Plan, usual_side: int) -> "Speeds":
        """What these speeds, of `dinov2` with stored activations, say of other options. It errs on the slow side."""
        patches = (other.options.get("side", usual_side) / timed.options.get("side", usual_side)) ** 2
        weights = 4 if other.options.get("size") == "base" else 1
        # Attention grows faster than the patches, and the optimiser's work not at all.
        work, step = weights * max(patches, patches**1.2), weights * max(patches, 0.3 + 0.7 * patches)
        scaled = replace(
            self,
            build=self.build * weights,
            predict=self.predict * work,
            validate=self.validate * work,
            step=self.step * step,
            save=self.save * weights,
            sample=round(self.sample / patches),
        )
        if other.options.get("tuning") != "head":
            return scaled
        return replace(scaled, validate=LOOKUP_SECONDS, step=20 * LOOKUP_SECONDS, epochs=1)


def measure(model: ImageClassifier, plan: Plan | None, data: ImageDataModule, trainer: Trainer, out: Path) -> Speeds:
    """Time a copy of the model, with the network of a plan if it has none yet."""
    started, device = time.monotonic(), trainer.strategy.root_device
    trial = copy.deepcopy(model)
    trial.plan = plan
    epochs = trial.recommended_epochs(data, trainer=trainer)
    recipe = trial.recipe = trial.fitting_recipe(data, trainer)
    build = time.monotonic() - started
    if recipe.freeze:
        FreezeStages(recipe.freeze).setup(trainer, trial, "fit")
    save = _saving_seconds(trial, out)
    trial = trainer.precision_plugin.convert_module(trial).to(device)  # type: ignore[assignment]
    trial.backbone.to(memory_format=hardware.memory_format(device))
    passes = _Passes(trial, data, trainer)
    predict = passes.predicting(data.image_size)
    if is_stored := passes.store():
        validate, step = passes.predicting(data.image_size), passes.training(data.image_size)
    elif recipe.progressive:
        # Time is about linear in the pixels, so the mean share of them says where a run lies between its extremes.
        least, share = progressive.mean_cost(data.image_size)
        validate = (1 - share) * passes.predicting(least) + share * predict
        step = (1 - share) * passes.training(least) + share * passes.training(data.image_size)
    else:
        validate, step = predict, passes.training(data.image_size)
    return Speeds(build, predict, validate, step, save, recipe.probe, is_stored, training_sample_size(trial), epochs)


class _Passes:
    """Passes over one batch of the training images."""

    def __init__(self, model: ImageClassifier, data: ImageDataModule, trainer: Trainer) -> None:
        self.model, self.trainer, self.device = model, trainer, trainer.strategy.root_device
        rows = np.arange(min(data.batch_size, len(data.parts.train)))
        self.pixels = as_tensor(data.parts.train.pixels(rows)).to(self.device)
        self.optimizer = create_optimizer(model, model.backbone, model.recipe, trainer)
        self.is_augmented = data.augment_for(model.recipe) != "none"

    def store(self) -> bool:
        """Have the frozen layers' activations stored, where a fit would."""
        backbone: Any = self.model.backbone
        is_storable = self.model.recipe.probe and hasattr(backbone, "frozen_layers") and backbone.frozen_layers()
        if not is_storable or self.is_augmented or self.device.type != "cpu":
            return False
        self.model.backbone_pass.stored = store = StoredActivations(backbone, len(self.pixels))
        with store.recording(), evaluating(self.model):
            self._features(self.pixels / 255, self.pixels.shape[-1])
        return True

    def predicting(self, side: int) -> float:
        pixels = (
            self.pixels[: CPU_PIXELS // self.model.working_side**2 + 1] if self.device.type == "cpu" else self.pixels
        )
        with evaluating(self.model):
            return self._timed(lambda: self._features(pixels / 255, side)) / len(pixels)

    def training(self, side: int) -> float:
        augmentation = preset("photo", mirror=True, upside_down=False) if self.is_augmented else None

        def step() -> None:
            features = self._features(augmented(self.pixels, augmentation), side)
            if features.requires_grad:
                features.float().square().mean().backward()
                self.optimizer.step()
                self.optimizer.zero_grad()

        self.model.train()
        return self._timed(step)

    def _features(self, images: Tensor, side: int) -> Tensor:
        precision = self.trainer.precision_plugin
        with precision.forward_context():
            return self.model.features(precision.convert_input(progressive.shrunken(images, side, crop=False)))

    def _timed(self, work: Callable[[], object]) -> float:
        times: list[float] = []
        while len(times) < 2 or sum(times[1:]) < TIMED_SECONDS:
            started = time.monotonic()
            work()
            if self.device.type != "cpu":
                self.model.temperature.item()  # Waits for the device.
            times.append(time.monotonic() - started)
        return float(np.median(times[1:])) + BATCH_SECONDS


def _saving_seconds(model: ImageClassifier, out: Path) -> float:
    existing = next(folder for folder in (out.absolute(), *out.absolute().parents) if folder.is_dir())
    with tempfile.TemporaryDirectory(prefix=".", dir=existing) as folder:
        started = time.monotonic()
        stored.write({"state_dict": model.state_dict()}, Path(folder, "trial.ckpt"))
        return time.monotonic() - started
