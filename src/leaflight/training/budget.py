"""`--time`: choose the best run that this hardware can finish in the time that is given."""

import math
import re
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import yaml
from lightning import Trainer
from lightning.pytorch.callbacks import Timer

from leaflight import runs
from leaflight.data.imageset import ImageSet
from leaflight.data.module import ImageDataModule
from leaflight.errors import LeaflightError
from leaflight.models import plans
from leaflight.models.backbones import TINY_BACKBONE
from leaflight.models.classifier import ImageClassifier
from leaflight.models.plans import Plan
from leaflight.sizes import PHOTO_SIZE, TINY_SIDE
from leaflight.training.ladder import FOLDS, Rung, ladder
from leaflight.training.speeds import Speeds, measure

UNITS = {"h": 3600, "m": 60, "s": 1}
# A few timed steps say how long a run takes to within about a tenth, so plans aim this far into the time that is left.
PLANNED_SHARE = 0.92
# Scores with their intervals, the report, and the end of the process.
CLOSING_SECONDS = 2.0
LEAST_SECONDS = 2.0
DECODING_SAMPLE = 64


@dataclass(frozen=True)
class Budget:
    """How long a run may take, from when it `started` by `time.monotonic`."""

    seconds: float
    started: float = field(default_factory=time.monotonic)

    @classmethod
    def of(cls, given: str | float, started: float | None = None) -> "Budget":
        """From text such as `90s`, `5m`, `1.5h` or `1h30m`, or from a number of seconds."""
        if isinstance(given, str):
            part = r"(\d+(?:\.\d+)?) ?(h|m|s)(?:ours?|rs?|in|inutes?|ec|econds?)? ?"
            parts = re.findall(part, given.lower()) if re.fullmatch(f"(?:{part})+", given.lower().strip()) else []
            seconds = sum(float(number) * UNITS[unit] for number, unit in parts)
        else:
            seconds = given
        if not 0 < seconds < math.inf:
            raise LeaflightError(
                f"--time must be a length of time with its unit, such as 90s, 5m or 8h, not {given!r}."
            )
        return cls(seconds, time.monotonic() if started is None else started)

    @property
    def spent(self) -> float:
        return time.monotonic() - self.started

    @property
    def usable(self) -> float:
        """The seconds that a plan may fill."""
        return PLANNED_SHARE * (self.seconds - self.spent) - CLOSING_SECONDS

    def refusal(self, seconds: float) -> LeaflightError:
        enough = 1.25 * (self.spent + LEAST_SECONDS + (seconds + CLOSING_SECONDS) / PLANNED_SHARE)
        return LeaflightError(
            f"--time {_spoken(self.seconds)} is too short: here, the quickest run takes about {_spoken(seconds)}, "
            f"and {_spoken(self.spent)} went on starting, reading and timing. Give --time {_spoken(enough)} or more."
        )


@dataclass(frozen=True)
class Schedule:
    """What a run is to do, and `lines` that say so. None leaves the network or the epochs to the model."""

    plan: Plan | None = None
    epochs: int | None = None
    folds: int = 1
    lines: tuple[str, ...] = ()

    @classmethod
    def recorded_in(cls, out: Path) -> "Schedule | None":
        """That of a run which has begun, so that it is not planned again for the time that is left."""
        if not (out / runs.CONFIG).is_file():
            return None
        config = yaml.safe_load((out / runs.CONFIG).read_text(encoding="utf-8"))
        model = config["model"]["init_args"]
        plan = Plan(model["backbone"], model.get("backbone_options") or {}) if model.get("backbone") else None
        return cls(plan, config["trainer"]["max_epochs"], config["folds"])


