"""The runs that `--time` chooses among, from the quickest to the best."""

from dataclasses import dataclass, replace
from typing import Any

from leaflight.data.module import ImageDataModule
from leaflight.models import backbones
from leaflight.models.plans import DINOV2, QUICK_SIDE, Plan
from leaflight.sizes import TINY_SIDE

FOLDS = 5
# Past this many times its usual epochs, a network gains more from folds.
LONGEST = 4.0


@dataclass(frozen=True)
class Rung:
    """A network, or None for the user's own, and how it may be run.

    Attributes:
        lengths: The fewest and the most epochs, as shares of those that its recipe asks for.
        growth: About how many times as long as the rung below it takes at least, which spares timing hopeless ones.
    """

    plan: Plan | None
    lengths: tuple[float, float] = (1.0, 1.0)
    growth: float = 1.0
    folds: int = 1


def ladder(default: Plan | None, data: ImageDataModule, *, is_free: bool, may_fold: bool) -> tuple[list[Rung], int]:
    """The rungs for data with this default plan, and the default's place. Unless `is_free`, the network stays."""
    if default is None or not is_free or default.backbone == backbones.TINY_BACKBONE:
        below, usual, above = [], Rung(default, (0.0, LONGEST)), []
    elif default.backbone == DINOV2:
        *below, usual = [*_quick_rungs(), *_dinov2_rungs(default)]
        above = _stronger_dinov2(usual)
    elif data.image_size <= TINY_SIDE:
        below = [Rung(Plan(backbones.PHOTO_BACKBONE, {"side": side}), (0.5, 1.0), 1.8) for side in (64, 96)]
        usual, above = (
            Rung(default, (1.0, 2.0), 2.5),
            [Rung(Plan(backbones.PHOTO_BACKBONE, {"side": 160}), (1.5, 3.0), 2)],
        )
    else:
        below = [*_quick_rungs(), Rung(Plan(DINOV2, {"side": QUICK_SIDE}), growth=1.6)]
        usual, above = Rung(default, (0.6, LONGEST), 1.3), []
    if data.is_size_chosen and data.image_size > TINY_SIDE:
        below = [rung for rung in below if rung.plan and "side" not in rung.plan.options]
    top = [usual, *above][-1]
    longer = (max(1.0, top.lengths[1] / 2), top.lengths[1])
    folded = [replace(top, lengths=longer, growth=0.8 * FOLDS, folds=FOLDS)] * may_fold
    return [*below, usual, *above, *folded], len(below)


def _quick_rungs() -> list[Rung]:
    """Probes alone."""
    return [Rung(Plan(DINOV2, {"side": side, "tuning": "head"}), growth=1.4) for side in (84, 112, 140, QUICK_SIDE)]


def _dinov2_rungs(default: Plan) -> list[Rung]:
    """From the quick side up to the default."""
    options: list[dict[str, Any]] = [{"side": QUICK_SIDE}, {}, {"tuning": "deep"}]
    return [Rung(Plan(DINOV2, each), growth=1.6) for each in options[: options.index(default.options) + 1]]


def _stronger_dinov2(usual: Rung) -> list[Rung]:
    options = usual.plan.options if usual.plan else {}
    detailed = {name: value for name, value in options.items() if name != "side"}
    larger = [Rung(Plan(DINOV2, detailed), growth=1.5)] if "side" in options else []
    return [*larger, Rung(Plan(DINOV2, {**detailed, "size": "base"}), growth=2.5)]