def schedule_for(
    budget: Budget,
    model: ImageClassifier,
    data: ImageDataModule,
    trainer: Trainer,
    out: Path,
    *,
    folds: int | None,
    refit: bool,
) -> Schedule:
    """Climb the ladder of runs from the default one, up or down, to the highest that fits.

    A network, epochs or folds that the user gave stand, and the rest is chosen.
    """
    _require_plannable(trainer)
    _require_time_to_decode(budget, data)
    default = plans.default_plan(model, data, trainer) if plans.is_open(model) else None
    is_free = default is not None and plans.general_plan(model, data) is None
    rungs, start = ladder(default, data, is_free=is_free, may_fold=folds is None and not refit and _can_fold(data))
    costs = _Costs(model, data, trainer, out, folds, refit)
    rung = _highest_that_fits(rungs, start, costs, budget)
    epochs = costs.most_epochs(rung, budget) or costs.epoch_range(rung)[0]
    count, expected = folds or rung.folds, budget.spent + costs.seconds(rung, epochs) + CLOSING_SECONDS
    chosen = f"{epochs} epoch{'s' * (epochs > 1)}" + f" in each of {count} folds, which predict together" * (count > 1)
    line = f"Time:    {chosen}; about {_spoken(expected)} of the {_spoken(budget.seconds)} given"
    plan = rung.plan and replace(rung.plan, reason="that is the best that fits --time") if is_free else default
    return Schedule(plan, epochs, count, (line,))


def _highest_that_fits(rungs: list[Rung], start: int, costs: "_Costs", budget: Budget) -> Rung:
    # With next to no time, only the quickest run is worth timing.
    best = start if budget.usable > LEAST_SECONDS or not costs.is_at_hand(rungs[0]) else 0
    while not costs.most_epochs(rungs[best], budget):
        if (lower := costs.lower(rungs, best, budget)) is None or not costs.is_at_hand(rungs[lower]):
            raise budget.refusal(costs.least_seconds(rungs[best]))
        best = lower
    for rung in rungs[start + 1 :] if best == start else []:
        # Timing a network takes seconds, which must leave the run that was found its own.
        needed = rung.growth * (costs.least_seconds(rungs[best]) + costs.timing_seconds)
        if not costs.is_known(rung) and (needed > budget.usable or not costs.is_at_hand(rung)):
            break
        # A download takes from the time, so the rung must still fit after it.
        if not (costs.most_epochs(rung, budget) and costs.is_at_hand(rung) and costs.most_epochs(rung, budget)):
            break
        best += 1
    return rungs[best]


class _Costs:
    """How long each rung takes. A network is timed when it is first asked about."""

    def __init__(
        self, model: ImageClassifier, data: ImageDataModule, trainer: Trainer, out: Path, folds: int | None, refit: bool
    ) -> None:
        self.model, self.data, self.trainer, self.out, self.folds, self.refit = model, data, trainer, out, folds, refit
        self._speeds: dict[str, Speeds] = {}
        self._dinov2: tuple[Plan, Speeds] | None = None
        self.timing_seconds = 0.0
        parts, layout = data.parts, data.layout
        self.rows_an_image = len(data.train_dataloader()) * data.batch_size / len(parts.train)
        self.tests = len(parts.test or ()) + (len(layout.test or ()) if layout.sample_submission is not None else 0)

    def speeds(self, rung: Rung) -> Speeds:
        if not self.is_known(rung):
            started = time.monotonic()
            speeds = self._speeds[str(rung.plan)] = measure(self.model, rung.plan, self.data, self.trainer, self.out)
            self.timing_seconds = time.monotonic() - started
            if rung.plan and speeds.is_stored and rung.plan.options.keys() <= {"side"}:
                self._dinov2 = rung.plan, speeds
        if str(rung.plan) not in self._speeds and self._dinov2 and rung.plan:
            timed, speeds = self._dinov2
            size = self.data.image_size
            return speeds.of_other_dinov2(timed, rung.plan, size if size > TINY_SIDE else PHOTO_SIZE)
        return self._speeds[str(rung.plan)]

    def is_known(self, rung: Rung) -> bool:
        """Whether it was timed, or follows from what was."""
        follows = self._dinov2 is not None and rung.plan is not None and rung.plan.backbone == plans.DINOV2
        return follows or str(rung.plan) in self._speeds

    def is_at_hand(self, rung: Rung) -> bool:
        """Whether its weights can be had."""
        is_fixed = rung.plan is None or rung.plan.backbone == TINY_BACKBONE or "folder" in rung.plan.options
        return is_fixed or str(rung.plan) in self._speeds or plans.has_weights(rung.plan)  # type: ignore[arg-type]

    def least_seconds(self, rung: Rung) -> float:
        return self.seconds(rung, self.epoch_range(rung)[0])

    def epoch_range(self, rung: Rung) -> tuple[int, int]:
        if self.trainer.max_epochs:
            return self.trainer.max_epochs, self.trainer.max_epochs
        least, most = (max(1, round(share * self.speeds(rung).epochs)) for share in rung.lengths)
        return least, most

    def seconds(self, rung: Rung, epochs: int) -> float:
        train, val, folds = len(self.data.parts.train), len(self.data.parts.val), self.folds or rung.folds
        images = train + val
        models = [(images - images // folds, images // folds)] * folds if folds > 1 else [(train, val)]
        tests = [self.tests * (not self.refit)] * len(models) + [self.tests]
        return sum(
            self.speeds(rung).seconds(epochs, int(train * self.rows_an_image) // self.data.batch_size, train, val, test)
            for (train, val), test in zip(models + [(images, 0)] * self.refit, tests, strict=False)
        )

    def most_epochs(self, rung: Rung, budget: Budget) -> int:
        """As many as fit, within the rung's range; 0 if not even its fewest do."""
        least, most = self.epoch_range(rung)
        return next((epochs for epochs in range(most, least - 1, -1) if self.seconds(rung, epochs) <= budget.usable), 0)

    def lower(self, rungs: list[Rung], number: int, budget: Budget) -> int | None:
        """The next rung down that has a chance, or else the lowest."""
        seconds = self.least_seconds(rungs[number])
        for below in range(number - 1, 0, -1):
            seconds /= rungs[below + 1].growth
            if self.is_known(rungs[below]) or seconds + self.timing_seconds <= budget.usable:
                return below
        return 0 if number else None


def _can_fold(data: ImageDataModule) -> bool:
    if data.options.val_share or data.options.teacher:
        return False
    try:
        return all(data.for_fold(fold, FOLDS).parts for fold in range(FOLDS))
    except LeaflightError:
        return False


def _require_plannable(trainer: Trainer) -> None:
    has_timer = any(isinstance(each, Timer) for each in trainer.callbacks)  # type: ignore[attr-defined]
    if has_timer or trainer.max_steps != -1 or trainer.max_epochs == -1:
        raise LeaflightError("--time sets the length of the run, so leave --trainer.max_steps and max_time unset.")
    if trainer.world_size > 1 or trainer.strategy.root_device.type == "xla":
        raise LeaflightError("--time plans for one CPU or GPU. Leave --trainer.devices unset, or give epochs instead.")


def _require_time_to_decode(budget: Budget, data: ImageDataModule) -> None:
    """Refuse at once, and not after decoding, if that alone would take too long."""
    images = data.layout.train
    if "pool" in vars(data) or len(images) < 8 * DECODING_SAMPLE or isinstance(images.sources, np.ndarray):
        return
    preprocessing, order = data.preprocessing, np.random.default_rng(0).permutation(len(images))
    # The first images pay for starting the decoders.
    for rows in (order[:DECODING_SAMPLE], order[DECODING_SAMPLE : 2 * DECODING_SAMPLE]):
        started = time.monotonic()
        ImageSet.load(images.take(rows), preprocessing, progress=False)
    if (seconds := (time.monotonic() - started) * len(images) / DECODING_SAMPLE) > 1.5 * budget.seconds:
        raise LeaflightError(
            f"--time {_spoken(budget.seconds)} is too short: here, decoding the {len(images):,} images takes about "
            f"{_spoken(seconds)}, and training takes longer."
        )


def _spoken(seconds: float) -> str:
    if seconds < 200:
        return f"{math.ceil(seconds)}s"
    return f"{math.ceil(seconds / 60)}m" if seconds < 3 * 3600 else f"{math.ceil(seconds / 360) / 10:g}h"
